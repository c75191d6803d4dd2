"""Nothing is lost, and nothing grows without a limit."""

import os
import shutil
from pathlib import Path

import pytest

from support import eventually, freeze, require, tree

OUTPUT = "dist/\nbuild/\ntarget/\n*.log\nnode_modules/\n"


def kept_files(shop):
    return {each["task"]: sorted(tree(f"{each['path']}/files")) for each in shop.json("ws", "list", "--kept")}


@pytest.mark.parametrize("folder", ["dist", "app/build", "target"])
def test_output_folder_is_kept_by_renaming_and_comes_back(served, folder):
    served.commit({".gitignore": OUTPUT, "app/main.py": ""})
    path = served.up()["path"]
    served.write({f"{folder}/report.md": "mine", f"{folder}/CACHEDIR.TAG": ""}, path)
    inode = os.stat(f"{path}/{folder}").st_ino
    assert os.stat(f"{served.json('ws', 'down', 'shop-1')['kept_in']}/files/{folder}").st_ino == inode
    assert Path(served.json("ws", "restore", "shop-1")["path"], folder, "report.md").read_text() == "mine"


def test_only_output_is_evicted_and_large_files_first(served):
    served.commit({".gitignore": OUTPUT})
    served.configure(kept_output_mb=3)
    large = os.urandom(2 << 20)

    def leave(files):
        workspace = served.up()
        served.write(files, workspace["path"])
        served.json("ws", "down", workspace["task"])
        served.assert_nothing_left()

    leave({"dist/bundle": large, "dist/report.md": "mine", "data.log": large * 2})
    leave({"build/only": b"small"})
    leave({"dist/bundle": large})
    assert kept_files(served) == {
        "shop-1": ["data.log", "dist/report.md"],
        "shop-2": ["build/only"],
        "shop-3": ["dist/bundle"],
    }
    served.configure(kept_output_mb=0)
    leave({"target/x": b"x"})
    assert kept_files(served) == {"shop-1": ["data.log"]}
    assert Path(served.json("ws", "restore", "shop-1")["path"], "data.log").read_bytes() == large * 2


@pytest.mark.parametrize("unsaved", [False, True], ids=["clean", "forced"])
def test_write_that_comes_after_downs_last_look_is_kept(served, unsaved):
    path = served.up()["path"]
    served.write({"draft": "early"} if unsaved else {}, path)
    served.write({"outside/old.txt": "moved in"}, served.out)
    # This git lets the writes happen just after `down` has asked it for the last time.
    late = f'cd {path}; mkdir new; echo late > new/late.txt; echo edit >> app.py; mv "$OUT/outside" .'
    wrapper = f'#!/bin/sh\n{shutil.which("git")} "$@"; code=$?\ncase "$*" in *"--ignored=matching"*) {late};; esac\nexit $code\n'
    served.write({"bin/git": wrapper}, served.out)
    (served.out / "bin/git").chmod(0o755)
    served.json(
        "ws", "down", "shop-1", "--force", env={"PATH": f"{served.out}/bin:{served.machine.env['PATH']}"}
    )
    restored = tree(served.json("ws", "restore", "shop-1")["path"])
    assert restored["new/late.txt"][0] == b"late\n"
    assert restored["app.py"][0].endswith(b"edit\n")
    assert restored["outside/old.txt"][0] == b"moved in"
    assert ("draft" in restored) == unsaved


def test_down_of_an_untouched_workspace_keeps_nothing(served):
    served.configure()
    served.up()
    served.json("ws", "down", "shop-1")
    served.assert_nothing_left()
    assert kept_files(served) == {}


EDITS = {
    "a tracked file": "echo x >> app.py",
    "a new file": "touch stray.txt",
    "a dependency": "echo x >> node_modules/a/index.js",
    "a file moved away": 'mv node_modules/a/index.js "$OUT"',
    "the index": "git rm -q --cached app.py",
    "a flag in the index": "git update-index --assume-unchanged app.py",
    "a bisection": "git bisect start",
}


def warm_spare(shop):
    shop.configure(pool=1, hooks={"setup": ["mkdir -p node_modules/a; echo a > node_modules/a/index.js"]})
    (spare,) = shop.json("ws", "warm")["spares"]
    if shop.machine.daemon:
        eventually(lambda: any(shop.machine.data.glob("run/journals/*/*/seal")))
    return spare


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_edited_spare_is_not_handed_out(shop, edit):
    spare = warm_spare(shop)
    before = tree(spare)
    shop.sh(edit, spare)
    workspace = shop.up()
    path = workspace["path"]
    assert not workspace["warm"]
    assert tree(path) == before
    assert shop.git("status", "--porcelain", cwd=path) == ""


def test_edit_that_the_daemon_has_not_seen_yet_is_noticed(served):
    spare = warm_spare(served)
    freeze(served.daemon_pid())
    served.write({"stray.txt": ""}, spare)
    assert not Path(served.up()["path"], "stray.txt").exists()


def test_edited_spare_does_not_become_a_verifier(served):
    served.commit({"work.py": ""}, served.up()["path"])
    spare = warm_spare(served)
    served.configure(
        pool=1,
        hooks={
            "setup": ["mkdir -p node_modules/a; echo a > node_modules/a/index.js"],
            "verify": ["grep -qx a node_modules/a/index.js"],
        },
    )
    served.write({"node_modules/a/index.js": "edited"}, spare)
    served.json("ws", "land", "shop-1")


