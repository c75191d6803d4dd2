"""`up`, `down` and `list` against git."""

import itertools
import json
import random
import statistics
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness import COMMISSION, Bench, Cost, Row, at_most, bench, cpu_seconds, faster, medians, within

_numbers = itertools.count()
_INSTALL = {"setup": [{"recipe": "uv"}, {"recipe": "npm"}]}


def _git_add(b: Bench) -> tuple[float, Path]:
    path = b.folder / f"plain-{next(_numbers)}"
    b.settle()
    return b.time("git", "worktree", "add", "-q", "-b", path.name, path), path


def _up(b: Bench, *, warm: bool, before=lambda: None) -> tuple[float, dict]:
    b.json("workspace", "warm")
    b.settle()
    before()
    seconds = b.time(COMMISSION, "workspace", "up", "--new", "A task", "--json")
    workspace = json.loads(b.last)
    assert workspace["warm"] == warm
    return seconds, workspace


def _use(b: Bench, path: object) -> None:
    """As after any real work: the checkout is over a second old, and git has noticed."""
    time.sleep(1.1)
    b.run("git", "status", cwd=path)
    b.settle()


def _against_git(tree: str, label: str, rounds: int, targets: tuple[float, float]) -> Iterator[Row]:
    with bench(tree) as b:
        tracked = [name for name in b.run("git", "ls-files").split("\n") if name.endswith((".py", ".c"))]
        chance = random.Random(1)
        samples: dict[str, list[float]] = {"down": [], "remove": [], "status": []}

        def move_base() -> None:
            names = chance.sample(tracked, 10)
            for name in names:
                with (b.root / name).open("a") as file:
                    file.write("\n")
            b.run("git", "commit", "-qm", "Move", "--", *names)

        def git() -> float:
            seconds, path = _git_add(b)
            _use(b, path)
            samples["status"].append(b.time("git", "status", "--ignored", cwd=path))
            samples["remove"].append(b.time("git", "worktree", "remove", path))
            return seconds

        def ours(*, pool: int, before=lambda: None) -> float:
            b.configure(pool=pool)
            seconds, workspace = _up(b, warm=bool(pool), before=before)
            assert b.run("git", "rev-parse", "HEAD", cwd=workspace["path"]) == b.run(
                "git", "rev-parse", "main"
            )
            b.json("workspace", "warm")
            _use(b, workspace["path"])
            samples["down"].append(b.time(COMMISSION, "workspace", "down", workspace["task"]))
            return seconds

        def with_included_files() -> float:
            # A pattern that may match at any depth, so that every folder has to be searched.
            b.sh("echo '*.local' | tee .worktreeinclude > .git/info/exclude; echo A=1 | tee .env > a.local")
            seconds = ours(pool=1)
            b.sh("rm .worktreeinclude .git/info/exclude .env a.local")
            return seconds

        trials = partial(ours, pool=0), partial(ours, pool=1), partial(ours, pool=1, before=move_base)
        theirs, cold, warm, moved, searched = medians(rounds, git, *trials, with_included_files)
    down, remove, status = (sorted(each)[len(each) // 2] for each in samples.values())
    yield faster(f"warm `up` against `git worktree add`, {label}", warm, theirs, targets[0])
    yield faster(f"warm `up` when the base has just moved, {label}", moved, theirs, targets[1])
    yield faster(
        f"warm `up` with `.env` and a `.worktreeinclude` of `*.local`, {label}", searched, theirs, targets[0]
    )
    yield within(f"`up` with an empty pool, {label}", cold, theirs, 1.25)
    yield faster(f"`down` against `git worktree remove`, {label}", down, remove, 4)
    if tree == "linux":
        yield within(f"`down` against one `git status --ignored`, {label}", down, status, 2)


def django() -> Iterator[Row]:
    return _against_git("django", "3,700 files", 7, (5, 4))


def linux() -> Iterator[Row]:
    return _against_git("linux", "78,000 files", 3, (100, 25))


def add_dependencies(b: Bench) -> None:
    python = ["fastapi", "sqlalchemy", "numpy", "httpx", "pytest"]
    (b.root / "pyproject.toml").write_text(
        f'[project]\nname = "shop"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = {python}\n'
    )
    b.sh("""
        printf 'node_modules/\\n.venv/\\n' > .gitignore
        echo '{"name": "shop"}' > package.json
        echo omit-lockfile-registry-resolved=false > .npmrc
        npm install --no-audit --no-fund express react react-dom typescript@5 eslint@9 jest@29
        uv lock -q && git add -A && git commit -qm Dependencies
    """)
    b.configure(hooks=_INSTALL)


def dependencies() -> Iterator[Row]:
    """Both package managers' caches are full, which favours the baseline."""
    with bench() as b:
        add_dependencies(b)
        proof = ".venv/bin/pytest --version && node_modules/.bin/jest --version"

        def by_hand() -> float:
            seconds, path = _git_add(b)
            seconds += b.time("sh", "-ec", "uv sync --frozen; npm ci --no-audit --no-fund", cwd=path)
            b.sh(proof, path)
            return seconds

        def ours(pool: int) -> float:
            b.configure(pool=pool, hooks=_INSTALL)
            seconds, workspace = _up(b, warm=bool(pool))
            b.sh(proof, workspace["path"])
            b.json("workspace", "warm")
            return seconds

        warm, cold, theirs = medians(3, partial(ours, 1), partial(ours, 0), by_hand)
        yield faster("warm: ready for tests, against git, `uv sync` and `npm ci`", warm, theirs, 20)
        yield within("cold: ready for tests, against git, `uv sync` and `npm ci`", cold, theirs, 1.25)


def pool() -> Iterator[Cost]:
    for tree, label in (
        ("django", "3,700 files"),
        ("linux", "78,000 files"),
        (None, "uv and npm dependencies"),
    ):
        with bench(tree) as b:
            if tree is None:
                add_dependencies(b)
            refills = [_refill(b) for _ in range(3)]
            (spare,) = b.json("workspace", "warm")["spares"]
            size = int(b.run("du", "-sk", spare).split()[0]) * 1024
            yield Cost(label, size, *map(statistics.median, zip(*refills, strict=True)))


def _refill(b: Bench) -> tuple[float, float]:
    """From the end of a warm `up` until the pool is full again: the time, and that of the whole machine's cores."""

    _up(b, warm=True)
    started, before = time.perf_counter(), cpu_seconds()
    b.json("workspace", "warm")
    return time.perf_counter() - started, cpu_seconds() - before


def listing() -> Iterator[Row]:
    with bench("django") as b:
        paths = [Path(b.json("workspace", "up", "--new", "A task")["path"]) for _ in range(20)]
        b.json("workspace", "warm")
        time.sleep(1.1)
        for path in paths:
            b.run("git", "status", cwd=path)
        b.settle()

        def git() -> float:
            return sum(b.time("git", "status", "--porcelain", cwd=path) for path in paths)

        ours = partial(b.time, COMMISSION, "workspace", "list")
        yield faster("`workspace list` against `git status` in each of 20", *medians(15, ours, git), 10)

        def edit() -> float:
            place = next(_numbers) % 20
            expected = b.json("workspace", "list")[place]["changed"] + 1
            (paths[place] / "django" / "db" / f"new-{expected}.py").touch()
            started = time.perf_counter()
            while b.json("workspace", "list")[place]["changed"] != expected:
                pass
            return time.perf_counter() - started

        yield at_most("until `list` shows an edit, worst of 10", max(edit() for _ in range(10)), 1, "s")
        b.settle()
        memory = sum(process.memory_full_info().pss for process in b.daemon())
        yield at_most("daemon's memory (PSS), watching those 20", memory / 1e6, 150, "MB")
