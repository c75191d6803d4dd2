"""How the time of whole commands grows from 1,000 tasks to 100,000."""

import json
import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial

import graphs
from harness import COMMISSION, Bench, Row, bench, medians, within

_SIZES = (1_000, 10_000, 100_000)
_VIEWS = (
    "list",
    "board",
    "batches",
    "export",
    "standup",
    "inbox",
    "divergences",
    "lint",
    "epics",
    "stats",
    "log",
)
_PASSED_OVER = 5_000
# These are measured, and have no target.
_UNTARGETED = (("chains", "ready --limit 20"), "board --json", "batches --json")


def _paced(b: Bench, *args: str) -> float:
    time.sleep(0.04)
    return b.time(COMMISSION, *args)


def _undone(b: Bench, undo: str, *args: str) -> float:
    """Put the task back afterwards, so that each round meets the same graph."""
    took = _paced(b, *args, "--json")
    b.run(COMMISSION, undo, json.loads(b.last)["id"])
    return took


def _trials(b: Bench, size: int) -> dict[str, partial[float]]:
    last = b.json("ready", "--limit", 20)[-1]["id"]
    return {
        "next --claim": partial(_undone, b, "release", "next", "--claim"),
        "ready --limit 20": partial(_paced, b, "ready", "--limit", "20"),
        "show": partial(_paced, b, "show", f"shop-{size - 1}"),
        "done": partial(_undone, b, "reopen", "done", last),
        "search": partial(_paced, b, "search", "login timeout"),
        "add": partial(_paced, b, "add", "A task", "--after", last),
    }


def _ahead(b: Bench, count: int) -> int:
    """How many tasks that are not ready sort ahead of the last of the first `count` ready ones."""
    flags = [task["ready"] for task in b.json("list")]
    ready = [place for place, flag in enumerate(flags) if flag][:count]
    return ready[-1] + 1 - len(ready)


def growth(shapes: tuple[str, ...] = tuple(graphs.SHAPES)) -> Iterator[Row]:
    for shape in shapes:
        with ExitStack() as stack:
            benches = [stack.enter_context(bench(name=f"run{size}")) for size in _SIZES]
            for b, size in zip(benches, _SIZES, strict=True):
                graphs.fill(b, graphs.plan(shape, size))
            ahead = {"next --claim": _ahead(benches[-1], 1), "ready --limit 20": _ahead(benches[-1], 20)}
            trials = [_trials(b, size) for b, size in zip(benches, _SIZES, strict=True)]
            benches[-1].settle()
            for name in trials[0]:
                small, middle, large = medians(15, *(each[name] for each in trials))
                what = f"{shape}: `{name}` ({middle * 1000:.1f} ms at 10,000)"
                passed = ahead.get(name, 0)
                what += f", past {passed:,} that are not ready" if passed > _PASSED_OVER else ""
                target = 4 if passed > _PASSED_OVER else 1.5
                yield within(what, large, small, None if (shape, name) in _UNTARGETED else target)


def views() -> Iterator[Row]:
    """Ten times the tasks may take ten times as long, and a fifth more for sorting and caches."""
    worst: dict[str, Row] = {}
    ratios: dict[str, float] = {}
    for shape in graphs.SHAPES:
        with bench(name="small") as small, bench(name="large") as large:
            times = {
                "apply": [
                    graphs.fill(b, graphs.plan(shape, size))
                    for b, size in ((large, 100_000), (small, 10_000))
                ]
            }
            for view in _VIEWS:
                times[f"{view} --json"] = medians(
                    1, *(partial(_paced, b, view, "--json") for b in (large, small))
                )
            for name, (ours, theirs) in times.items():
                if ours / theirs > ratios.get(name, 0):
                    ratios[name] = ours / theirs
                    target = None if name in _UNTARGETED else 12
                    worst[name] = within(f"`{name}`, at worst on {shape}", ours, theirs, target)
    yield from worst.values()
