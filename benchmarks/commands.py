"""Task commands against the least that a Python command can take."""

import time
from collections.abc import Iterator
from functools import partial

from harness import COMMISSION, PYTHON, Row, bench, medians, within

_CALLS = {
    "ready": (["ready"], 1.5),
    "show": (["show", "shop-500"], 1.5),
    "add": (["add", "A task"], 1.8),
    "next --claim": (["next", "--claim"], 1.8),
}
_FILL = """
import commission
with commission.connect() as session, session.context.write():
    for n in range(1, 1001):
        commission.add(session, f"Task number {n}", priority=n % 5, after=[f"shop-{n // 2}"] if n % 3 == 0 else [])
"""
_TYPER = "import typer\ndef main(name: str = 'x'):\n    print(name)\ntyper.run(main)\n"


def commands() -> Iterator[Row]:
    with bench() as b:
        b.run(PYTHON, "-c", _FILL)
        (b.folder / "one.py").write_text(_TYPER)
        b.settle()

        def paced(*argv: str) -> float:
            # Callers think between calls. The burst below shows what happens when they do not.
            time.sleep(0.04)
            return b.time(*argv)

        served = [partial(paced, COMMISSION, *args) for args, _ in _CALLS.values()]
        floor, *times = medians(60, partial(paced, PYTHON, "-c", "pass"), *served)
        for (name, (_, target)), ours in zip(_CALLS.items(), times, strict=True):
            yield within(f"`{name}` through the daemon, against `python -c pass`", ours, floor, target)

        def burst(*argv: str) -> float:
            return sum(b.time(*argv) for _ in range(20)) / 20

        pair = partial(burst, COMMISSION, "show", "shop-500"), partial(burst, PYTHON, "-c", "pass")
        yield within("`show`, 20 calls with no pause between them", *medians(5, *pair), 1.5)

        direct = [partial(b.time, COMMISSION, *args, COMMISSION_NO_DAEMON="1") for args, _ in _CALLS.values()]
        floor, *times = medians(15, partial(b.time, PYTHON, b.folder / "one.py"), *direct)
        for name, ours in zip(_CALLS, times, strict=True):
            yield within(f"`{name}` with no daemon, against a one-command typer program", ours, floor, 1.5)