def test_new_store_does_not_inherit_an_old_ones_workspace(shop):
    shop.configure()
    old = shop.up()["path"]
    shop.commit({"abandoned.txt": ""}, old)
    shop.run("ws", "run", "shop-1", "--", "echo", "old output")
    shop.machine.shut_down()
    for file in shop.machine.data.glob("commission.db*"):
        file.rename(shop.out / file.name)
    assert shop.json("ws", "list") == []
    assert shop.run("ws", "logs", shop.add()).stdout == ""
    new = shop.up("shop-1")
    assert not Path(new["path"], "abandoned.txt").exists()
    assert Path(new["path"]).with_name("shop-1").resolve() == Path(new["path"])
    assert "old output" not in shop.run("ws", "logs", "shop-1").stdout
    assert any(
        old in each["message"] and each["status"] == "problem" for each in shop.json("doctor")["findings"]
    )

    shop.json("ws", "down", "shop-1")
    shop.machine.shut_down()
    for file in shop.machine.data.glob("commission.db*"):
        file.unlink()
    for file in shop.out.glob("commission.db*"):
        file.rename(shop.machine.data / file.name)
    assert [each["path"] for each in shop.json("ws", "list")] == [old]


def test_purge_works_in_bulk(served):
    other = served.machine.repository("other")
    for shop in (served, served, served, other):
        workspace = shop.up()
        shop.write({"draft": ""}, workspace["path"])
        shop.json("ws", "down", workspace["task"], "--force")
    served.refused("human_only", "ws", "purge", "--all", env={"COMMISSION_ACTOR": "robot"})
    served.refused("usage", "ws", "purge", "--all", "shop-1")
    assert served.json("ws", "purge", "--older-than", "1h") == []
    assert [each["task"] for each in served.json("ws", "purge", "shop-1", "shop-3")] == ["shop-1", "shop-3"]
    assert [each["task"] for each in served.json("ws", "purge", "--all")] == ["shop-2"]
    assert served.git("for-each-ref", "refs/commission/kept") == ""
    assert list(kept_files(other)) == ["other-1"]


@pytest.mark.parametrize("place", [".venv/src/lib", "node_modules/@scope/lib", "dist/site"])
def test_clone_in_a_cache_or_in_output_is_never_deleted(served, place):
    served.commit({".gitignore": OUTPUT})
    served.configure(kept_output_mb=0)
    path = served.up()["path"]
    served.write({".venv/.gitignore": "*\n", ".venv/pyvenv.cfg": "", f"{place}/draft": "mine"}, path)
    served.git("init", "-q", place, cwd=path)
    served.json("ws", "down", "shop-1")
    assert Path(served.json("ws", "restore", "shop-1")["path"], place, "draft").read_text() == "mine"


def test_folder_of_sources_is_no_output_whatever_its_name(served):
    served.commit({".gitignore": OUTPUT, "src/build/old.py": "", "dist/.gitkeep": ""})
    served.configure(kept_output_mb=0)
    served.write({"src/build/new.py": "mine", "dist/bundle": "built"}, served.up()["path"])
    served.json("ws", "down", "shop-1")
    served.assert_nothing_left()
    assert kept_files(served) == {"shop-1": ["src/build/new.py"]}


def test_large_output_of_small_files_does_not_evict_a_small_older_one(served):
    served.commit({".gitignore": OUTPUT})
    served.configure(kept_output_mb=1)
    for files in ({"dist/report.md": "mine"}, {f"target/{n}": os.urandom(100_000) for n in range(30)}):
        workspace = served.up()
        served.write(files, workspace["path"])
        served.json("ws", "down", workspace["task"])
    served.assert_nothing_left()
    left = kept_files(served)
    assert (left["shop-1"], len(left["shop-2"])) == (["dist/report.md"], 9)


def test_restored_env_file_keeps_the_edit_and_gets_the_new_values(served):
    export = 'echo x >> "$OUT/ups"; echo "DATABASE=db$(wc -l < "$OUT/ups")" >> "$COMMISSION_EXPORT"'
    served.configure(hooks={"post_up": [export]})
    served.sh("echo MINE=1 >> .env", served.up()["path"])
    served.json("ws", "down", "shop-1")
    assert (
        Path(served.json("ws", "restore", "shop-1")["path"], ".env").read_text() == "DATABASE=db2\nMINE=1\n"
    )


def test_edit_made_while_a_spare_follows_the_base_is_not_sealed_in(shop):
    shop.configure(pool=1)
    (spare,) = shop.json("ws", "warm")["spares"]
    edit = f"echo stray > '{spare}/stray.log'"
    wrapper = (
        f'#!/bin/sh\ncase "$*" in *"read-tree"*" -m "*) {edit};; esac\nexec {shutil.which("git")} "$@"\n'
    )
    shop.write({"bin/git": wrapper}, shop.out)
    (shop.out / "bin/git").chmod(0o755)
    shop.commit({"new.py": ""})
    shop.json("ws", "warm", env={"PATH": f"{shop.out}/bin:{shop.machine.env['PATH']}"})
    assert sorted(tree(shop.up()["path"])) == [".gitignore", "app.py", "new.py"]


@pytest.mark.parametrize("change", ["git rm -q --cached app.py", "git update-index --chmod=+x app.py"])
def test_change_to_the_index_alone_is_unsaved_work(served, change):
    served.sh(change, served.up()["path"])
    assert served.json("ws", "list")[0]["changed"]
    assert "changed: app.py" in served.refused("unsaved_work", "ws", "down", "shop-1")["missing"]


def test_workspace_that_is_read_only_goes_down(new_machine):
    shop = new_machine(daemon=False).repository()
    shop.configure()
    shop.sh("chmod -R a-w .", shop.up()["path"])
    # Root may write anywhere, unless it gives that up.
    as_user = f"{require('setpriv')} --bounding-set=-all --inh-caps=-all" if os.getuid() == 0 else ""
    shop.sh(f"{as_user} commission workspace down shop-1")
    shop.assert_nothing_left()
