"""Commands get their caller's limits and priorities, whoever started the daemon."""

import os
import resource
import shlex

import psutil
import pytest

from support import AS_MACOS, DAEMON, eventually, linux_only, pid_namespace, require

pytestmark = pytest.mark.thorough

SHOW = "echo $(ulimit -Sn) $(ulimit -Hn) $(ulimit -Sf) $(ulimit -Hf) $(ulimit -Sv) $(ulimit -Ss) $(nice)"
TIGHTER = "ulimit -Sn 300; ulimit -f 400000; ulimit -Sv 60000000; ulimit -Ss 4096; nice -n 3"


def as_a_user(script):
    """A script that runs without root's right to undo a limit."""
    if os.geteuid() != 0:
        return script
    words = [require("setpriv"), "--bounding-set", "-sys_nice,-sys_resource", "sh", "-ec", script]
    return shlex.join(words)


def seen(shop, prefix, show=SHOW):
    """What `show` prints when the caller runs it, and when it has `exec` run it."""
    script = f"sh -c {shlex.quote(show)}"
    direct = shop.sh(as_a_user(f"{prefix} {script}"))
    return direct, shop.sh(as_a_user(f"{prefix} commission ws exec shop-1 -- {script}"))


def is_served(shop, prefix=""):
    return "typer" not in shop.sh(
        as_a_user(f"{prefix} env PYTHONPROFILEIMPORTTIME=1 commission ws list 2>&1")
    )


def daemon_of(shop):
    """Read from its file, since asking with a command could replace the daemon."""
    return psutil.Process(int((shop.machine.data / "run/daemon.pid").read_text().split()[0]))


@pytest.fixture
def fresh(new_machine):
    """A repository whose daemon has not been started."""
    shop = new_machine(daemon=True).repository()
    shop.configure()
    return shop


def test_hooks_services_agents_and_exec_have_the_callers_limits(served):
    hook, service, agent = (f'{SHOW} > "$OUT/{name}"' for name in ("hook", "service", "agent"))
    served.configure(
        hooks={"post_up": [hook]}, services={"web": {"run": f"{service}; sleep 600", "autostart": True}}
    )
    served.sh(f"{TIGHTER} commission ws run --new A --detach -- sh -c {shlex.quote(agent)}")
    expected, executed = seen(served, TIGHTER)
    assert executed == expected != served.sh(SHOW)
    for path in (served.out / name for name in ("hook", "service", "agent")):
        assert eventually(lambda path=path: path.exists() and path.read_text()) == f"{expected}\n"
    assert is_served(served, TIGHTER)
    assert seen(served, "")[1] == served.sh(SHOW)


@linux_only
def test_commands_have_the_callers_cpus_scheduler_io_class_and_oom_score(served):
    for program in ("taskset", "chrt", "ionice"):
        require(program)
    served.up()
    prefix = f"echo 900 > /proc/self/oom_score_adj; taskset -c {max(os.sched_getaffinity(0))} chrt -b 0 ionice -c 3"
    show = (
        "grep Cpus_allowed: /proc/self/status; chrt -p $$ | cut -d: -f2; ionice; cat /proc/self/oom_score_adj"
    )
    expected, executed = seen(served, prefix, show)
    assert executed == expected
    assert is_served(served, prefix)


def test_renicing_the_daemon_does_not_reach_commands(served):
    served.up()
    eventually(lambda: len(served.machine.running(DAEMON)) == 4)
    for process in served.machine.processes():
        process.nice(process.nice() + 5)
    assert seen(served, "")[1] == served.sh(SHOW)


def test_spare_is_built_under_the_limits_of_the_caller_who_asked_for_it(served):
    served.configure(pool=1, hooks={"setup": ['ulimit -Sn >> "$OUT/seen"']})
    served.sh("ulimit -Sn 333; commission ws up --new A")
    eventually(lambda: len((served.out / "seen").read_text().split()) == 2)
    assert (served.out / "seen").read_text().split() == ["333", "333"]


@pytest.mark.parametrize("system", [{}, AS_MACOS], ids=["here", "macos"])
def test_daemon_that_cannot_undo_its_first_callers_limits_is_replaced(fresh, system):
    fresh.machine.env |= system
    fresh.sh(as_a_user("ulimit -f 400000; nice -n 5 commission ws up --new A"))
    expected, executed = seen(fresh, "ulimit -Sv 60000000;")
    assert executed == expected
    assert daemon_of(fresh).nice() == os.nice(0)
    assert is_served(fresh)


@linux_only
def test_daemon_sheds_what_its_first_caller_could_have_shed(fresh):
    cpus = os.sched_getaffinity(0)
    fresh.sh(
        as_a_user(
            f"trap '' QUIT; ulimit -Sf 400000; {require('taskset')} -c {max(cpus)} commission ws up --new A"
        )
    )
    first = daemon_of(fresh)
    assert fresh.run("ws", "exec", "shop-1", "--", "sh", "-c", "kill -QUIT $$", code=None).returncode == 131
    assert first.rlimit(resource.RLIMIT_FSIZE)[0] == resource.getrlimit(resource.RLIMIT_FSIZE)[1]
    assert set(first.cpu_affinity()) >= cpus
    assert daemon_of(fresh) == first


def test_task_command_too_replaces_a_daemon_that_could_not_write_its_data(fresh):
    fresh.sh(as_a_user("ulimit -f 400000; commission daemon start"))
    first = daemon_of(fresh)
    fresh.sh(as_a_user("commission add A"))
    assert daemon_of(fresh) != first


def test_callers_that_are_each_tighter_in_some_way_do_not_take_turns_replacing_it(fresh):
    fresh.sh(as_a_user("nice -n 5 commission ws up --new A"))
    first = daemon_of(fresh)
    expected, executed = seen(fresh, "ulimit -f 400000;")
    assert executed == expected
    assert daemon_of(fresh) == first


def test_limit_too_tight_for_a_worker_is_met_in_the_callers_own_process(served):
    served.up()
    first = daemon_of(served)
    expected, executed = seen(served, "ulimit -n 30;")
    assert executed == expected
    assert daemon_of(served) == first


def test_daemon_of_a_service_manager_is_never_replaced(fresh):
    fresh.up()
    fresh.sh(as_a_user('nice -n 5 commission daemon run > "$OUT/started" 2>&1 &'))
    eventually(lambda: (fresh.out / "started").exists() and (fresh.out / "started").read_text())
    managed = daemon_of(fresh)
    expected, executed = seen(fresh, "")
    assert executed == expected
    assert daemon_of(fresh) == managed


@linux_only
@pytest.mark.parametrize("sandbox", ["no new privileges", "pid namespace"])
def test_daemon_that_was_started_in_a_sandbox_serves_nobody_outside(fresh, sandbox):
    words = pid_namespace() if sandbox == "pid namespace" else [require("setpriv"), "--no-new-privs"]
    fresh.sh(
        f"{shlex.join(words)} sh -c 'commission ws up --new A; : > $OUT/up; sleep 600' >/dev/null 2>&1 &"
    )
    eventually((fresh.out / "up").exists)
    show = "grep NoNewPrivs /proc/self/status; readlink /proc/self/ns/pid"
    assert fresh.sh(f"commission ws exec shop-1 -- sh -c '{show}'") == fresh.sh(show)
    # On a busy machine the new daemon may take longer to start than a client waits.
    eventually(lambda: "typer" not in fresh.run("ws", "list", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr)
