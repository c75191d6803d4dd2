import os
import subprocess
from pathlib import Path

import pytest

from support import eventually, tree

REBASE = """
git switch -q -c other; echo theirs > app.py; git commit -qam Theirs; git switch -q -
echo ours > app.py; git commit -qam Ours; echo more > more.py; git add more.py; git commit -qm More
git rebase -q other || true; git branch -qD other
"""
WORK = {
    "staged, unstaged and untracked": """
        git config status.showUntrackedFiles no
        echo staged > app.py; git add app.py; printf 'unstaged\\r\\n\\377' >> app.py; chmod +x app.py
        echo only-staged > new.py; git add new.py; rm new.py; git rm -q docs/guide.md
        mkdir -p 'a dir/é'; echo x > 'a dir/é/[odd]
name'; ln -s nowhere dangling
    """,
    "ignored file and edited env": "echo mine > notes.log; echo B=2 >> .env; mkdir deep.log; echo x > deep.log/x",
    "moved in with its old times": 'mv "$OUT/old" .',
    "detached HEAD": "git switch -q --detach; echo x > x; git add x; git commit -qm Detached",
    "half-done rebase": REBASE,
    "nested repository": "git init -q own; cd own; echo 1 > f; git add f; git commit -qm One; echo 2 > f",
    "folder replaced by a symlink": 'rm -r docs; ln -s "$OUT/old" docs; rm app.py; mkdir app.py; touch app.py/x',
    "assumed unchanged": "git update-index --skip-worktree app.py; echo hidden > app.py",
}
STATE = """
git status --porcelain=v2 --branch -uall; git ls-files -sv; git diff --cached; git log --format=%H
for each in $(find . -mindepth 2 -name .git); do git -C "${each%.git}" log --format=%H; git -C "${each%.git}" status -s; done
"""


def collect_garbage(shop):
    shop.sh("git reflog expire --expire=now --all; git gc -q --prune=now")


@pytest.mark.parametrize("work", WORK.values(), ids=WORK)
def test_work_comes_back_byte_for_byte(served, work):
    served.commit({"docs/guide.md": "Guide\n"})
    served.write({".env": "A=1\n"})
    served.write({"old/kept.log": "from before"}, cwd=served.out)
    served.configure()
    path = served.up()["path"]
    served.sh(work, cwd=path)
    before = tree(path), served.sh(STATE, cwd=path)
    assert served.json("workspace", "down", "shop-1", "--force")["kept"]
    assert not os.path.exists(path)
    collect_garbage(served)
    path = served.json("workspace", "restore", "shop-1")["path"]
    assert (tree(path), served.sh(STATE, cwd=path)) == before
    assert served.git("stash", "list") == ""
    if work == REBASE:
        served.sh(
            "echo both > app.py; git add app.py; GIT_EDITOR=true git rebase --continue; test -e more.py", path
        )


@pytest.mark.parametrize(
    "work",
    ["echo dirty > lib.py; touch own.log", "git commit -q --allow-empty -m Own; cd ..; git commit -qam Bump"],
)
def test_work_inside_a_submodule_comes_back(shop, work):
    library = shop.machine.repository("library", files={"lib.py": "", ".gitignore": "*.log\n"})
    shop.sh(f"git submodule -q add {library.root} vendor/lib; git commit -qm Submodule")
    path = shop.up()["path"]
    shop.sh(work, cwd=f"{path}/vendor/lib")
    before = tree(path), shop.sh(STATE, cwd=path)
    shop.follow(shop.refused("unsaved_work", "workspace", "down", "shop-1"))
    path = shop.json("workspace", "restore", "shop-1")["path"]
    assert (tree(path), shop.sh(STATE, cwd=path)) == before


