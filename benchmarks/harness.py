"""An installed copy of commission, real source trees, and whole commands timed side by side."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import time
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

PROJECT = Path(__file__).resolve().parent.parent
WORK = Path(os.environ.get("BENCHMARK_FOLDER") or PROJECT / "benchmarks" / ".work").resolve()
BIN = WORK / "venv" / "bin"
PYTHON, COMMISSION = str(BIN / "python"), str(BIN / "commission")

Trial = Callable[[], float]


@dataclass(frozen=True)
class Row:
    what: str
    ours: str
    theirs: str
    result: str
    target: str = ""
    met: bool = True

    HEAD = "| What | commission | Baseline | Result | Target |\n|---|--:|--:|--:|--:|"

    def __str__(self) -> str:
        target = self.target if self.met else f"**missed**: {self.target}"
        return f"| {self.what} | {self.ours} | {self.theirs} | {self.result} | {target} |"


@dataclass(frozen=True)
class Ranked:
    what: str
    # Each a time, and the floor's.
    small: tuple[float, float]
    large: tuple[float, float]

    HEAD = "| What | Small | Floors | Large | Floors |\n|---|--:|--:|--:|--:|"

    def __str__(self) -> str:
        cells = (f"{_ms(took)} | {took / floor:,.1f}" for took, floor in (self.small, self.large))
        return f"| `{self.what}` | {' | '.join(cells)} |"


@dataclass(frozen=True)
class Cost:
    what: str
    size: int
    seconds: float
    cpu_seconds: float

    HEAD = "| One spare of | Disk | Time to replace it | CPU time |\n|---|--:|--:|--:|"

    def __str__(self) -> str:
        return (
            f"| {self.what} | {self.size / 1e6:,.0f} MB | {self.seconds:.1f} s | {self.cpu_seconds:.1f} s |"
        )


def faster(what: str, ours: float, theirs: float, target: float | None = None) -> Row:
    result = f"{theirs / ours:.1f}x faster"
    if target is None:
        return Row(what, _ms(ours), _ms(theirs), result)
    return Row(what, _ms(ours), _ms(theirs), result, f"{target}x", theirs / ours >= target)


def within(what: str, ours: float, theirs: float, target: float | None = None) -> Row:
    result = f"{ours / theirs:.2f}x the time"
    if target is None:
        return Row(what, _ms(ours), _ms(theirs), result)
    return Row(what, _ms(ours), _ms(theirs), result, f"≤ {target}x", ours / theirs <= target)


def share(what: str, ours: float, theirs: float, parts: int | None = None) -> Row:
    """The target is one in so many parts of their time."""
    result = f"1/{theirs / ours:.1f}"
    if parts is None:
        return Row(what, _ms(ours), _ms(theirs), result)
    return Row(what, _ms(ours), _ms(theirs), result, f"≤ 1/{parts}", theirs / ours >= parts)


def at_most(what: str, value: float, target: float, unit: str) -> Row:
    return Row(what, f"{value:.3g} {unit}", "", "", f"≤ {target} {unit}", value <= target)


def medians(rounds: int, *trials: Trial) -> list[float]:
    """The trials take turns, so that a slow spell of the machine falls on all alike. Round one is dropped."""
    times = [[trial() for trial in trials] for _ in range(rounds + 1)][1:]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def cpu_seconds() -> float:
    """How long the whole machine's cores have been busy."""
    times = psutil.cpu_times()
    return times.user + times.nice + times.system


def install() -> None:
    """From a wheel, as users have it."""
    shutil.rmtree(BIN.parent, ignore_errors=True)
    WORK.mkdir(parents=True, exist_ok=True)
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--python", sys.executable, BIN.parent], check=True)
    options = ["--compile-bytecode", "--refresh-package", "commission", "-c", PROJECT / "constraints.txt"]
    subprocess.run([*uv, "pip", "install", "--python", PYTHON, *options, PROJECT, "fastapi"], check=True)


