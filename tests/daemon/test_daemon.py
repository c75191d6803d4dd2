import json
import mmap
import os
import shutil
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

import commission
from support import (
    COMMISSION,
    DAEMON,
    alive,
    at_once,
    eventually,
    freeze,
    kill,
    linux_only,
    pid_in,
    pid_namespace,
)


@pytest.fixture
def served(new_machine):
    """Here the daemon is started as a user's is, and loads everything itself."""
    repository = new_machine(daemon=True).repository()
    repository.json("daemon", "start")
    return repository


def test_workspace_commands_start_one_daemon_and_task_commands_none(new_machine):
    shop = new_machine(daemon=True).repository()
    shop.add()
    assert shop.json("daemon", "status")["running"] is False
    at_once([shop.up] * 4)
    family = shop.machine.running(DAEMON)
    assert [pid for pid, parent in family.items() if parent not in family] == [shop.daemon_pid()]
    assert shop.json("daemon", "stop")["running"] is False
    eventually(lambda: not shop.machine.processes())


def test_served_call_imports_next_to_nothing(served):
    served.add()
    timed = served.run("ready", env={"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.split("|")[-1].strip() for line in timed.stderr.splitlines()}
    assert "commission.daemon_socket" in loaded
    assert not loaded & {"typer", "apsw", "json", "socket", "signal"}
    assert "shop-1" in timed.stdout


def test_each_call_has_its_callers_environment_and_umask(served):
    served.configure(hooks={"post_up": ['echo "$(umask) $WHO" >> "$OUT/seen"']})
    served.sh("umask 027; WHO=first commission ws up --new One; umask 002; commission ws up --new Two")
    assert (served.out / "seen").read_text() == "0027 first\n0002 \n"


def test_stop_refuses_while_an_agent_runs_and_restart_keeps_it(served):
    agent = served.detach("exec sleep 600")["agent"]["pid"]
    daemon = served.daemon_pid()
    refusal = served.refused("agent_running", "daemon", "stop")
    assert served.json("daemon", "restart")["pid"] not in (None, daemon)
    assert alive(agent)
    served.follow(refusal)
    eventually(lambda: not served.machine.processes())
    assert served.ready_ids() == ["shop-1"]


def test_run_takes_over_in_the_foreground_and_ends_on_sigterm(served):
    with served.start("daemon", "run", "--json") as daemon:
        assert json.loads(daemon.stdout.readline())["pid"] == daemon.pid == served.daemon_pid()
        served.add()
        daemon.send_signal(signal.SIGTERM)
        assert daemon.wait() == 0
    assert served.daemon_pid() is None


def test_daemon_leaves_when_its_folder_is_gone(served):
    served.add()
    shutil.rmtree(served.machine.data)
    eventually(lambda: not served.machine.processes())
    assert not served.machine.data.exists()


def test_daemon_leaves_when_idle(served):
    served.json("daemon", "stop")
    # The real start-up, with a limit that a test can wait for.
    program = (
        "from commission import commissiond, home; from commission.daemon import main, supervisor;"
        "supervisor.IDLE_LIMIT = 0.5; main.run(home.current(), commissiond.load, stay=False)"
    )
    starter = f"from commission import home; from commission.host import daemon_control; import sys; daemon_control.python = lambda _: [sys.executable, '-c', {program!r}]; print(daemon_control.start(home.current()))"
    assert served.sh(subprocess.list2cmdline([sys.executable, "-c", starter])) == "True"
    eventually(lambda: not served.machine.processes())


def test_worker_dies_with_its_client_and_undoes_its_work(served):
    served.configure(hooks={"post_up": ['echo $PPID > "$OUT/worker"; sleep 600']})
    with served.start("workspace", "up", "--new", "A task") as client:
        worker = pid_in(served.out / "worker")
        assert worker != client.pid
        client.kill()
    eventually(lambda: not alive(worker))
    served.assert_nothing_left()


def test_call_whose_worker_died_is_not_run_again(served):
    served.configure(hooks={"pre_up": ['echo ran >> "$OUT/runs"; kill -9 $PPID']})
    assert "may have taken effect" in served.run("workspace", "up", "--new", "A task", code=1).stderr
    assert (served.out / "runs").read_text() == "ran\n"
    assert len(served.json("list")) == 1


def test_commands_work_when_the_daemon_is_dead_or_frozen(served):
    served.add()
    daemon = served.daemon_pid()
    # Twice, for a worker that the fork server made before it froze.
    for _ in range(2):
        freeze(*served.machine.running(DAEMON).keys() - {daemon})
    assert served.add() == "shop-2"
    served.machine.shut_down()
    assert served.add() == "shop-3"


def test_old_daemon_serves_nothing_after_an_upgrade(served):
    copy = served.out / "site" / "commission"
    shutil.copytree(Path(commission.__file__).parent, copy)
    served.machine.env["PYTHONPATH"] = str(copy.parent)
    daemons = [served.daemon_pid()]
    served.add()
    for word in ("First", "Second"):
        tasks = copy / "cli" / "commands" / "tasks.py"
        tasks.write_text(tasks.read_text().replace('"""Show one task', f'"""Show one task {word}'))
        assert word in served.run("show", "--help").stdout
        served.add()
        daemons.append(served.daemon_pid())
    assert len(set(daemons) - {None}) == 3


def test_socket_in_a_folder_that_others_can_write_gets_no_request(served):
    served.add()
    (served.machine.data / "run").chmod(0o777)
    assert "typer" in served.run("ready", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr


def test_list_remembers_a_status_until_a_file_changes(served):
    served.configure()
    served.commit({"deep/er/file.py": ""})
    path = Path(served.up()["path"])
    trace = served.out / "trace"

    def listed(count):
        trace.unlink(missing_ok=True)
        (workspace,) = served.json("workspace", "list", env={"GIT_TRACE": str(trace)})
        return workspace["changed"] == count and not trace.exists()

    eventually(partial(listed, 0))
    for count, edit in enumerate(
        ["echo x >> deep/er/file.py", "mkdir -p a/b; touch a/b/c", "chmod +x app.py"], 1
    ):
        served.sh(edit, cwd=path)
        eventually(partial(listed, count))
    served.sh("git add -A; git commit -qm All", cwd=path)
    assert served.json("workspace", "list")[0]["changed"] == 0

    kill(served.daemon_pid())
    served.write({"unseen": ""}, cwd=path)
    eventually(lambda: served.json("workspace", "list")[0]["changed"] == 1)


def test_closed_pipe_is_harmless(shop):
    reader, writer = os.pipe()
    os.close(reader)
    shop.run("workspace", "up", "--new", "A task", stdout=writer, stderr=writer)
    os.close(writer)
    assert len(shop.json("workspace", "list")) == 1
    assert shop.sh(f"{COMMISSION} add Second <&- >&- 2>&-; echo $?") == "0"


@linux_only
def test_down_from_a_sandbox_with_pids_of_its_own_spares_its_caller(served):
    served.detach(f'{" ".join(pid_namespace())} commission workspace down; echo $? > "$OUT/code"')
    assert eventually(lambda: (served.out / "code").exists() and (served.out / "code").read_text()) == "0\n"


def test_list_sees_a_write_through_a_memory_map(served):
    path = Path(served.up()["path"])
    cached = lambda: any(served.machine.data.glob("run/journals/*/*/status"))  # noqa: E731
    eventually(lambda: served.json("workspace", "list") and cached())
    with (path / "app.py").open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        mapped[:1] = b"#"
    eventually(lambda: served.json("workspace", "list")[0]["changed"] == 1, 10)
