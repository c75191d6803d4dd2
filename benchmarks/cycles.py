"""Workspaces that come up, get a commit and go down, back to back."""

import itertools
import json
import random
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from harness import COMMISSION, Bench, Row, bench, cpu_seconds, faster, share, within
from worktrees import add_dependencies

_numbers = itertools.count()
_INSTALL = "uv sync -q --frozen; npm ci --silent --no-audit --no-fund"


def _sustained(b: Bench, one_cycle: Callable[[], object], count: int) -> tuple[float, float]:
    """One cycle's wall time and the machine's CPU time, with the background work that the cycles cause."""
    b.settle()
    started, before = time.perf_counter(), cpu_seconds()
    for _ in range(count):
        one_cycle()
    if one_cycle.__name__ == "ours":
        b.json("workspace", "warm")
    wall = time.perf_counter() - started
    b.settle()
    return wall / count, (cpu_seconds() - before) / count


def _measure(b: Bench, counts: tuple[int, int, int], install: str = "") -> list[list[float]]:
    """The wall and CPU time of ours, of reuse and of git. They take three turns, each of so many cycles."""
    tracked = [name for name in b.run("git", "ls-files").split("\n") if name.endswith((".py", ".c", ".toml"))]
    chance, reused = random.Random(1), b.folder / "reused"

    def work(path: Path, *, needs_install: bool) -> None:
        if install and needs_install:
            b.sh(install, path)
        for name in chance.sample(tracked, min(3, len(tracked))):
            with (path / name).open("a") as file:
                file.write("\n")
        (path / tracked[-1]).with_name("new.txt").write_text("New\n")
        b.sh("git add -A; git commit -qm Work", path)

    def ours() -> None:
        workspace = json.loads(b.run(COMMISSION, "workspace", "up", "--new", "A task", "--json"))
        work(Path(workspace["path"]), needs_install=False)
        b.run(COMMISSION, "workspace", "down", workspace["task"])

    def reuse() -> None:
        reset = "git status --porcelain; git checkout -q --detach main; git reset -q --hard; git clean -qffdx"
        b.sh(f"{reset}; git switch -qc reuse-{next(_numbers)}", reused)
        work(reused, needs_install=True)

    def git() -> None:
        path = b.folder / f"plain-{next(_numbers)}"
        b.run("git", "worktree", "add", "-q", "-b", path.name, path)
        work(path, needs_install=True)
        b.run("git", "worktree", "remove", path)

    b.run("git", "worktree", "add", "-q", "--detach", reused)
    for _ in range(3):
        ours()
        reuse()
        b.json("workspace", "warm")
    turns = [
        [_sustained(b, *each) for each in zip((ours, reuse, git), counts, strict=True)] for _ in range(3)
    ]
    return [
        [statistics.median(each) for each in zip(*column, strict=True)] for column in zip(*turns, strict=True)
    ]


def cycle() -> Iterator[Row]:
    with bench("django") as b:
        ours, reuse, git = _measure(b, (40, 40, 6))
    yield within("a cycle against reuse, 3,700 files", ours[0], reuse[0], 1)
    yield faster("a cycle against `git worktree add` and `remove`, 3,700 files", ours[0], git[0])
    yield share("a cycle's CPU against git's, 3,700 files", ours[1], git[1], 3)


def cycle_linux() -> Iterator[Row]:
    with bench("linux") as b:
        ours, reuse, git = _measure(b, (15, 8, 1))
    yield faster("a cycle against reuse, 78,000 files", ours[0], reuse[0], 2)
    yield faster("a cycle against `git worktree add` and `remove`, 78,000 files", ours[0], git[0])
    yield share("a cycle's CPU against git's, 78,000 files", ours[1], git[1], 10)


def cycle_dependencies() -> Iterator[Row]:
    """Both package managers' caches are full. The baselines install anew, since `git clean` removes what they made."""
    with bench() as b:
        add_dependencies(b)
        ours, reuse, git = _measure(b, (6, 2, 2), _INSTALL)
    yield faster("a cycle against reuse, with uv and npm dependencies", ours[0], reuse[0])
    yield faster("a cycle against git, with uv and npm dependencies", ours[0], git[0])
    yield share("a cycle's CPU against git's, with uv and npm dependencies", ours[1], git[1])
