"""A client ends on a signal, whatever has become of its worker."""

import signal

import psutil
import pytest

from support import AS_MACOS, DAEMON, PATIENCE, alive, eventually, freeze, linux_only, pid_in, thaw

WAIT = 'echo $PPID > "$OUT/worker"; echo $$ > "$OUT/pid"; exec sleep 600'


def stop_and_wait(*pids):
    freeze(*pids)
    eventually(lambda: all(psutil.Process(pid).status() == psutil.STATUS_STOPPED for pid in pids))


@linux_only
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=lambda number: number.name)
def test_stopped_worker_is_woken_to_undo_its_work(served, number):
    served.configure(hooks={"post_up": [WAIT]})
    with served.start("workspace", "up", "--new", "A task") as client:
        stop_and_wait(pid_in(served.out / "worker"))
        client.send_signal(number)
        # This also waits until the worker has closed the client's streams.
        client.communicate(timeout=PATIENCE)
    assert client.returncode == (130 if number == signal.SIGINT else -number)
    served.assert_nothing_left()


@linux_only
def test_command_that_was_stopped_with_its_worker_gets_the_signal(served):
    served.up()
    with served.start("workspace", "exec", "shop-1", "--", "sh", "-c", WAIT) as client:
        stop_and_wait(pid_in(served.out / "worker"), pid_in(served.out / "pid"))
        client.terminate()
        assert client.wait(PATIENCE) == 143


def test_client_leaves_a_worker_that_cannot_be_woken_which_undoes_its_work_later(new_machine):
    shop = new_machine(daemon=True).repository()
    shop.machine.env |= AS_MACOS
    shop.json("daemon", "start")
    shop.configure(hooks={"post_up": [WAIT]})
    with shop.start("workspace", "up", "--new", "A task") as client:
        stop_and_wait(worker := pid_in(shop.out / "worker"))
        client.terminate()
        assert client.wait(PATIENCE) == 143
        thaw(worker)
        assert "does not answer" in client.stderr.read()
    eventually(lambda: not alive(worker))
    shop.assert_nothing_left()


def test_client_waits_for_a_command_that_takes_its_time_over_a_signal(served):
    served.up()
    script = "trap 'sleep 2.5; exit 7' TERM; echo $$ > $OUT/pid; while :; do sleep 0.05; done"
    with served.start("workspace", "exec", "shop-1", "--", "sh", "-c", script) as client:
        pid_in(served.out / "pid")
        client.terminate()
        assert client.wait(PATIENCE) == 7


def test_ctrl_c_ends_a_client_quietly_that_no_worker_has_taken_yet(served):
    served.add()
    # Twice, for a worker that the fork server made before it froze.
    for _ in range(2):
        freeze(*served.machine.running(DAEMON))
    with served.start("add", "Another") as client:
        process = psutil.Process(client.pid)
        eventually(lambda: process.net_connections("unix") and process.status() == psutil.STATUS_SLEEPING)
        client.send_signal(signal.SIGINT)
        assert (client.wait(PATIENCE), client.stderr.read()) == (130, "")
