"""Tasks with work on their branches, and the routes by which that work can leave."""

import json
import subprocess
from contextlib import contextmanager

from support import PATIENCE, eventually

AGENT = {"COMMISSION_ACTOR": "worker"}
COMMIT = 'echo "$COMMISSION_TASK" > "$COMMISSION_TASK"; git add -A; git commit -qm "$COMMISSION_TASK"'
# Counts the task's runs in $n, and keeps each prompt.
COUNT = (
    'echo >> "$OUT/$COMMISSION_TASK.runs"; n=$(wc -l < "$OUT/$COMMISSION_TASK.runs");'
    ' cp "$COMMISSION_PROMPT" "$OUT/$COMMISSION_TASK.$n"'
)
# A hook that says that it has started, and then waits until the test lets it go on.
PAUSE = 'touch "$OUT/paused"; until [ -f "$OUT/go" ]; do sleep 0.05; done'


def work(shop, files, *options, env=None):
    """File a task, bring it up and commit these files. Returns the workspace's path."""
    workspace = shop.up(shop.add("Add a feature", *options), env=env)
    shop.commit(files, cwd=workspace["path"])
    return workspace["path"]


def land(shop, task="shop-1", *args, **options):
    return shop.json("workspace", "land", task, *args, **options)


def main(shop):
    return shop.git("rev-parse", "main")


def on_main(shop):
    return set(shop.git("ls-tree", "-r", "--name-only", "main").splitlines())


def hook(shop, name, script):
    shop.write({f".git/hooks/{name}": f"#!/bin/sh\n{script}\n"})
    (shop.root / ".git/hooks" / name).chmod(0o755)


def add_remote(shop):
    remote = shop.clone("remote.git", "--bare")
    shop.sh(f"git remote add origin {remote.root}; git fetch -q; git branch -qu origin/main")
    return remote


def fleet(shop, script, *options, **how):
    return shop.json("fleet", *options, "--", "sh", "-ec", script, **how)


def runs(shop, task="shop-1"):
    return len((shop.out / f"{task}.runs").read_text())


def queue(shop):
    return [(each["task"], each["state"]) for each in shop.json("workspace", "queue")]


def logged(shop, kind, *task):
    return [event for event in shop.json("log", *task) if event["type"] == kind]


@contextmanager
def paused(shop, *args, **options):
    """Run a command until a `PAUSE` is reached, and let it go on after the block. `.result` is then its JSON."""
    split = args.index("--") if "--" in args else len(args)
    with shop.start(*args[:split], "--json", *args[split:], stderr=subprocess.DEVNULL, **options) as process:
        try:
            eventually((shop.out / "paused").exists)
            yield process
        finally:
            (shop.out / "go").touch()
        process.result = json.loads(process.communicate(timeout=PATIENCE)[0] or "null")
