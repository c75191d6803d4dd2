"""What differs on macOS, as far as Linux can play it. `.ci/portable-tests` runs many more tests in this way."""

import ctypes
import errno
import fcntl
import os
import shlex
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from commission.db import open_store
from commission.host import system
from commission.workspace.state import files
from support import AS_MACOS, alive, eventually, kill, pid_in

SANDBOX = {"AS_IN_A_SANDBOX": "1"}
# A daemon of the old school: it leaves its session, closes every descriptor and shows no environment.
HIDDEN_SERVER = """
import os, socket, sys, time
if os.fork() == 0:
    os.setsid()
    os.closerange(0, 100)
    time.sleep(0.4)
    with socket.create_server(("127.0.0.1", int(sys.argv[1]))), open(sys.argv[2], "a") as file:
        print(os.getpid(), file=file, flush=True)
        time.sleep(600)
"""


@pytest.fixture
def mac(new_machine):
    repository = new_machine(daemon=False).repository()
    repository.machine.env |= AS_MACOS
    repository.configure()
    return repository


def test_daemons_end_is_noticed_and_its_agent_stays_the_same_process(mac):
    del mac.machine.env["COMMISSION_NO_DAEMON"]
    agent = mac.detach("exec sleep 600")["agent"]
    daemon = mac.daemon_pid()
    kill(daemon)
    eventually(lambda: mac.daemon_pid() not in (None, daemon))
    assert mac.json("workspace", "list")[0]["agent"] == agent
    mac.json("daemon", "stop", "--force")
    eventually(lambda: not mac.machine.processes())


@pytest.mark.parametrize("sign", ["session", "descriptor", "environment", "port"])
def test_service_that_puts_itself_in_the_background_is_started_once_and_stopped(mac, sign):
    python = shlex.quote(sys.executable)
    mac.write({"server.py": HIDDEN_SERVER}, cwd=mac.out)
    run = {
        "session": f"env -i HOME=$HOME {python} -c 'import os, time; os.closerange(0, 100); time.sleep(600)' & echo $! >> $OUT/pids; sleep 0.2",
        "descriptor": "setsid sleep 600 & echo $! >> $OUT/pids; sleep 0.2",
        "environment": f"{python} $OUT/server.py 0 $OUT/pids; sleep 0.2",
        "port": f"env -i HOME=$HOME {python} $OUT/server.py $PORT $OUT/pids; sleep 0.2",
    }[sign]
    port = f"p{abs(hash(str(mac.out)))}"
    service = {"run": run, "autostart": True} | ({"port": port} if sign == "port" else {})
    mac.configure(ports=[port], services={"web": service})
    mac.up()
    server = pid_in(mac.out / "pids")
    assert eventually(lambda: mac.json("workspace", "list")[0]["services"][0]["pid"] == server)
    assert "again" not in mac.run("workspace", "logs", "shop-1").stdout
    assert (mac.out / "pids").read_text() == f"{server}\n"
    mac.json("workspace", "down", "shop-1")
    assert not alive(server)


def test_service_in_the_background_is_started_again_when_it_dies(mac):
    mac.configure(services={"web": {"run": "setsid sleep 600 & echo $! >> $OUT/pids", "autostart": True}})
    mac.up()
    kill(pid_in(mac.out / "pids"))
    eventually(lambda: len((mac.out / "pids").read_text().split()) == 2)


def test_system_programs_that_hooks_and_agents_leave_are_stopped(mac):
    mac.configure(hooks={"post_up": ["setsid sleep 600 & echo $! > $OUT/hook"]})
    mac.run("ws", "run", "--new", "A task", "--", "sh", "-c", "setsid sleep 600 & echo $! > $OUT/agent")
    assert not alive(pid_in(mac.out / "agent"))
    assert alive(pid_in(mac.out / "hook"))
    mac.json("workspace", "down", "shop-1")
    assert not alive(pid_in(mac.out / "hook"))


def test_workspace_comes_and_goes_in_a_sandbox_that_forbids_listing_processes(mac):
    mac.machine.env |= SANDBOX | {"CODEX_THREAD_ID": "7"}
    mac.up()
    assert mac.run("workspace", "exec", "shop-1", "--", "echo", "Hello").stdout == "Hello\n"
    mac.json("workspace", "down", "shop-1")
    mac.assert_nothing_left()


def test_hook_that_times_out_in_such_a_sandbox_is_stopped_with_its_children(mac):
    hook = "(trap '' TERM; exec sleep 600) & echo $! > $OUT/pid; wait"
    mac.configure(hooks={"post_up": [{"run": hook, "timeout": 1}]})
    mac.refused("hook_failed", "workspace", "up", "--new", "A task", env=SANDBOX)
    eventually(lambda: not alive(pid_in(mac.out / "pid")))


@pytest.mark.parametrize("can_clone", [True, False])
def test_copy_is_a_clone_where_the_file_system_can(tmp_path, monkeypatch, can_clone):
    def clonefile(source, target, _flags):
        if can_clone:
            Path(os.fsdecode(target)).write_bytes(b"clone of " + Path(os.fsdecode(source)).read_bytes())
        return 0 if can_clone else -1

    monkeypatch.setattr(system, "LINUX", False)
    monkeypatch.setattr(ctypes, "CDLL", lambda _name: SimpleNamespace(clonefile=clonefile))
    source, target = tmp_path / "source", tmp_path / "target"
    source.write_bytes(b"data")
    source.chmod(0o750)
    files.copy(source, target)
    assert target.read_bytes() == (b"clone of data" if can_clone else b"data")
    assert target.stat().st_mode == source.stat().st_mode


@pytest.mark.parametrize("supported", [True, False])
def test_flush_reaches_the_drive_or_falls_back_to_fsync(monkeypatch, supported):
    calls = []

    def control(descriptor, operation):
        if not supported:
            raise OSError(errno.ENOTSUP, "Operation not supported")
        calls.append((descriptor, operation))

    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", control)
    monkeypatch.setattr(os, "fsync", lambda descriptor: calls.append((descriptor, "fsync")))
    system.flush(7)
    assert calls == [(7, 51 if supported else "fsync")]


def test_store_asks_for_a_full_flush(tmp_path):
    with closing(open_store(str(tmp_path / "commission.db"))) as store:
        assert store.row("PRAGMA fullfsync") == (1,)
