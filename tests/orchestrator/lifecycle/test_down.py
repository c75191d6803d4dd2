import json
import os
import subprocess
from pathlib import Path

import pytest

from support import alive, eventually, pid_in, tree

UNSAVED = {
    "untracked": "git config status.showUntrackedFiles no; echo x > new.txt",
    "unstaged": "echo x >> app.py",
    "staged": "echo x >> app.py; git add app.py",
    "deleted": "rm app.py",
    "assumed unchanged": "git update-index --assume-unchanged app.py; echo x >> app.py",
    "detached commit": "git switch -q --detach; git commit -q --allow-empty -m Lost",
    "nested repository": "git init -q sub; git -C sub commit -q --allow-empty -m Own; git add sub; git commit -qm Sub",
}


@pytest.mark.parametrize("work", UNSAVED.values(), ids=UNSAVED)
def test_down_refuses_while_there_is_unsaved_work(shop, work):
    workspace = shop.up()
    shop.sh(work, cwd=workspace["path"])
    before = tree(workspace["path"])
    assert shop.refused("unsaved_work", "workspace", "down", "shop-1")["missing"]
    assert tree(workspace["path"]) == before
    assert shop.sql("SELECT id FROM claims WHERE NOT ended") == [(workspace["claim"]["id"],)]


def test_commits_stay_on_the_branch_for_the_next_holder(shop):
    shop.configure()
    commit = shop.commit({"work.py": ""}, cwd=shop.up()["path"])
    assert shop.json("workspace", "down", "shop-1")["branch_kept"]
    path = shop.up("shop-1", env={"COMMISSION_ACTOR": "next"})["path"]
    assert shop.git("rev-parse", "HEAD", cwd=path) == commit
    shop.refused("held", "workspace", "down", "shop-1", env={"COMMISSION_ACTOR": "stranger"})
    shop.git("merge", "-q", "task/shop-1")
    shop.json("workspace", "down", "shop-1")
    shop.assert_nothing_left()


@pytest.mark.parametrize(
    ("history", "stays"),
    [
        ("git cherry-pick main..task/shop-1", False),
        ("git merge --squash task/shop-1; git commit -m Squashed", False),
        (
            "git merge --squash task/shop-1; git commit -m Squashed; echo later > one; git commit -am Later",
            False,
        ),
        ("git cherry-pick task/shop-1~", True),
    ],
    ids=["rebased", "squashed", "squashed and changed since", "half merged"],
)
def test_branch_goes_only_if_the_base_has_all_its_changes(served, history, stays):
    path = served.up()["path"]
    served.commit({"one": "1"}, cwd=path)
    served.commit({"two": "2"}, cwd=path)
    served.commit({"unrelated": ""})
    served.sh(history)
    served.json("workspace", "down", "shop-1")
    assert ("task/shop-1" in served.branches()) == stays


def test_branch_whose_commits_cancel_out_stays(served):
    path = served.up()["path"]
    served.commit({"experiment": "1"}, cwd=path)
    served.git("revert", "--no-edit", "HEAD", cwd=path)
    served.commit({"unrelated": ""})
    assert served.json("workspace", "down", "shop-1")["branch_kept"]


def test_ignored_files_touched_since_up_are_kept_and_caches_are_not(shop):
    shop.write({".env": "A=1\n"})
    shop.configure(hooks={"setup": ["touch setup.log"]})
    shop.up()
    assert shop.json("workspace", "down", "shop-1")["kept"] == []
    shop.write({"notes.log": "mine", ".env": "A=2\n", "node_modules/x.js": ""}, cwd=shop.up("shop-1")["path"])
    removed = shop.json("workspace", "down", "shop-1")
    assert removed["kept"] == ["ignored: .env", "ignored: notes.log"]
    assert Path(removed["kept_in"], "files/notes.log").read_text() == "mine"


def test_down_stops_what_commission_started_and_not_a_shell_that_stands_there(shop):
    workspace = shop.up()
    shop.run("ws", "exec", "shop-1", "--", "sh", "-c", 'setsid env -i sleep 600 & echo $! > "$OUT/pid"')
    with subprocess.Popen(["sleep", "600"], cwd=workspace["path"], env=shop.machine.env) as shell:
        shop.json("workspace", "down", "shop-1")
        assert shell.poll() is None
        shell.kill()
    eventually(lambda: not alive(pid_in(shop.out / "pid")))


def test_work_written_while_the_agent_is_being_stopped_makes_down_refuse(served):
    served.detach('trap "echo last > words.txt; exit" TERM; echo $$ > "$OUT/pid"; sleep 600 & wait')
    pid_in(served.out / "pid")
    assert served.refused("unsaved_work", "workspace", "down", "shop-1")["missing"] == [
        "untracked: words.txt"
    ]


@pytest.mark.parametrize("folder", ["private", "private.log"])
def test_folder_that_cannot_be_read_is_not_deleted(new_machine, folder):
    shop = new_machine(daemon=False).repository()
    path = shop.up()["path"]
    shop.sh(f"mkdir {folder}; echo work > {folder}/file; chmod 0 {folder}", cwd=path)
    # Root reads anything, unless it gives that power up.
    powerless = "setpriv --bounding-set=-dac_override,-dac_read_search" if os.geteuid() == 0 else ""
    refusal = json.loads(shop.sh(f"{powerless} commission ws down shop-1 --force --json || true"))["error"]
    shop.sh(refusal["hint"])
    assert Path(path, folder, "file").read_text() == "work\n"
