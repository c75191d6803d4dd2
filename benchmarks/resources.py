"""Masking a flood of output, and what the daemon and a keeper cost when nothing happens."""

import random
import string
import time
from collections.abc import Iterator

import psutil

from harness import COMMISSION, Row, at_most, bench, medians, source_tree, within

_GIGABYTE = 1 << 30


def masking() -> Iterator[Row]:
    chance = random.Random(1)
    letters = string.ascii_letters + string.digits
    for shortest in (20, 8):
        secrets = ["".join(chance.choices(letters, k=chance.randint(shortest, 48))) for _ in range(49)]
        secrets.append("".join(chance.choices(letters, k=shortest)))
        with bench() as b:
            # Real source code, with a secret in every megabyte.
            code = b"".join(path.read_bytes() for path in sorted(source_tree("django").rglob("*.py")))
            block = b"".join(code[n << 20 : (n + 1) << 20] + secrets[n].encode() for n in range(4))
            (b.folder / "block").write_bytes(block * 4)
            flood = f"for n in $(seq {_GIGABYTE // (4 * len(block)) + 1}); do cat {b.folder}/block; done"
            (b.root / ".env").write_text("".join(f"SECRET_{n}={value}\n" for n, value in enumerate(secrets)))
            b.configure(
                pool=0, hooks={"post_up": [f"{flood}; grep VmHWM /proc/$PPID/status > {b.folder}/peak"]}
            )

            def timed(script: str, b=b) -> float:
                (b.folder / "output").unlink(missing_ok=True)
                b.settle()
                return b.time("sh", "-ec", script.format(b.folder / "output"))

            ours, theirs = medians(
                3,
                lambda: timed(f"{COMMISSION} workspace up --new Flood 2> {{}}"),
                lambda flood=flood: timed(f"({flood}) | cat > {{}}"),
            )
            yield within(
                f"a hook prints 1 GB; 50 secrets of {shortest} to 48 characters; against `cat`",
                ours,
                theirs,
                3,
            )
            peak = int((b.folder / "peak").read_text().split()[1]) / 1e3
            yield at_most("the worker's peak memory (RSS) meanwhile", peak, 100, "MB")


def idle() -> Iterator[Row]:
    with bench("django") as b:
        (b.root / ".env").write_text("API_KEY=not-a-real-secret\n")
        b.run(COMMISSION, "workspace", "run", "--new", "A task", "--detach", "--", "sleep", "600")
        keeper = psutil.Process(b.json("workspace", "list")[0]["agent"]["pid"]).parent()
        b.json("workspace", "warm")
        b.settle()
        daemon = b.daemon()

        def busy() -> float:
            return sum(sum(process.cpu_times()[:2]) for process in daemon)

        before = busy()
        time.sleep(30)
        yield at_most("idle daemon with one agent: share of a core", (busy() - before) / 30 * 100, 0.5, "%")
        yield at_most(
            "its memory (PSS)", sum(each.memory_full_info().pss for each in daemon) / 1e6, 150, "MB"
        )
        yield at_most("a keeper's memory (PSS)", keeper.memory_full_info().pss / 1e6, 10, "MB")
