"""Task graphs of a given size and shape, as plans. The text is seeded, and about as long as real tasks'."""

import json
import random
from collections.abc import Callable

from harness import COMMISSION, Bench

_TEXT = """add fix remove rename speed cache login session token order cart invoice refund search index page form
    button route query schema migration test build deploy log metric alert retry timeout export import user"""
_WORDS = _TEXT.split()
CHAIN, DEPTH = 5_000, 1_000


def _wide(n: int, size: int, chance: random.Random) -> dict:
    """Epics of 50, in which three tasks in ten wait on an earlier one."""
    epic = n - n % 50
    if n == epic:
        return {"type": "epic"}
    waits = n > epic + 1 and chance.random() < 0.3
    after = [str(chance.randrange(epic + 1, n))] if waits else []
    return {"parent": str(epic), "after": after, "priority": chance.randrange(5)}


def _chains(n: int, size: int, chance: random.Random) -> dict:
    return {"after": [str(n - 1)] if n % CHAIN else []}


def _trees(n: int, size: int, chance: random.Random) -> dict:
    """A spine of 1,000 generations, with all other tasks hanging from it. Its last hundred are blocked."""
    spine = min(DEPTH, size // 2)
    if n == spine - 100:
        return {"parent": str(n - 1), "after": [str(size - 1)]}
    if n == size - 1:
        return {}
    return {"parent": str(n - 1 if n < spine else chance.randrange(spine))} if n else {}


def _spines(n: int, size: int, chance: random.Random) -> dict:
    """Nothing but such spines, so that each ready task has 999 ancestors of its own."""
    return {"parent": str(n - 1)} if n % DEPTH else {}


def _buried(n: int, size: int, chance: random.Random) -> dict:
    """All but the last 200 tasks are blocked, and sort ahead of those."""
    return {"after": [str(size - 1)]} if n < size - 200 else {}


SHAPES: dict[str, Callable[[int, int, random.Random], dict]] = {
    "wide": _wide,
    "chains": _chains,
    "trees": _trees,
    "spines": _spines,
    "buried": _buried,
}


def plan(shape: str, size: int) -> list[dict]:
    chance = random.Random(size)
    return [
        {
            "ref": str(n),
            "title": " ".join(chance.choices(_WORDS, k=6)).capitalize(),
            "description": " ".join(chance.choices(_WORDS, k=chance.randrange(120))),
            "touches": [f"src/{chance.choice(_WORDS)}/m{chance.randrange(size // 10)}.py"],
            **SHAPES[shape](n, size, chance),
        }
        for n in range(size)
    ]


def fill(b: Bench, tasks: list[dict]) -> float:
    """The time that `apply` took."""
    (b.folder / "plan.json").write_text(json.dumps(tasks))
    return b.time(COMMISSION, "apply", b.folder / "plan.json")
