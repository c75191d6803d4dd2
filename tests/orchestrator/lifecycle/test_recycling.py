"""A workspace that goes down becomes a spare. RECYCLING_ROUNDS and RECYCLING_SEED make a longer or another run."""

import json
import os
import random
import re
import shutil
import stat
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from support import eventually, linux_only, require

ROUNDS = int(os.environ.get("RECYCLING_ROUNDS", "6"))
SECRET = "last-tasks-secret"
FILES = {
    ".gitattributes": "*.txt text\n",
    "untouched/file": "never changed\n",
    "a/same": "of a\n",
    "a/deep/er/file": "deep in a\n",
    "b/same": "of b\n",
    "b/deep/er/file": "deep in b\n",
    "notes.txt": "one\ntwo\n",
    "odd [*] \\ name\n.py": "odd\n",
    "tool": "#!/bin/sh\n",
}
ABUSES = [
    f"echo {SECRET} >> app.py",
    f"echo {SECRET} > .env; echo {SECRET} > a/debug.log",
    f"mkdir -p node_modules/x new/empty a/deep/empty; echo {SECRET} > node_modules/x/index.js",
    f"echo {SECRET} > b/new; git add -A; git commit -qm {SECRET}",
    f"echo {SECRET} > staged; git add -N staged",
    # The same size, and the old time.
    'cp -p a/same "$OUT/time"; echo OF A > a/same; touch -r "$OUT/time" a/same',
    "printf 'one\\r\\ntwo\\r\\n' > notes.txt",
    "chmod 600 b/same; chmod 444 app.py",
    "chmod +x tool; git update-index --chmod=+x tool",
    "chmod 700 a/deep",
    "chmod 555 b/deep/er",
    "mv a c; mv b a; mv c b",
    "mv a/deep c; mv b/deep a/deep; mv c b/deep",
    'rm -r a; ln -s "$OUT/outside" a',
    "rm -r b; echo file > b",
    "rm app.py; mkdir app.py; touch app.py/inside",
    "rm link; ln -s tool link",
    "rm odd*",
    'ln -f tool "$OUT/outside/link"',
    "mkfifo a/pipe",
    f"git init -q a/deep; echo {SECRET} > a/deep/.git/description",
    f"git update-index --assume-unchanged app.py; echo {SECRET} > app.py",
    f"git update-index --skip-worktree notes.txt; echo {SECRET} > notes.txt",
    "git rm -q --cached b/same",
    "git update-index --split-index; git update-index --index-version 4",
    "git sparse-checkout set a untouched",
    f"git config --worktree user.note {SECRET}",
    f"git update-ref refs/worktree/{SECRET} HEAD; git bisect start",
    f"git switch -q --detach; git commit -q --allow-empty -m {SECRET}",
    "echo '* eol=crlf' > a/.gitattributes; rm a/same; git checkout a/same",
    f"cd module; echo {SECRET} > own; git add own; git commit -qm {SECRET}; git config user.note {SECRET}",
    "git submodule deinit -qf module",
    f"{sys.executable} -c \"import os; os.setxattr('b/deep', 'user.note', b'{SECRET}')\"",
    f"{sys.executable} -c \"import os; os.setxattr('tool', 'user.note', b'{SECRET}')\"",
]
BASE_MOVES = [
    "true",
    "echo more >> app.py",
    "mkdir -p grown/$$; echo new > grown/$$/file",
    "rm -rf grown",
    "if [ -d turn ]; then rm -r turn; ln -s a turn; else rm -f turn; mkdir -p turn/deep; touch turn/deep/file; fi",
]


def everything(top):
    """Each file, link and folder, with its content, mode, links and attributes."""
    found = {}
    for path in (Path(top), *Path(top).rglob("*")):
        status = path.lstat()
        if path.is_symlink():
            facts = [os.readlink(path)]
        else:
            names = os.listxattr(path) if hasattr(os, "listxattr") else []
            facts = [status.st_mode, {name: os.getxattr(path, name) for name in names}]
        if stat.S_ISREG(status.st_mode):
            facts += [path.read_bytes().replace(Path(top).name.encode(), b"ID"), status.st_nlink]
        found[str(path.relative_to(top))] = facts
    return found


def gits_state(shop, workspace):
    script = """
        git ls-files -v --stage --eol; git status --porcelain --ignored; git rev-parse HEAD; git config --list
        git reflog --format=%gs | sed 's/from [0-9a-f]*//' | grep . ; git for-each-ref refs/worktree refs/bisect
        git submodule --quiet foreach 'git for-each-ref; git config --list; git status --porcelain'
        cd "$(git rev-parse --git-dir)"; ls | grep -v ^commission; head -c 8 index | od -c
    """
    text = shop.sh(script, workspace["path"]).replace(workspace["branch"], "BRANCH")
    return text.replace(Path(workspace["path"]).name, "ID").replace("/cold/", "/data/")


