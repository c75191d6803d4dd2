"""A closed lid, played by stopping every process for longer than a limit."""

import json
import time
from types import SimpleNamespace

import pytest

from commission.host import stopwatch
from commission.orchestrator.fleet import clock
from support import PATIENCE, eventually, freeze, pid_in, thaw

LIMIT = 3
WAIT = 'echo $$ >> "$OUT/pid"; until [ -f "$OUT/go" ]; do sleep 0.05; done'


def sleep_through_the_limit(shop):
    """Stop everything once a command is in WAIT. It gets to go on only after commission has looked at its clock."""
    command = pid_in(shop.out / "pid")
    sleepers = shop.machine.running().keys() - {command}
    freeze(command, *sleepers)
    time.sleep(LIMIT + 0.2)
    thaw(*sleepers)
    time.sleep(0.3)
    (shop.out / "go").touch()
    thaw(command)


def test_agent_has_neither_stalled_nor_timed_out_after_a_sleep(served):
    served.configure()
    served.add()
    limits = ("--stall", LIMIT, "--timeout", LIMIT)
    with served.start("fleet", "--json", *limits, "--", "sh", "-c", f"{WAIT}; echo x > x") as fleet:
        eventually(lambda: "started" in fleet.stderr.readline())
        sleep_through_the_limit(served)
        summary = json.loads(fleet.communicate(timeout=PATIENCE)[0])
    assert (summary["review"], summary["failed_attempts"]) == (["shop-1"], 0)


@pytest.mark.parametrize("waiting", ["hook", "service"])
def test_deadline_of_up_is_not_used_up_by_a_sleep(served, waiting):
    port = f"p{abs(hash(str(served.out)))}"
    server = f'{WAIT}; exec python -m http.server --bind 127.0.0.1 "$PORT"'
    service = {"run": server, "port": port, "autostart": True, "timeout": LIMIT}
    if waiting == "hook":
        served.configure(hooks={"post_up": [{"run": WAIT, "timeout": LIMIT}]})
    else:
        served.configure(ports=[port], services={"web": service})
    with served.start("workspace", "up", "--new", "A task") as up:
        sleep_through_the_limit(served)
        _, errors = up.communicate(timeout=PATIENCE)
    assert up.returncode == 0, errors


@pytest.fixture
def clocks(monkeypatch):
    """The system's two clocks, which the test moves."""
    clocks = SimpleNamespace(wall=1000.0, steady=0.0)
    fake = SimpleNamespace(time=lambda: clocks.wall, monotonic=lambda: clocks.steady)
    monkeypatch.setattr(clock, "time", fake)
    monkeypatch.setattr(stopwatch, "time", fake)
    return clocks


def run_for(seconds, clocks, fleet_clock):
    for _ in range(4 * seconds):
        clocks.wall, clocks.steady = clocks.wall + 0.25, clocks.steady + 0.25
        fleet_clock.now()


@pytest.mark.parametrize("steady_runs_on", [False, True], ids=["suspended", "stopped"])
def test_silence_is_counted_on_both_sides_of_a_sleep_but_not_during_it(clocks, steady_runs_on):
    fleet_clock = clock.FleetClock()
    run_for(10, clocks, fleet_clock)
    before = clocks.wall
    run_for(20, clocks, fleet_clock)
    clocks.wall, clocks.steady = clocks.wall + 3600, clocks.steady + 3600 * steady_runs_on
    run_for(5, clocks, fleet_clock)
    now = fleet_clock.now()
    assert now.awake - fleet_clock.awake_at(before) == pytest.approx(25, abs=1)
    assert now.awake - fleet_clock.awake_at(before + 1000) == pytest.approx(5, abs=1)
    assert now.awake - fleet_clock.awake_at(now.wall - 2) == pytest.approx(2)


def test_activity_after_the_clock_was_set_back_is_recent(clocks):
    fleet_clock = clock.FleetClock()
    run_for(10, clocks, fleet_clock)
    clocks.wall -= 3600
    run_for(5, clocks, fleet_clock)
    assert fleet_clock.now().awake - fleet_clock.awake_at(clocks.wall - 1) == pytest.approx(1)
