"""SIGKILL at random moments. CRASH_ROUNDS and CRASH_SEED make a longer or another run."""

import os
import random
import signal
import subprocess
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import apsw
import psutil
import pytest

from commission.host.locks import Lock
from support import DAEMON, KEEPER, eventually, kill

ROUNDS = int(os.environ.get("CRASH_ROUNDS", "32"))
SHARDS = 4
HOOKS = {
    "setup": ["sleep 0.02; touch setup.log"],
    "post_up": ['touch "$OUT/database-$COMMISSION_SLUG"; sleep 0.02'],
    "pre_down": ["sleep 0.02"],
    "post_down": ['sleep 0.02; rm -f "$OUT/database-$COMMISSION_SLUG"'],
}


def victims(shop, who, client):
    if who == "client":
        return [client.pid]
    if who == "keeper":
        return list(shop.machine.running(KEEPER))
    daemon = shop.machine.running(DAEMON)
    if who == "daemon":
        return [pid for pid, parent in daemon.items() if parent not in daemon]
    return [pid for pid, parent in daemon.items() if daemon.get(parent) in daemon]


def at_rest(shop):
    shop.run("workspace", "list")
    return all(each["phase"] in ("ready", "used", "spare") and "busy" not in each for each in shop.records())


def crash(shop, chance, task, durations):
    """One operation, cut off. Returns the work that must survive it."""
    action = chance.choice(["up", "down", "run", "refill", "recycle"])
    who = chance.choice(["client", "worker", "worker", "daemon"] + ["keeper"] * (action == "run"))
    work = {}
    if action in ("down", "recycle"):
        path = shop.up(task)["path"]
        # It may be a recycled one, and nothing of an earlier task is in it.
        assert sorted(os.listdir(path)) == [".env", ".git", ".gitignore", "app.py", "setup.log", "src"]
        assert shop.git("status", "--porcelain", cwd=path) == ""
        shop.commit({"committed.py": task}, cwd=path)
        work = {"committed.py": task, "app.py": f"edited {task}", "new.py": task, "notes.log": task}
        shop.write(work, cwd=path)
    words = {
        "up": ["up", task],
        "down": ["down", task, "--force"],
        "run": ["run", task, "--detach", "--", "sh", "-c", "sleep 600 & wait"],
        "refill": ["up", task],
        "recycle": ["down", task, "--force"],
    }[action]
    with shop.start("workspace", *words) as client:
        if action in ("refill", "recycle"):
            client.communicate()
        time.sleep(chance.uniform(0, durations))
        for pid in victims(shop, who, client):
            with suppress(ProcessLookupError):
                os.kill(pid, 9)
        client.communicate()
    return work


@pytest.mark.parametrize(
    "shard", [0, *(pytest.param(each, marks=pytest.mark.thorough) for each in range(1, SHARDS))]
)
def test_next_command_finishes_or_undoes_whatever_was_killed(served, shard):
    shop = served
    shop.commit({f"src/{n}/file.py": "" for n in range(100)})
    shop.write({".env": "API_KEY=one-two-three\n"})
    shop.configure(pool=1, hooks=HOOKS, services={"worker": {"run": "sleep 600", "autostart": True}})
    chance = random.Random(f"{os.environ.get('CRASH_SEED', '0')}/{shard}")
    shop.json("workspace", "warm")
    started = time.monotonic()
    shop.up()
    usual = time.monotonic() - started
    shop.json("workspace", "down", "shop-1")
    outcomes = Counter()

    for _ in range(ROUNDS // SHARDS):
        task = shop.add()
        work = crash(shop, chance, task, usual)
        eventually(lambda: at_rest(shop))
        standing = [each for each in shop.json("workspace", "list") if each["task"] == task]
        outcomes[bool(standing)] += 1
        if work and not standing:
            standing = [shop.json("workspace", "restore", task)]
        for workspace in standing:
            assert {name: Path(workspace["path"], name).read_text() for name in work} == work
            assert shop.git("branch", "--show-current", cwd=workspace["path"]) == workspace["branch"]
            shop.json("workspace", "down", task, "--force")
        if work:
            shop.git("branch", "-qD", f"task/{task}")
        assert shop.json("show", task)["ready"]
        assert shop.branches() == ["main"]
        assert list(shop.out.glob("database-*")) == []

    shop.configure(pool=0, hooks=HOOKS)
    eventually(lambda: shop.json("workspace", "warm") and not shop.records())
    shop.assert_nothing_left()
    assert not shop.machine.running(KEEPER)
    print(f"workspace stood after {outcomes[True]} crashes, and not after {outcomes[False]}")


def test_even_a_task_command_undoes_an_up_that_was_killed(shop):
    hooks = {
        "post_up": ['touch "$OUT/database"; kill -9 $PPID; sleep 600'],
        "post_down": ['rm "$OUT/database"'],
    }
    shop.configure(hooks=hooks)
    assert shop.run("workspace", "up", shop.add(), code=None).returncode in (1, -9)
    assert shop.ready_ids() == ["shop-1"]
    assert not (shop.out / "database").exists()
    shop.assert_nothing_left()


def test_down_that_was_killed_in_its_hook_leaves_the_workspace_and_not_the_hook(shop):
    shop.configure(hooks={"pre_down": ['echo $$ > "$OUT/pid"; kill -9 $PPID; sleep 600']})
    path = shop.up()["path"]
    shop.run("workspace", "down", "shop-1", code=None)
    assert [each["path"] for each in shop.json("workspace", "list")] == [path]
    assert not shop.machine.running("sleep 600")


def test_agent_whose_keeper_was_killed_is_still_settled(served):
    agent = psutil.Process(served.detach("sleep 600 & wait")["agent"]["pid"])
    (child,) = eventually(agent.children)
    kill(agent.ppid())
    assert served.ready_ids() == []
    kill(agent.pid)
    eventually(lambda: served.ready_ids() == ["shop-1"])
    assert child not in served.machine.processes()


@pytest.fixture
def stopped_mid_claim(new_machine):
    """Starts an `up`, and returns it once it has its claim, while the lock on the state file keeps it from going on."""
    shop = new_machine(daemon=False).repository()
    shop.add()
    with closing(apsw.Connection(shop.machine.env["COMMISSION_DB"])) as store, ExitStack() as stack:

        def start(*words):
            store.execute("BEGIN IMMEDIATE")
            up = stack.enter_context(shop.start("workspace", "up", *words))
            eventually(shop.records)
            state = stack.enter_context(Lock(str(shop.machine.data / "run" / "state.lock")))
            store.execute("ROLLBACK")
            eventually(lambda: shop.sql("SELECT 1 FROM claims WHERE NOT ended"))
            return shop, up, state

        yield start


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "interrupted"])
def test_claim_is_given_back_when_up_ends_before_it_has_recorded_its_task(stopped_mid_claim, number):
    shop, up, state = stopped_mid_claim("shop-1")
    up.send_signal(number)
    state.release()
    up.communicate()
    assert shop.ready_ids() == ["shop-1"]
    shop.assert_nothing_left()


def test_scratch_task_ends_when_its_up_is_killed_before_it_has_recorded_the_task(stopped_mid_claim, tmp_path):
    subprocess.run(["git", "-C", tmp_path / "m0" / "shop", "branch", "idea"], check=True)
    shop, up, state = stopped_mid_claim("--branch", "idea")
    kill(up.pid)
    state.release()
    assert shop.json("show", "shop-2")["status"] == "cancelled"
    assert shop.records() == []
