import signal
import subprocess
import time
from datetime import datetime
from pathlib import Path

import psutil

from support import alive, eventually, kill, pid_in

LEASE = 3
SHORT = ("--new", "A task", "--lease", LEASE)
STAY = 'echo $$ > "$OUT/pid"; exec sleep 600'


def assert_held_for(shop, leases, claim):
    """The claim is live at every look, until it has been renewed past that many lease lengths."""
    end = time.time() + leases * LEASE

    def renewed_past_the_end():
        ((current, expires, heartbeat, ended),) = shop.sql(
            "SELECT id, expires_at, heartbeat_at, ended FROM claims"
        )
        assert (current, ended) == (claim["id"], 0)
        assert time.time() < expires / 1e6 <= time.time() + LEASE
        return heartbeat / 1e6 > end

    eventually(renewed_past_the_end)


def hours_left(shop):
    expires = datetime.fromisoformat(shop.json("show", "shop-1")["claim"]["expires_at"])
    return round((expires.timestamp() - time.time()) / 3600)


def test_task_is_held_after_five_lease_lengths_while_its_agent_lives(shop):
    with shop.start("workspace", "run", *SHORT, "--", "sh", "-c", STAY) as run:
        pid = pid_in(shop.out / "pid")
        assert_held_for(shop, 5, shop.json("show", "shop-1")["claim"])
        run.send_signal(signal.SIGTERM)
        assert run.wait() == 128 + signal.SIGTERM
    assert not alive(pid)
    assert shop.ready_ids() == ["shop-1"]


def test_killed_agents_task_is_ready_with_its_files_and_without_its_processes(served):
    workspace = served.detach(
        'echo half > work.txt; setsid env -i sleep 600 & echo $! > "$OUT/pid"; exec sleep 600'
    )
    stray = pid_in(served.out / "pid")
    kill(workspace["agent"]["pid"])
    eventually(lambda: served.ready_ids() == ["shop-1"])
    assert not alive(stray)
    successor = served.up("--next", env={"COMMISSION_ACTOR": "successor"})
    assert (successor["path"], successor["agent"]) == (workspace["path"], None)
    assert Path(successor["path"], "work.txt").read_text() == "half\n"
    assert "killed by signal 9" in served.run("workspace", "logs", "shop-1").stdout
    late = {"COMMISSION_CLAIM": workspace["claim"]["id"]}
    served.refused("superseded", "done", env=late, cwd=workspace["path"])
    served.refused("superseded", "workspace", "down", "--force", env=late, cwd=workspace["path"])


def test_agent_log_and_lease_outlive_a_killed_daemon(served):
    workspace = served.detach(
        "while true; do echo tick; sleep 0.1; done", "--new", "A task", "--lease", 2 * LEASE
    )
    daemon = served.daemon_pid()
    kill(daemon)
    log = served.machine.data / "logs/workspaces/shop-1.log"
    size = log.stat().st_size
    killed_at = time.time()

    def renewed_twice_over():
        ((expires, heartbeat),) = served.sql("SELECT expires_at, heartbeat_at FROM claims WHERE NOT ended")
        assert time.time() < expires / 1e6
        return heartbeat / 1e6 > killed_at + 2 * LEASE

    eventually(renewed_twice_over)
    assert alive(workspace["agent"]["pid"])
    assert log.stat().st_size > size
    assert served.daemon_pid() not in (None, daemon)


def test_lease_lapses_when_everything_is_killed(served):
    path = served.detach(STAY, *SHORT)["path"]
    served.machine.lose_power()
    eventually(lambda: served.ready_ids() == ["shop-1"])
    assert served.json("show", "shop-1")["status"] == "in_progress"
    assert served.machine.processes() == []
    assert served.up("--next")["path"] == path


def test_watched_pid_keeps_the_lease_and_is_never_signalled(served):
    with subprocess.Popen(["sleep", "600"], env=served.machine.env) as runtime:
        workspace = served.up(*SHORT, "--watch-pid", runtime.pid)
        assert workspace["agent"] == {"pid": runtime.pid}
        assert_held_for(served, 1, workspace["claim"])
        served.json("release", "shop-1")
        served.refused("agent_running", "workspace", "up", "shop-1", env={"COMMISSION_ACTOR": "other"})
        served.json("workspace", "down", "shop-1")
        assert runtime.poll() is None
        served.up("shop-1", "--watch-pid", runtime.pid)
        runtime.kill()
        eventually(lambda: served.ready_ids() == ["shop-1"])
    served.refused("invalid", "workspace", "up", "shop-1", "--watch-pid", runtime.pid)


