"""`land` and `conflicts` against the same work done with git."""

import itertools
import random
import time
from collections.abc import Iterator
from pathlib import Path

from harness import COMMISSION, Bench, Row, bench, faster, medians, within

_numbers = itertools.count()


def _edit(b: Bench, folder: object, names: list[str], *, commit: bool = True) -> None:
    for name in names:
        with Path(str(folder), name).open("a") as file:
            file.write(f"# {next(_numbers)}\n")
    if commit:
        b.run("git", "commit", "-qam", "Change", cwd=folder)


def _sources(b: Bench) -> list[str]:
    return [name for name in b.run("git", "ls-files").split("\n") if name.endswith((".py", ".c"))]


def land() -> Iterator[Row]:
    for tree, label, rounds in (
        (None, "20 files", 9),
        ("django", "3,700 files", 5),
        ("linux", "78,000 files", 2),
    ):
        with bench(tree) as b:
            if tree is None:
                b.sh("for n in $(seq 20); do echo $n > m$n.py; done; git add .; git commit -qm Files")
            b.configure(pool=0)
            yield within(f"`land` against git by hand, {label}", *_landings(b, rounds), 1)


def _landings(b: Bench, rounds: int) -> list[float]:
    sources, chance = _sources(b), random.Random(1)

    def diverge(path: object) -> None:
        names = chance.sample(sources, 6)
        time.sleep(1.1)
        _edit(b, path, names[:3])
        _edit(b, b.root, names[3:])
        time.sleep(1.1)
        for folder in (path, b.root):
            b.run("git", "status", cwd=folder)
        b.settle()

    def ours() -> float:
        workspace = b.json("workspace", "up", "--new", "A task")
        diverge(workspace["path"])
        return b.time(COMMISSION, "workspace", "land", workspace["task"])

    def by_hand() -> float:
        path = b.folder / f"plain-{next(_numbers)}"
        b.run("git", "worktree", "add", "-q", "-b", path.name, path)
        diverge(path)
        script = f"git -C {path} status --porcelain; git -C {path} rebase -q main; git merge -q --ff-only {path.name}"
        return b.time("sh", "-ec", f"{script}; git worktree remove {path}; git branch -qd {path.name}")

    return medians(rounds, ours, by_hand)


def conflicts() -> Iterator[Row]:
    with bench("django") as b:
        b.configure(pool=0)
        sources, chance = _sources(b), random.Random(2)
        hot = chance.sample(sources, 12)
        workspaces = [b.json("workspace", "up", "--new", "A task") for _ in range(20)]
        time.sleep(1.1)
        for each in workspaces:
            _edit(b, each["path"], [*chance.sample(sources, 5), chance.choice(hot)])
        _edit(b, b.root, chance.sample(sources, 10))
        pairs = itertools.combinations(["main", *(each["branch"] for each in workspaces)], 2)
        script = "\n".join(
            f"git merge-tree --write-tree --name-only {one} {other} || true" for one, other in pairs
        )

        def after(change) -> float:
            change()
            b.settle()
            return b.time(COMMISSION, "workspace", "conflicts", "--json")

        def edit() -> None:
            _edit(b, chance.choice(workspaces)["path"], [chance.choice(hot)], commit=False)

        def commit_everywhere() -> None:
            for each in workspaces:
                _edit(b, each["path"], chance.sample(sources, 1))

        cases = {
            "with no change since the last call": lambda: None,
            "after an uncommitted edit to a shared file": edit,
            "after a commit in every workspace": commit_everywhere,
        }
        theirs, *times = medians(
            5, lambda: b.time("sh", "-c", script), *(lambda c=c: after(c) for c in cases.values())
        )
        assert len(b.json("workspace", "conflicts")) > 5
        for case, ours in zip(cases, times, strict=True):
            yield faster(f"`conflicts` over 20 against merging every pair, {case}", ours, theirs, 10)
