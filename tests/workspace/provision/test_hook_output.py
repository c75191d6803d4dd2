"""What hooks made is nobody's work, until someone changes it."""

from pathlib import Path

import pytest

from support import tree
from support.shipping import fleet

DUMP = "mkdir -p logs; for file in dump.sql dump.log logs/hook app.py; do echo hook >> $file; done"


def kept_files(shop):
    shop.assert_nothing_left()
    return [
        path for each in shop.json("ws", "list", "--kept") for path in sorted(tree(f"{each['path']}/files"))
    ]


def test_output_of_a_late_hook_is_kept_within_the_budget(served):
    served.commit({".gitignore": "*.log\nlogs/\n"})
    served.configure(hooks={"pre_down": [DUMP]})
    served.json("ws", "down", served.up()["task"])
    assert kept_files(served) == ["app.py", "dump.log", "dump.sql", "logs/hook"]
    served.configure(hooks={"pre_down": [DUMP]}, kept_output_mb=0)
    served.json("ws", "down", served.up()["task"])
    # What is tracked, or appears for the first time, may be someone's edit.
    assert kept_files(served) == ["app.py", "dump.log", "dump.sql", "logs/hook", "app.py"]


def test_file_that_a_late_hook_only_added_to_is_never_evicted(served):
    served.commit({".gitignore": "*.log\nlogs/\n"})
    served.configure(hooks={"pre_down": [DUMP]}, kept_output_mb=0)
    served.json("ws", "down", served.up()["task"])
    served.json("ws", "purge", "shop-1")
    served.write({"dump.log": "mine\n", "logs/mine": "mine"}, served.up()["path"])
    kept_in = served.json("ws", "down", "shop-2")["kept_in"]
    assert kept_files(served) == ["app.py", "dump.log", "logs/hook", "logs/mine"]
    assert Path(kept_in, "files/dump.log").read_text() == "mine\nhook\n"


def test_edit_in_an_ignored_folder_of_a_late_hook_is_never_evicted(served):
    served.commit({".gitignore": "logs/\n"})
    served.configure(hooks={"pre_down": ["mkdir logs; echo hook > logs/notes; false"]}, kept_output_mb=0)
    path = served.up()["path"]
    served.refused("hook_failed", "ws", "down", "shop-1")
    served.write({"logs/notes": "mine"}, path)
    served.json("ws", "down", "shop-1", "--force")
    assert kept_files(served) == ["logs/notes"]


MAKE = "mkdir -p made/deep; echo hook > made/deep/file; echo hook > 'a [b].txt'"
MAKE_MANY = MAKE + "; seq 600 | sed 's,^,made/,' | xargs touch"


def staged_by_add(shop, path):
    return shop.sh("git add -A; git diff --cached --name-only", path).splitlines()


@pytest.mark.parametrize("hook", ["setup", "post_up"])
def test_add_stages_a_new_file_among_a_hooks_but_none_of_those(served, hook):
    served.configure(hooks={hook: [MAKE]})
    served.json("ws", "warm")
    path = served.up()["path"]
    served.write({"made/deep/mine": ""}, path)
    assert staged_by_add(served, path) == ["made/deep/mine"]


def test_add_leaves_out_what_a_late_hook_made_until_it_changes(served):
    served.configure(hooks={"pre_down": [MAKE_MANY + "; false"]})
    path = served.up()["path"]
    served.write({"made/mine": ""}, path)
    served.sh("git add -A; git commit -qm Mine", path)
    served.refused("hook_failed", "ws", "down", "shop-1")
    assert staged_by_add(served, path) == []
    served.write({"made/7": "edited"}, path)
    assert served.refused("unsaved_work", "ws", "down", "shop-1")["missing"] == ["untracked: made/7"]


@pytest.mark.parametrize(("hook", "script"), [("setup", MAKE), ("post_up", MAKE_MANY)], ids=["few", "many"])
def test_change_among_a_hooks_files_is_work(served, hook, script):
    served.configure(hooks={hook: [script]})
    path = served.up()["path"]
    served.commit({"one": ""}, path)
    served.write({"a [b].txt": "edited", "made/deep/file": "edited", "made/new": ""}, path)
    changed = ["a [b].txt", "made/deep/file", "made/new"]
    missing = served.refused("unsaved_work", "ws", "land", "shop-1")["missing"]
    assert missing == [f"untracked: {each}" for each in changed]
    assert staged_by_add(served, path) == changed


def test_fleet_commits_a_hooks_file_that_its_agent_has_changed(served):
    served.configure(hooks={"setup": [MAKE]})
    served.add()
    fleet(served, "echo agent >> made/deep/file", "--land")
    assert served.git("show", "--name-only", "--format=", "main") == "made/deep/file"


def test_env_file_that_a_hook_made_stays_ignored_when_it_changes(served):
    served.configure(
        hooks={"setup": ["echo A=1 > local.env"]}, env={"files": ["local.env"], "set": {"B": "2"}}
    )
    path = served.up()["path"]
    served.sh("echo C=3 >> local.env", path)
    served.run("ws", "diff", "shop-1")
    assert staged_by_add(served, path) == []


def test_edit_is_work_in_what_a_recipe_left_but_not_in_what_it_installed(served):
    served.commit({".gitignore": "", "package-lock.json": "{}", "package.json": "{}"})
    served.write({"bin/npm": f"#!/bin/sh\nmkdir node_modules; touch node_modules/a; {MAKE}\n"}, served.out)
    (served.out / "bin/npm").chmod(0o755)
    served.configure(hooks={"setup": [{"recipe": "npm"}]})
    path = served.up(env={"PATH": f"{served.out}/bin:{served.machine.env['PATH']}"})["path"]
    served.write({"node_modules/a": "updated", "made/deep/file": "edited"}, path)
    assert served.refused("unsaved_work", "ws", "down", "shop-1")["missing"] == ["untracked: made/deep/file"]


def test_list_counts_a_file_of_a_hook_once_it_has_been_edited(served):
    served.configure(hooks={"post_up": ["echo made > notes.txt"]})
    path = served.up()["path"]
    assert served.json("ws", "list")[0]["changed"] == 0
    served.write({"notes.txt": "edited"}, path)
    assert served.json("ws", "list")[0]["changed"] == 1


@pytest.mark.parametrize("hook", ["setup", "post_up"])
def test_hooks_file_that_is_written_again_with_the_same_bytes_is_no_work(served, hook):
    generate = "echo made > client.js; echo made > app.py"
    served.configure(hooks={hook: [generate]})
    served.sh(generate, served.up()["path"])
    assert served.json("ws", "down", "shop-1")["kept"] == []


def test_late_hooks_file_is_still_no_work_after_restore(served):
    served.configure(hooks={"pre_down": ["echo rows > dump.sql"]})
    served.write({"mine": ""}, served.up()["path"])
    served.json("ws", "down", "shop-1", "--force")
    path = served.json("ws", "restore", "shop-1")["path"]
    assert Path(path, "dump.sql").read_text() == "rows\n"
    assert staged_by_add(served, path) == ["mine"]
