"""Sixteen processes on one store, some of them killed in mid-write."""

import json
import os
import random
import subprocess
import sys
import time
from collections import Counter

import pytest

import commission

SECONDS = float(os.environ.get("CONTENTION_SECONDS", "30"))

# Each line is written only after the write that it names has returned.
WORKER = """
import json, os, sys
import commission as c

told = os.open(sys.argv[1], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
def acknowledge(*words):
    os.write(told, json.dumps(words).encode() + b"\\n")

with c.connect(actor=f"worker{os.getpid()}") as s:
    for count in range(10**9):
        mark = f"{os.getpid()}.{count}"
        acknowledge("added", c.add(s, "A task").id, None)
        try:
            task = c.claim_next(s, 0)
        except c.Refusal as refusal:
            assert refusal.code == "nothing_ready"
            continue
        acknowledge("claimed", task.id, task.claim.id)
        c.edit(s, task.id, title=mark, if_version=task.version, comment=mark)
        acknowledge("edited", task.id, mark)
        shared = c.show(s, "shop-1")
        try:
            c.edit(s, "shop-1", estimate_minutes=shared.estimate_minutes + 1, if_version=shared.version)
            acknowledge("counted", "shop-1", shared.estimate_minutes + 1)
        except c.Refusal as refusal:
            assert refusal.code == "version_conflict"
        c.transition(s, task.id, c.Status.DONE)
        acknowledge("done", task.id, None)
"""


@pytest.mark.thorough
def test_sixteen_workers_never_share_a_task_or_lose_a_write(new_machine):
    shop = new_machine(daemon=False).repository()
    shop.json("hold", shop.add("A counter", "--estimate", 0), "-m", "Not work")
    told, errors = shop.out / "told", shop.out / "errors"
    chance, killed = random.Random(0), 0
    with errors.open("w") as stderr:

        def start():
            return subprocess.Popen(
                [sys.executable, "-c", WORKER, told], cwd=shop.root, env=shop.machine.env, stderr=stderr
            )

        workers = [start() for _ in range(16)]
        try:
            deadline, size = time.monotonic() + SECONDS, 0
            while time.monotonic() < deadline or killed < 3:
                time.sleep(0.5)
                assert all(worker.poll() is None for worker in workers), errors.read_text()
                # Only once there is new work to interrupt.
                if told.exists() and told.stat().st_size > size:
                    size, place = told.stat().st_size, chance.randrange(16)
                    workers[place].kill()
                    workers[place].wait()
                    workers[place], killed = start(), killed + 1
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()

    assert errors.read_text() == ""
    assert shop.sql("PRAGMA integrity_check") == [("ok",)]
    assert shop.sql("PRAGMA foreign_key_check") == []
    assert shop.sql("SELECT task FROM events WHERE type = 'claimed' GROUP BY task HAVING count(*) > 1") == []
    # A write is whole or absent.
    assert shop.sql("SELECT count(*) FROM claims") == shop.sql(
        "SELECT count(*) FROM tasks WHERE status <> 'open'"
    )
    assert shop.sql("SELECT count(*) FROM comments") == shop.sql(
        "SELECT count(*) FROM tasks WHERE title LIKE '%.%'"
    )

    acknowledged = [json.loads(line) for line in told.read_text().splitlines()]
    claims = dict(shop.sql("SELECT t.id, c.id FROM claims c JOIN tasks t ON t.key = c.task"))
    with commission.connect(shop.root, db=shop.machine.env["COMMISSION_DB"]) as session:
        tasks = {task.id: task for task in commission.list_tasks(session, finished=True)}
    checks = {
        "added": lambda task, _: task in tasks,
        "claimed": lambda task, claim: claims[task] == claim,
        "edited": lambda task, mark: tasks[task].title == mark,
        "counted": lambda task, count: tasks[task].estimate_minutes >= count,
        "done": lambda task, _: tasks[task].status == "done",
    }
    assert [line for line in acknowledged if not checks[line[0]](*line[1:])] == []
    assert max(Counter(map(tuple, acknowledged)).values()) == 1
    assert Counter(line[0] for line in acknowledged)["done"] > 50