def cold_workspace(shop):
    other_store = {"COMMISSION_DB": str(shop.out / "cold" / "commission.db"), "COMMISSION_NO_DAEMON": "1"}
    cold = shop.up("--new", "A task", env=other_store)
    assert not cold["warm"]
    return cold, lambda: shop.sh(
        f"git worktree remove -f -f '{cold['path']}'; git branch -qD {cold['branch']}"
    )


def identity(folder, name="app.py"):
    """This stays the same only while the file is neither written again nor touched."""
    status = Path(folder, name).stat()
    return status.st_ino, status.st_ctime_ns


def spares(shop):
    return shop.json("workspace", "warm")["spares"]


def recycled(shop, workspace, *words, **options):
    """Take a workspace down, and return the one that takes its place."""
    others = spares(shop)
    shop.json("workspace", "down", workspace["task"], *words, **options)
    (path,) = set(spares(shop)).difference(others)
    # While the daemon looks that spare over, another is handed out.
    ups = (shop.up() for _ in range(len(others) + 3))
    return next(each for each in ups if each["path"] == path)


@pytest.mark.parametrize("shard", [0, *(pytest.param(each, marks=pytest.mark.thorough) for each in (1, 2))])
def test_recycled_workspace_equals_a_cold_one_whatever_the_last_task_did(served, shard):
    shop, chance = served, random.Random(f"{os.environ.get('RECYCLING_SEED', '0')}/{shard}")
    module = shop.machine.repository("module")
    shop.write(FILES)
    shop.sh(
        f"ln -s app.py link; git submodule -q add '{module.root}' module; git add -A; git commit -qm Files"
    )
    shop.sh('git config extensions.worktreeConfig true; mkdir "$OUT/outside"; touch "$OUT/outside/same"')
    shop.configure(pool=1)
    workspace = shop.up()
    untouched = identity(workspace["path"], "untouched/file")
    abuses = chance.sample(ABUSES, len(ABUSES))

    for turn in range(ROUNDS):
        chosen = abuses[turn::ROUNDS] + chance.sample(ABUSES, 2)
        # One abuse may make the next impossible.
        shop.sh("\n".join(f"({abuse}) 2> /dev/null || true" for abuse in chosen), workspace["path"])
        shop.sh(
            f"{chance.choice(BASE_MOVES)}; git add -A -- . :!.commission.json; git commit -qm Move --allow-empty"
        )
        old, workspace = workspace, recycled(shop, workspace, "--force")
        cold, remove_cold = cold_workspace(shop)

        assert identity(workspace["path"], "untouched/file") == untouched, chosen
        assert not os.path.lexists(old["path"])
        assert everything(workspace["path"]) == everything(cold["path"]), chosen
        assert gits_state(shop, workspace) == gits_state(shop, cold), chosen
        admin = Path(shop.root, ".git/worktrees", Path(workspace["path"]).name)
        assert SECRET not in repr(everything(admin)), chosen
        assert (shop.out / "outside/same").exists()
        remove_cold()


def test_workspace_that_goes_down_is_the_next_one_under_a_new_path(shop):
    shop.configure(pool=1)
    first = shop.up()
    before = identity(first["path"])
    second = recycled(shop, first)
    assert second["warm"]
    assert identity(second["path"]) == before
    assert second["path"] != first["path"]


def test_without_a_daemon_down_itself_makes_the_spare(new_machine):
    shop = new_machine(daemon=False).repository()
    shop.configure(pool=1)
    shop.write({"secret.log": SECRET}, shop.up()["path"])
    shop.json("workspace", "down", "shop-1")
    (spare,) = shop.records()
    assert spare["phase"] == "spare"
    assert sorted(os.listdir(spare["path"])) == [".git", ".gitignore", "app.py"]


CHANGED_SETTINGS = {
    "line endings": "git config core.autocrlf true",
    "attributes outside the tree": "echo '* eol=crlf' > .git/info/attributes",
    "the user's attributes": "mkdir -p ~/.config/git; echo '* eol=crlf' > ~/.config/git/attributes",
    "committed attributes": "echo '* eol=crlf' > .gitattributes; git add .gitattributes; git commit -qm CRLF",
}