def test_claim_held_before_goes_back_to_its_holder_with_an_ordinary_lease(shop):
    claim = shop.up()["claim"]
    shop.run("workspace", "run", "shop-1", "--", "true")
    assert shop.json("show", "shop-1")["claim"]["id"] == claim["id"]
    assert hours_left(shop) == 8


def test_agent_finishes_its_own_task_and_is_no_person(shop):
    script = 'test -z "$CLAUDECODE$CODEX_THREAD_ID" && ! commission trust --yes && ! commission done shop-1 && commission done'
    shop.json("claim", shop.add(), env={"COMMISSION_ACTOR": "other"})
    shop.run(
        "ws",
        "run",
        "--new",
        "Mine",
        "--",
        "sh",
        "-c",
        script,
        env={"CLAUDECODE": "1", "CODEX_THREAD_ID": "7"},
    )
    assert [task["id"] for task in shop.json("list")] == ["shop-1"]


def test_agent_can_take_its_own_workspace_down(shop):
    shop.configure()
    done = shop.run("ws", "run", "--new", "A task", "--", "sh", "-c", "commission ws down && echo alive")
    assert done.stdout.endswith("alive\n")
    shop.assert_nothing_left()


def test_agent_is_stopped_when_its_task_is_cancelled(shop):
    with shop.start("workspace", "run", "--new", "A task", "--", "sh", "-c", STAY) as run:
        pid_in(shop.out / "pid")
        shop.json("cancel", "shop-1", "-m", "Not needed")
        assert run.wait() == 128 + signal.SIGTERM


def test_folder_is_handed_over_only_once_its_previous_agent_is_gone(served):
    first = served.detach(STAY)
    served.refused("agent_running", "workspace", "run", "shop-1", "--detach", "--", "true")
    served.json("release", "shop-1")
    served.up("shop-1", env={"COMMISSION_ACTOR": "successor"})
    assert not alive(first["agent"]["pid"])
    assert served.json("show", "shop-1")["claim"]["actor"] == "successor"


def test_live_agents_lapsed_lease_is_renewed_before_up_picks_a_task(served):
    served.detach(STAY)
    served.add()
    daemon = psutil.Process(served.daemon_pid())
    eventually(lambda: daemon.num_threads() > 2)
    daemon.suspend()
    # As after the machine has slept.
    served.sql("UPDATE claims SET expires_at = 1, heartbeat_at = 0")
    assert served.up("--next")["task"] == "shop-2"


def test_stop_ends_the_agent_and_logs_follows_it_to_the_end(served):
    workspace = served.detach("echo started; " + STAY)
    with served.start("workspace", "logs", "shop-1", "-f") as logs:
        assert logs.stdout.readline().endswith("agent starts\n")
        assert logs.stdout.readline() == "started\n"
        served.refused("held", "workspace", "stop", "shop-1", env={"COMMISSION_ACTOR": "other"})
        assert served.json("workspace", "stop", "shop-1")["agent"] is None
        assert "killed by signal 15" in logs.stdout.read()
    assert served.ready_ids() == ["shop-1"]
    assert Path(workspace["path"]).is_dir()


def test_program_that_cannot_start_leaves_nothing(served):
    served.configure()
    served.commit({"not-executable": ""})
    served.refused("cannot_start", "workspace", "run", "--new", "A task", "--", "no-such-agent")
    assert served.json("list") == []
    for mode in ([], ["--detach"]):
        served.refused("cannot_start", "workspace", "run", served.add(), *mode, "--", "./not-executable")
        served.assert_nothing_left()


def test_detaching_is_refused_without_the_daemon(new_machine):
    shop = new_machine(daemon=False).repository()
    shop.refused("no_daemon", "workspace", "run", "--new", "A task", "--detach", "--", "true")
    assert shop.json("list") == []


def test_agent_whose_lease_lapsed_gets_its_own_claim_back_from_up(shop):
    claim = shop.up()["claim"]["id"]
    shop.sql("UPDATE claims SET expires_at = 1")
    assert shop.up("shop-1", env={"COMMISSION_CLAIM": claim})["claim"]["id"] == claim
