"""Two hundred workspaces with running agents."""

import os
import time
from collections.abc import Iterator

import apsw

from harness import COMMISSION, Bench, Row, at_most, bench, medians, within

_AGENTS = 200
_SECONDS = float(os.environ.get("SCALE_SECONDS", "600"))


def _start_agents(b: Bench, count: int) -> None:
    for _ in range(count):
        agent = "while sleep 10; do echo working; done"
        b.run(COMMISSION, "workspace", "run", "--new", "A task", "--detach", "--", "sh", "-c", agent)


def _up(b: Bench) -> float:
    b.json("workspace", "warm")
    b.settle()
    seconds = b.time(COMMISSION, "workspace", "up", "--new", "A task")
    b.run(COMMISSION, "workspace", "down", cwd=b.last.strip())
    return seconds


def scale() -> Iterator[Row]:
    with bench("django", "many") as many, bench("django", "one") as one:
        _start_agents(one, 1)
        _start_agents(many, _AGENTS)
        many.json("workspace", "warm")
        many.settle()
        daemon = many.daemon()
        store = apsw.Connection(many.env["COMMISSION_DB"], apsw.SQLITE_OPEN_READONLY)
        store.set_busy_timeout(5000)

        def busy() -> float:
            # With the time of the workers that have ended meanwhile.
            return sum(sum(each.cpu_times()[:4]) for each in daemon if each.is_running())

        before, end, lost = busy(), time.monotonic() + _SECONDS, 0
        while time.monotonic() < end:
            live = "SELECT count(*) FROM claims WHERE NOT ended AND expires_at > ?"
            lost = max(lost, _AGENTS - store.execute(live, (time.time_ns() // 1000,)).get)
            time.sleep(1)
        store.close()
        label = f"{_AGENTS} agents for {_SECONDS / 60:.0f} minutes"
        yield at_most(f"{label}: leases lost, looking every second", lost, 0, "leases")
        yield at_most("the daemon's share of a core meanwhile", (busy() - before) / _SECONDS * 100, 5, "%")
        times = medians(15, lambda: _up(many), lambda: _up(one))
        yield within(f"warm `up` among those {_AGENTS}, against `up` beside one", *times, 1.5)