@pytest.mark.parametrize("change", CHANGED_SETTINGS.values(), ids=CHANGED_SETTINGS)
def test_tree_is_not_recycled_if_git_would_now_write_it_otherwise(served, change):
    served.configure(pool=1)
    workspace = served.up()
    served.sh(change)
    assert Path(recycled(served, workspace)["path"], "app.py").read_bytes() == b"print('hello')\r\n"


def test_sparse_workspace_is_recycled_as_sparse_as_it_was_made(served):
    served.commit({"a/file": "", "b/file": ""})
    served.configure(pool=1, sparse=["a"])
    spares(served)
    workspace = served.up()
    before = identity(workspace["path"])
    served.git("sparse-checkout", "set", "b", cwd=workspace["path"])
    path = recycled(served, workspace)["path"]
    assert identity(path) == before
    assert sorted(os.listdir(path)) == [".git", ".gitignore", "a", "app.py"]
    assert served.sh("git sparse-checkout list; git status --porcelain", path) == "a"


WRITE_THROUGH_MAP = """
import ctypes, os
libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_void_p
file = os.open('app.py', os.O_RDWR)
libc.mmap(None, ctypes.c_size_t(1), 3, 1, file, ctypes.c_long(0))
os.close(file)
"""
OCCUPANTS = {
    "stands in it": "os.chdir('deep'); stay = True",
    "has a file open": "file = open('app.py', 'a')",
    "has a folder open": pytest.param("os.open('deep', os.O_RDONLY)", marks=linux_only),
    "has a file mapped": pytest.param(WRITE_THROUGH_MAP, marks=linux_only),
}


