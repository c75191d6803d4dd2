"""What a fleet adds to its agents' own time."""

import itertools
import json
import time
from collections.abc import Iterator

import graphs
from harness import COMMISSION, Row, bench, medians, within

_AGENTS, _TASKS, _SECONDS = 8, 80, 5
# Its commit is part of its five seconds.
_AGENT = f'sleep {_SECONDS} & echo done > "$COMMISSION_TASK"; git add -f "$COMMISSION_TASK"; git commit -qm Work; wait'


def _from_a_full_pool(tree: str | None, label: str, target: float) -> Row:
    with bench(tree) as b:
        graphs.fill(b, [{"title": "A task"}] * _TASKS)
        b.configure(pool=_AGENTS)
        b.json("workspace", "warm")
        b.settle()
        took = b.time(COMMISSION, "fleet", "--agents", _AGENTS, "--land", "--json", "--", "sh", "-ec", _AGENT)
        assert len(json.loads(b.last)["landed"]) == _TASKS
    ideal = _TASKS / _AGENTS * _SECONDS
    return within(f"8 agents land 80 tasks of 5 s, against the ideal, {label}", took, ideal, target)


def fleet_linux() -> Iterator[Row]:
    yield _from_a_full_pool("linux", "78,000 files", 2)


def fleet() -> Iterator[Row]:
    yield _from_a_full_pool(None, "an empty repository", 1.08)
    yield _from_a_full_pool("django", "3,700 files", 1.08)

    with bench("django") as b:
        numbers, stamp = itertools.count(), b.folder / "started"
        b.run(
            COMMISSION, "fleet", "--agents", 2, "--wait", "--detach", "--", "sh", "-c", f"touch {stamp} work"
        )

        def ours() -> float:
            blocker = b.json("add", "A blocker", "--human-only")["id"]
            b.json("add", "A task", "--after", blocker)
            b.json("workspace", "warm")
            b.settle()
            stamp.unlink(missing_ok=True)
            started = time.perf_counter()
            b.json("done", blocker)
            while not stamp.exists():
                time.sleep(0.002)
            return time.perf_counter() - started

        def git() -> float:
            b.json("workspace", "warm")
            b.settle()
            return b.time("git", "worktree", "add", "-q", b.folder / f"plain-{next(numbers)}")

        times = medians(7, ours, git)
        b.json("fleet", "--stop")
        yield within("from ready to its agent running, against `git worktree add`, 3,700 files", *times, 1)