def test_earlier_holders_commits_and_a_later_holders_work_are_both_safe(shop):
    path = shop.up()["path"]
    first = shop.commit({"first.py": ""}, cwd=path)
    shop.write({"app.py": "first draft"}, cwd=path)
    shop.json("workspace", "down", "shop-1", "--force")
    path = shop.up("shop-1", env={"COMMISSION_ACTOR": "second"})["path"]
    second = shop.commit({"second.py": ""}, cwd=path)
    shop.refused("held", "workspace", "restore", "shop-1")
    shop.follow(
        shop.refused("workspace_exists", "workspace", "restore", "shop-1", env={"COMMISSION_ACTOR": "second"})
    )

    restored = shop.json("workspace", "restore", "shop-1")
    assert shop.sh("git rev-parse HEAD; git status -s", cwd=restored["path"]) == f"{first}\n M app.py"
    assert shop.git("rev-parse", "task/shop-1", "task/shop-1~") == f"{second}\n{first}"
    assert restored["branch"] != "task/shop-1"


def test_symlink_out_of_the_tree_is_removed_as_a_link(shop):
    shop.write({"precious/file": "x", "shared/secret": "y"}, cwd=shop.out)
    (shop.out / "precious").chmod(0o555)
    shop.commit({".worktreeinclude": "*.log\n"})
    (shop.root / "included.log").symlink_to(shop.out / "shared")
    before = tree(shop.out / "precious"), tree(shop.out / "shared")
    path = Path(shop.up()["path"])
    assert (path / "included.log").is_symlink()
    for name in ("untracked", "ignored.log", "node_modules"):
        (path / name).symlink_to(shop.out / "precious")
    kept = Path(shop.json("workspace", "down", "shop-1", "--force")["kept_in"])
    assert os.readlink(kept / "files/untracked") == str(shop.out / "precious")
    shop.json("workspace", "purge", "shop-1")
    eventually(lambda: not list(path.parent.glob(".trash/*")))
    assert (tree(shop.out / "precious"), tree(shop.out / "shared")) == before
    assert (shop.out / "precious").stat().st_mode & 0o777 == 0o555


def test_kept_work_is_listed_private_and_stays_until_purge(shop):
    shop.configure()
    shop.write({"notes.log": "mine", "new.py": ""}, cwd=shop.up()["path"])
    shop.json("done", "shop-1")
    shop.json("workspace", "down", "shop-1", "--force")
    assert "new.py notes.log" in shop.run("workspace", "list").stdout
    assert "shop-1 has" in shop.run("doctor").stdout
    assert (shop.machine.data / "kept").stat().st_mode & 0o777 == 0o700
    assert shop.json("workspace", "restore", "shop-1")["claim"] is None
    assert len(shop.json("workspace", "purge", "shop-1")) == 1
    assert shop.git("for-each-ref", "refs/commission") == ""
    assert "ignored: notes.log" in shop.json("workspace", "down", "shop-1", "--force")["kept"]
    shop.json("workspace", "purge", "shop-1")
    assert shop.json("workspace", "list", "--kept") == []
    shop.refused("not_found", "workspace", "restore", "shop-1")


def test_daemon_takes_down_only_what_is_finished_clean_merged_and_unused(served):
    served.configure(hooks={"post_down": ['echo "$COMMISSION_TASK" >> "$OUT/gone"']})
    dirty, unmerged, occupied, running, _unfinished, merged = (served.up() for _ in range(6))
    served.write({"new.py": ""}, cwd=dirty["path"])
    served.commit({"unmerged.py": ""}, cwd=unmerged["path"])
    served.run("ws", "exec", running["task"], "--", "sh", "-c", "cd /; sleep 600 >/dev/null 2>&1 &")
    served.commit({"merged.py": ""}, cwd=merged["path"])
    served.git("merge", "-q", merged["branch"])
    with subprocess.Popen(["sleep", "600"], cwd=occupied["path"], env=served.machine.env) as shell:
        for each in (dirty, unmerged, occupied, running, merged):
            served.json("done", each["task"])
        # It was finished last, so by the time it goes the others have been looked at.
        eventually(lambda: len(served.records()) == 5)
        assert (served.out / "gone").read_text() == f"{merged['task']}\n"
        shell.kill()
    assert served.json("workspace", "down", merged["task"])["path"] is None
    served.git("merge", "-q", "--no-edit", unmerged["branch"])
    eventually(lambda: len(served.records()) == 3)
    assert [each["task"] for each in served.json("workspace", "list")] == ["shop-1", "shop-4", "shop-5"]
