"""Claims from 8 processes, against the least that a claim could be: one synced upsert."""

import subprocess
import time
from collections.abc import Iterator
from functools import partial

import graphs
from harness import PYTHON, Bench, Row, bench, medians, within

_PROCESSES, _EACH, _ROUNDS = 8, 1_000, 5
_FRAME = """
import sys, time
{setup}
first = int(sys.argv[1])
print(flush=True); input()
for n in range(first, first + {each}):
    {claim}
print(time.time())
"""
_OURS = {
    "setup": """import commission
opened = commission.connect()
s = opened.__enter__()
commission.list_tasks(s, mine=True, limit=1)""",
    "claim": "commission.claim(s, f'shop-{n}')",
}
_BARE = {
    "setup": """import apsw
db = apsw.Connection("../bare.db")
db.set_busy_timeout(60_000)
db.pragma("synchronous", "full")""",
    "claim": """db.execute('''BEGIN IMMEDIATE; INSERT INTO claims VALUES (:n, 'agent', :now, :now + 9000)
        ON CONFLICT DO UPDATE SET claimed_at = :now, expires_at = :now + 9000 WHERE expires_at < :now; COMMIT''',
        {"n": n, "now": time.time()})""",
}
_TABLE = """import apsw
db = apsw.Connection("../bare.db")
db.pragma("journal_mode", "wal")
db.execute("CREATE TABLE claims (task INTEGER PRIMARY KEY, actor, claimed_at, expires_at)")"""


def _race(b: Bench, parts: dict[str, str], firsts: Iterator[int]) -> float:
    """Seconds for 1,000 claims."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": b.root, "env": b.env, "text": True}
    program = _FRAME.format(each=_EACH, **parts)
    racers = [
        subprocess.Popen([PYTHON, "-c", program, str(next(firsts))], **pipes) for _ in range(_PROCESSES)
    ]
    for racer in racers:
        racer.stdout.readline()
    started = time.time()
    for racer in racers:
        print(file=racer.stdin, flush=True)
    return (max(float(racer.communicate()[0]) for racer in racers) - started) / _PROCESSES * 1000 / _EACH


def claims() -> Iterator[Row]:
    total = _PROCESSES * _EACH * (_ROUNDS + 1)
    with bench() as b:
        graphs.fill(
            b,
            [
                {"title": task["title"], "description": task["description"]}
                for task in graphs.plan("wide", total)
            ],
        )
        b.run(PYTHON, "-c", _TABLE)
        b.settle()
        races = (partial(_race, b, parts, iter(range(1, total, _EACH))) for parts in (_OURS, _BARE))
        yield within("1,000 claims from 8 processes, against a bare upsert loop", *medians(_ROUNDS, *races))
