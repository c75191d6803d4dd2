import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support import Repository, alive, eventually, tree


def problems(shop, *options, status="problem"):
    return [each["message"] for each in shop.json("doctor", *options)["findings"] if each["status"] == status]


def test_doctor_on_a_healthy_machine_reports_versions_limits_and_disk_use(shop):
    shop.configure()
    shop.up()
    report = shop.json("doctor")
    assert report["ok"]
    text = "\n".join(each["message"] for each in report["findings"])
    for fact in (
        r"git version \d",
        r"workspaces: 1, using [\d.]+ kB",
        r"\d watches",
        "providers: .*worktree",
    ):
        assert re.search(fact, text)


def test_doctor_names_an_old_git_a_broken_plugin_and_a_bad_config(shop):
    shop.write({".commission.json": '{"workspce": {}}'})
    old = f'#!/bin/sh\ncase "$*" in *--version) echo git version 2.30.1;; *) exec {shutil.which("git")} "$@";; esac\n'
    plugin = {
        "METADATA": "Name: broken\nVersion: 1\n",
        "entry_points.txt": "[commission]\nbroken = nowhere\n",
    }
    shop.write(
        {"bin/git": old} | {f"site/broken-1.dist-info/{name}": text for name, text in plugin.items()},
        shop.out,
    )
    (shop.out / "bin/git").chmod(0o755)
    shop.machine.env |= {
        "PATH": f"{shop.out}/bin:{shop.machine.env['PATH']}",
        "PYTHONPATH": f"{shop.out}/site",
    }
    git, config, plugins = problems(shop)
    assert "2.30.1 is too old" in git
    assert "'workspace'" in config
    assert "broken does not load" in plugins


@pytest.mark.parametrize("damage", [None, "", '{"version": 1, "workspaces": [{"id', "[]"], ids=repr)
def test_lost_state_file_is_rebuilt_from_git(shop, damage):
    shop.write({".env": "A=1\n"})
    shop.configure()
    workspace = shop.up()
    state = shop.machine.data / "workspaces.json"
    state.unlink() if damage is None else state.write_text(damage)
    assert shop.up("shop-1") == workspace
    assert len(problems(shop, "--fix", status="fixed")) == (damage is not None)
    shop.json("workspace", "down", "shop-1")
    shop.assert_nothing_left()


def test_state_file_of_a_newer_version_is_refused_and_not_touched(shop):
    shop.json("daemon", "stop")
    shop.machine.env["COMMISSION_NO_DAEMON"] = "1"
    shop.add()
    state = shop.machine.data / "workspaces.json"
    state.write_text('{"version": 99}')
    shop.refused("store_too_new", "workspace", "up", "shop-1")
    assert state.read_text() == '{"version": 99}'


def test_folder_deleted_by_hand_is_made_again_and_the_users_worktrees_are_not_pruned(shop):
    shop.configure()
    unmounted = shop.out / "unmounted"
    shop.git("worktree", "add", "-q", "--detach", unmounted)
    shutil.rmtree(unmounted)
    first, second = shop.up(), shop.up()
    commit = shop.commit({"work.py": ""}, cwd=first["path"])
    shop.sh("echo staged > app.py; git add app.py", cwd=second["path"])
    for each in (first, second):
        shutil.rmtree(each["path"])
    assert len(problems(shop)) == 2

    path = shop.follow(shop.refused("damaged", "workspace", "path", "shop-1")).stdout.strip()
    assert shop.git("rev-parse", "HEAD", cwd=path) == commit
    assert shop.json("show", "shop-1")["claim"]["id"] == first["claim"]["id"]
    assert problems(shop, "--fix") == []
    assert sorted(shop.worktrees()) == sorted([path, str(unmounted)])
    restored = shop.json("workspace", "restore", "shop-2")["path"]
    assert shop.git("show", ":app.py", cwd=restored) == "staged"


def test_folder_that_git_has_forgotten_is_kept_whole(shop):
    path = shop.up()["path"]
    shop.write({"app.py": "edited"}, cwd=path)
    before = tree(path)
    shutil.rmtree(shop.root / ".git/worktrees" / Path(path).name)
    shop.follow(shop.refused("damaged", "workspace", "down", "shop-1"))
    assert tree(shop.json("workspace", "restore", "shop-1")["path"]) == before