@contextmanager
def running(shop, argv, cwd):
    """A process of the user's, once it has said that it is ready."""
    with subprocess.Popen(argv, cwd=cwd, env=shop.machine.env, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline()
            yield
        finally:
            process.kill()


@pytest.mark.parametrize("how", OCCUPANTS.values(), ids=OCCUPANTS)
def test_tree_that_a_process_still_holds_is_replaced_by_a_new_one(served, how):
    served.commit({"deep/file": ""})
    served.configure(pool=1)
    workspace = served.up()
    before = identity(workspace["path"])
    spares(served)
    script = (
        f"import os, time; stay = False\n{how}\nstay or os.chdir('/'); print(flush=True); time.sleep(600)"
    )
    with running(served, [sys.executable, "-c", script], workspace["path"]):
        served.json("workspace", "down", "shop-1")
        pool = spares(served)
    assert len(pool) == 2
    assert before not in map(identity, pool)


@linux_only
def test_tree_that_a_container_has_mounted_is_not_recycled(served):
    words = [require("unshare"), "--map-root-user", "--mount"]
    if subprocess.run([*words, "true"], capture_output=True).returncode:
        pytest.skip("needs the right to make a mount namespace")
    served.configure(pool=1)
    path = served.up()["path"]
    before = identity(path)
    script = f'mkdir "$OUT/app"; {require("mount")} --bind "{path}" "$OUT/app"; echo; exec sleep 600'
    with running(served, [*words, "sh", "-ec", script], "/"):
        served.json("workspace", "down", "shop-1")
        assert before not in map(identity, spares(served))


def test_kept_work_restores_after_its_tree_has_gone_to_another_task(shop):
    shop.configure(pool=1)
    first = shop.up()
    shop.write({"app.py": "edited", "draft": "draft", "notes.log": "notes"}, first["path"])
    second = recycled(shop, first, "--force")
    shop.sh("for name in app.py draft notes.log; do echo other >> $name; done", second["path"])
    restored = shop.json("workspace", "restore", "shop-1")
    assert shop.sh("cat app.py draft notes.log", restored["path"]) == "editeddraftnotes"
    assert Path(second["path"], "app.py").read_text() == "print('hello')\nother\n"


def with_git_wrapper(shop, case):
    """The variables under which this case of a shell's `case` runs after each call of git."""
    shop.write(
        {
            "bin/git": f'#!/bin/sh\n{shutil.which("git")} "$@"; code=$?\ncase "$*" in {case};; esac\nexit $code\n'
        },
        shop.out,
    )
    (shop.out / "bin/git").chmod(0o755)
    return {"PATH": f"{shop.out}/bin:{shop.machine.env['PATH']}"}


def test_write_that_races_with_down_is_kept_and_reaches_no_other_task(served):
    served.configure(pool=1)
    first = served.up()
    before = identity(first["path"], ".gitignore")
    late = with_git_wrapper(served, '*"--ignored=matching"*) sleep 0.02; echo late | tee late.txt >> app.py')
    second = recycled(served, first, env=late)["path"]
    assert identity(second, ".gitignore") == before
    assert served.git("status", "--porcelain", cwd=second) == ""
    restored = served.json("workspace", "restore", "shop-1")["path"]
    assert served.sh("cat late.txt; tail -n 1 app.py", restored) == "late\nlate"


@pytest.mark.parametrize("step", ["worktree add", "checkout-index", "read-tree"])
def test_recycling_that_is_killed_leaves_nothing_behind(new_machine, step):
    shop = new_machine(daemon=False).repository()
    shop.configure(pool=1)
    shop.write({"app.py": "edited"}, shop.up()["path"])
    shop.commit({"new.py": ""})
    fatal = with_git_wrapper(shop, f'*"{step}"*) kill -9 $PPID')
    assert shop.run("workspace", "down", "shop-1", "--force", env=fatal, code=None).returncode == -9
    shop.configure(pool=0)
    restored = shop.json("workspace", "restore", "shop-1")
    assert Path(restored["path"], "app.py").read_text() == "edited"
    shop.json("workspace", "down", "shop-1", "--force")
    shop.assert_nothing_left()


def test_down_that_is_killed_after_setting_its_tree_aside_is_finished_with_a_spare(served):
    served.configure(pool=1, hooks={"post_down": ['! mkdir "$OUT/once" || kill -9 $PPID']})
    before = identity(served.up()["path"])
    assert served.run("workspace", "down", "shop-1", code=None).returncode != 0
    assert before in map(identity, spares(served))


def test_setup_runs_again_at_the_new_path(served):
    served.configure(pool=1, hooks={"setup": ['echo "$PWD" > where.log']})
    first = served.up()
    served.json("workspace", "down", first["task"])
    (spare,) = eventually(lambda: [each for each in served.records() if each.get("recycled")])
    where = Path(spare["path"], "where.log")
    eventually(lambda: where.exists() and where.read_text() == f"{spare['path']}\n")


def test_after_a_wave_the_next_wave_is_warm(served):
    served.configure(pool=1)
    for workspace in [served.up() for _ in range(8)]:
        served.json("workspace", "down", workspace["task"])
    assert [served.up()["warm"] for _ in range(8)] == [True] * 8


def test_pool_shrinks_to_its_configured_size_when_idle(served):
    served.configure(pool=1)
    wave = [served.up() for _ in range(3)]
    spares(served)
    for workspace in wave:
        served.json("workspace", "down", workspace["task"])
    assert len(spares(served)) == 4
    assert "spares of shop: 4 (3 recycled" in served.run("doctor").stdout
    served.json("daemon", "stop")
    state = served.machine.data / "workspaces.json"
    an_hour_ago = re.sub(r'(?<="since":)\d+', lambda found: str(int(found[0]) - 3600), state.read_text())
    state.write_text(an_hour_ago)
    served.json("daemon", "start")
    eventually(lambda: len(served.records()) == 1)


@pytest.mark.parametrize("small_disk", [True], indirect=True)
def test_pool_shrinks_to_one_spare_when_the_disk_is_short(small_disk):
    shop = small_disk
    shop.configure(pool=2)
    workspace = shop.up()
    assert len(spares(shop)) == 2
    usage = shutil.disk_usage(shop.machine.data)
    shop.write({"filler": bytes(usage.free - usage.total // 40)}, shop.machine.data)
    eventually(lambda: len(shop.records()) == 2)
    shop.json("workspace", "down", workspace["task"])
    assert len(spares(shop)) == 1
    assert "the disk is short" in shop.run("doctor", code=None).stdout


def with_npm_dependency(shop, install_script):
    """A project with one dependency, whose install script counts its runs. The workspace of its first task."""
    require("npm")
    package = {
        "name": "part",
        "version": "1.0.0",
        "scripts": {"install": f'echo >> "$OUT/installs"; {install_script}'},
    }
    shop.write({"package/package.json": json.dumps(package), "package/index.js": "original"}, shop.out)
    shop.write({"package.json": json.dumps({"name": "shop", "dependencies": {"part": "file:part.tgz"}})})
    shop.sh(
        'tar czf part.tgz -C "$OUT" package; npm install --offline --package-lock-only --no-audit; git add -A'
    )
    shop.git("commit", "-qm", "Depend")
    shop.configure(pool=1, hooks={"setup": [{"recipe": "npm"}]})
    workspace = shop.up()
    spares(shop)
    (shop.out / "installs").write_text("")
    return workspace


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("install_script", "work", "installs"),
    [
        (
            "true",
            f"mkdir node_modules/.cache; echo {SECRET} | tee node_modules/.cache/a node_modules/part/b",
            0,
        ),
        ("true", f"echo {SECRET} > node_modules/part/index.js", 1),
        ("true", "rm node_modules/part/index.js", 1),
        ("pwd > where", "true", 1),
    ],
    ids=["added to", "edited", "cut", "naming its path"],
)
def test_installed_packages_are_passed_on_only_if_they_are_as_installed(
    served, install_script, work, installs
):
    first = with_npm_dependency(served, install_script)
    before = everything(first["path"])
    served.sh(work, first["path"])
    assert everything(recycled(served, first)["path"]) == before
    assert (served.out / "installs").read_text().count("\n") == installs
    eventually(lambda: not list(served.machine.data.glob("worktrees/*/.used/*")))


def test_folder_that_was_written_while_the_spare_waited_and_is_moved_in_is_work(served):
    served.commit({"src/old.py": "old"})
    served.configure(pool=1)
    spares(served)
    served.write({"src/old.py": "edited", "new/file.py": "new"}, served.out)
    path = served.up()["path"]
    served.sh('rm -r src; mv "$OUT/src" "$OUT/new" .; touch src/later new/later; rm */later', path)
    refusal = served.refused("unsaved_work", "workspace", "down", "shop-1")
    assert refusal["missing"] == ["changed: src/old.py", "untracked: new/file.py"]


def test_file_that_git_calls_changed_as_soon_as_it_is_checked_out_is_no_work_in_a_recycled_tree(served):
    served.commit({"docs/crlf.txt": "line\r\n"})
    served.commit({".gitattributes": "*.txt text\n"})
    served.configure(pool=1)
    workspace = recycled(served, served.up())
    served.sh("touch docs/other; rm docs/other; git read-tree HEAD", workspace["path"])
    assert served.git("status", "--porcelain", cwd=workspace["path"]) == " M docs/crlf.txt"
    served.json("workspace", "down", workspace["task"])


def test_doctor_clears_away_a_used_tree_whose_record_was_lost(served):
    served.configure()
    used = Path(served.up()["path"]).parent / ".used"
    served.write({"cm-00000000/.env": SECRET, "cm-00000000.checkout": ""}, used)
    assert not served.json("doctor")["ok"]
    served.json("doctor", "--fix")
    assert os.listdir(used) == []


@pytest.mark.thorough
def test_installed_packages_are_not_passed_on_under_other_settings(served):
    first = with_npm_dependency(served, "true")
    served.sh("echo bin-links=false > ~/.npmrc")
    recycled(served, first)
    assert (served.out / "installs").read_text() == "\n"


def test_spare_has_the_modes_that_its_callers_umask_gives(served):
    served.configure(pool=1)
    spares(served)
    assert Path(served.up(umask=0o077)["path"], "app.py").stat().st_mode & 0o777 == 0o600


def test_tree_that_an_unknown_filter_has_written_is_not_recycled(served):
    served.git("config", "filter.stamp.smudge", 'cat "$OUT/stamp"')
    served.git("config", "filter.stamp.clean", "true")
    served.write({"stamp": "one"}, served.out)
    served.commit({".gitattributes": "version filter=stamp\n", "version": ""})
    served.configure(pool=1)
    served.up()
    before = spares(served)
    served.json("workspace", "down", "shop-1")
    assert spares(served) == before


@linux_only
def test_flag_of_a_folder_reaches_no_other_task(served):
    served.commit({"deep/file": ""})
    served.configure(pool=1)
    workspace = served.up()
    if subprocess.run([require("chattr"), "+d", "deep"], cwd=workspace["path"]).returncode:
        pytest.skip("needs a file system with flags")
    assert "d" not in served.sh("lsattr -d deep", recycled(served, workspace)["path"]).split()[0]


def test_restoring_again_and_again_does_not_grow_the_pool(served):
    served.configure(pool=1)
    served.write({"draft": ""}, served.up()["path"])
    served.json("workspace", "down", "shop-1", "--force")
    before = spares(served)
    served.json("workspace", "restore", "shop-1")
    served.json("workspace", "down", "shop-1", "--force")
    assert spares(served) == before


def test_repository_that_moves_while_a_tree_is_recycled_keeps_no_stale_worktree(new_machine):
    shop = new_machine(daemon=False).repository()
    shop.configure(pool=1)
    shop.up()
    moved = shop.out / "moved"
    move = with_git_wrapper(shop, f'*"worktree add"*) mv "{shop.root}" "{moved}"')
    shop.run("workspace", "down", "shop-1", env=move, code=None)
    shop.root = moved
    shop.json("workspace", "list")
    assert shop.worktrees() == []
