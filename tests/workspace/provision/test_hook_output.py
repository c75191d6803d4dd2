"""What hooks made is nobody's work, until someone changes it."""

from pathlib import Path

from support import tree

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
    assert kept_files(served) == []


def test_file_that_a_late_hook_only_added_to_is_never_evicted(served):
    served.commit({".gitignore": "*.log\nlogs/\n"})
    served.configure(hooks={"pre_down": [DUMP]}, kept_output_mb=0)
    served.write({"dump.log": "mine\n", "logs/mine": "mine"}, served.up()["path"])
    kept_in = served.json("ws", "down", "shop-1")["kept_in"]
    assert kept_files(served) == ["dump.log", "logs/hook", "logs/mine"]
    assert Path(kept_in, "files/dump.log").read_text() == "mine\nhook\n"


def test_edit_in_an_ignored_folder_of_a_late_hook_is_never_evicted(served):
    served.commit({".gitignore": "logs/\n"})
    served.configure(hooks={"pre_down": ["mkdir logs; echo hook > logs/notes; false"]}, kept_output_mb=0)
    path = served.up()["path"]
    served.refused("hook_failed", "ws", "down", "shop-1")
    served.write({"logs/notes": "mine"}, path)
    served.json("ws", "down", "shop-1", "--force")
    assert kept_files(served) == ["logs/notes"]