def test_moved_repository_keeps_its_tasks_workspaces_and_trust_and_a_copy_does_not(shop):
    shop.commit({".gitignore": ""})
    shop.write({".env": "A=1\n"})
    shop.configure(hooks={"setup": ["true"]})
    path = shop.up()["path"]
    shop.write({"work.py": ""}, cwd=path)
    copy = Repository(shop.machine, Path(shutil.copytree(shop.root, shop.out / "copy")))
    assert copy.add() == "copy-1"

    moved = Repository(shop.machine, shop.root.rename(shop.out / "moved"))
    assert "moved" in copy.refused("no_repository", "workspace", "down", "shop-1")["message"]
    assert any("is gone" in each for each in problems(copy))
    assert [each["path"] for each in moved.json("workspace", "list")] == [path]
    assert moved.git("status", "--porcelain", cwd=path) == "?? work.py"
    assert moved.up()["task"] == "shop-2"
    assert problems(moved) == []


def test_after_a_reboot_a_reused_pid_is_not_signalled_and_the_task_is_free(served):
    served.configure(services={"worker": {"run": "sleep 600", "autostart": True}})
    served.detach("exec sleep 600")
    served.machine.lose_power()
    with subprocess.Popen(["sleep", "600"], env=served.machine.env) as stranger:
        state = served.machine.data / "workspaces.json"
        text = re.sub(r'"pid":\d+', f'"pid":{stranger.pid}', state.read_text())
        # The same pid, started at the same tick, but in another boot.
        tick = Path(f"/proc/{stranger.pid}/stat").read_text().split()[21]
        state.write_text(re.sub(r'"birthmark":"[^/]+/(\d+)/\d+"', rf'"birthmark":"earlier/\1/{tick}"', text))
        (served.machine.data / "run/daemon.pid").write_text(f"{stranger.pid} earlier/1/{tick}")
        assert problems(served) == ["the agent of shop-1 has ended or lost its task"]
        assert served.json("daemon", "stop")["running"] is False
        (listed,) = served.json("workspace", "list")
        assert (listed["agent"], listed["claim"], listed["services"][0]["running"]) == (None, None, False)
        served.json("workspace", "down", "shop-1")
        assert alive(stranger.pid)
        stranger.kill()


@pytest.mark.parametrize("small_disk", [True, False], ids=["daemon", "direct"], indirect=True)
def test_full_disk_is_named_loses_nothing_and_down_still_frees_it(small_disk):
    shop = small_disk
    shop.configure()
    dirty, clean = shop.up(), shop.up()
    shop.write({"work.py": "precious"}, cwd=dirty["path"])
    shop.commit({"large": b"x" * (10 << 20)})
    shop.refused("disk_full", "workspace", "up", shop.add())
    assert shop.ready_ids() == ["shop-3"]
    assert len(shop.worktrees()) == 2

    shop.sh("mkdir node_modules; cat /dev/zero > node_modules/filler || true", cwd=clean["path"])
    shop.json("workspace", "down", clean["task"])
    eventually(lambda: shutil.disk_usage(shop.machine.data).free > 1 << 20)
    shop.sh("cat /dev/zero > filler || true", cwd=shop.machine.data)
    assert any("free for" in each for each in problems(shop))
    shop.run("workspace", "down", dirty["task"], "--force", code=None)
    (shop.machine.data / "filler").unlink()
    if not shop.json("workspace", "list"):
        shop.json("workspace", "restore", dirty["task"])
    assert Path(dirty["path"], "work.py").read_text() == "precious"


def test_uninstall_refuses_while_work_is_unsaved_and_keeps_the_store(shop):
    shop.commit({".gitignore": ""})
    shop.write({".env": "A=1\n"})
    config = (shop.root / ".git/config").read_text()
    path = shop.up()["path"]
    shop.json("workspace", "warm")
    shop.write({"work.py": ""}, cwd=path)
    assert shop.refused("unsaved_work", "uninstall")["missing"] == ["shop-1: untracked: work.py"]
    commit = shop.commit({"work.py": ""}, cwd=path)
    shop.refused("human_only", "uninstall", env={"COMMISSION_ACTOR": "agent"})
    plan = shop.json("uninstall", "--dry-run")
    assert len(shop.worktrees()) == 2
    assert json.dumps(shop.json("uninstall")["removed"]) == json.dumps(plan["removed"])
    assert (shop.worktrees(), shop.git("rev-parse", "task/shop-1")) == ([], commit)
    assert (shop.root / ".git/config").read_text().replace("[include]\n", "") == config
    eventually(lambda: not shop.machine.processes())
    assert shop.ready_ids() == ["shop-1"]