def source_tree(name: str) -> Path:
    """`django` or `linux`, as a repository with one packed commit. Fetched once."""
    root = WORK / name
    if not (root / ".git" / "packed-refs").exists():
        downloads = WORK / f"{name}-download"
        for folder in (root, downloads):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
        if name == "django":
            download = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "django==5.2.*"]
            subprocess.run(download, cwd=downloads, check=True)
            zipfile.ZipFile(next(downloads.glob("*.whl"))).extractall(root)
        else:
            unpack = f"tar xf usr/src/linux-source-6.1.tar.xz --strip-components=1 -C '{root}'"
            script = f"apt-get download linux-source-6.1 && dpkg-deb -x *.deb . && {unpack}"
            subprocess.run(script, shell=True, cwd=downloads, check=True)
        shutil.rmtree(downloads)
        Bench(root, WORK).sh("git init -qb main && git add -Af && git commit -qm Import && git gc -q")
    return root


class Bench:
    """A repository with a store of its own."""

    def __init__(self, root: Path, folder: Path) -> None:
        self.root = root
        self.folder = folder
        who = {
            f"GIT_{role}_{part}": "benchmark"
            for role in ("AUTHOR", "COMMITTER")
            for part in ("NAME", "EMAIL")
        }
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("COMMISSION_")}
        self.env = (
            inherited
            | who
            | {
                "PATH": os.pathsep.join([str(BIN), str(Path(sys.executable).parent), os.environ["PATH"]]),
                "COMMISSION_DB": str(folder / "data" / "commission.db"),
                "GIT_CONFIG_COUNT": "1",
                "GIT_CONFIG_KEY_0": "gc.auto",
                "GIT_CONFIG_VALUE_0": "0",
            }
        )

    def run(self, *argv: object, cwd: object = None, **variables: str) -> str:
        words = [str(word) for word in argv]
        done = subprocess.run(
            words,
            cwd=cwd or self.root,
            env=self.env | variables,
            capture_output=True,
            stdin=subprocess.DEVNULL,
        )
        if done.returncode:
            raise RuntimeError(
                f"{words} exited with {done.returncode}: {done.stderr.decode()}{done.stdout.decode()}"
            )
        return done.stdout.decode()

    def time(self, *argv: object, cwd: object = None, **variables: str) -> float:
        started = time.perf_counter()
        self.last = self.run(*argv, cwd=cwd, **variables)
        return time.perf_counter() - started

    def sh(self, script: str, cwd: object = None) -> str:
        return self.run("sh", "-ec", script, cwd=cwd)

    def json(self, *args: object) -> dict:
        return json.loads(self.run(COMMISSION, *args, "--json"))

    def configure(self, **workspace: object) -> None:
        path, text = self.root / ".commission.json", json.dumps({"workspace": workspace})
        # A write makes the daemon refresh the pool a second later, in the middle of the next trial.
        if not path.exists() or path.read_text() != text:
            path.write_text(text)
        self.json("trust", "--yes")

    def daemon(self) -> list[psutil.Process]:
        supervisor = psutil.Process(self.json("daemon", "status")["pid"])
        # The worker that answered is replaced in the meantime.
        time.sleep(1)
        return [supervisor, *supervisor.children(recursive=True)]

    def settle(self, folders: tuple[str, ...] = (".used", ".trash")) -> None:
        """Let background work and the disk come to rest, so that neither side pays for the other's."""
        while any(any(self.folder.glob(f"data/worktrees/*/{name}/*")) for name in folders):
            time.sleep(0.05)
        os.sync()
        for _ in range(50):
            if psutil.cpu_percent(0.1) < 15:
                break


@contextmanager
def bench(tree: str | None = None, name: str = "run") -> Iterator[Bench]:
    """A clone of a source tree, or an empty repository, with the daemon running."""
    folder = WORK / name
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "shop").mkdir(parents=True)
    made = Bench(folder / "shop", folder)
    if tree:
        made.run("git", "clone", "-q", source_tree(tree), ".")
        made.run("git", "remote", "remove", "origin")
    else:
        made.sh("git init -qb main && git commit -q --allow-empty -m Start")
    made.json("daemon", "start")
    try:
        yield made
    finally:
        made.json("daemon", "stop", "--force")
        made.settle((".trash",))
        shutil.rmtree(folder)


def _ms(seconds: float) -> str:
    return f"{seconds * 1000:,.{(seconds < 0.1) + (seconds < 0.002)}f} ms"
