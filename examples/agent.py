#!/usr/bin/env python3
"""A scripted agent that really edits and commits, and goes wrong in the ways that real ones do. It needs no API key.

It writes the part that its task names. `AGENT_SEED` varies which runs go wrong, and `AGENT_SECONDS` how long one takes.
"""

import json
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path


def run(*argv: str) -> str:
    return subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True).stdout


def commission(*args: str):
    return json.loads(run("commission", *args, "--json"))


def main() -> None:
    task = commission("show")
    part, needs = task["metadata"]["part"], task["metadata"]["needs"]
    runs = sum(event["payload"].get("outcome") == "started" for event in commission("log", task["id"]))
    chance = random.Random(f"{os.environ.get('AGENT_SEED', 0)} {part} {runs}")

    if lacking := [name for name in needs if not Path("parts", name).exists()]:
        commission("note", f"STARTED WITHOUT {lacking}")
        sys.exit(1)
    if "Earlier attempts failed" in Path(os.environ["COMMISSION_PROMPT"]).read_text():
        print("An earlier attempt failed, so I start again from main", flush=True)
        run("git", "reset", "--quiet", "--hard", "main")

    for step in ("Reading the code", f"Writing parts/{part}", "Running the checks"):
        print(step, flush=True)
        time.sleep(float(os.environ.get("AGENT_SECONDS", 3)) * chance.uniform(0.1, 0.6))
    Path("parts").mkdir(exist_ok=True)
    Path("parts", part).write_text("broken\n" if chance.random() < 0.1 else "works\n")
    if task["metadata"]["announce"]:
        # No task declares this file, so those that run side by side conflict in it.
        with open("NEWS", "a") as news:
            news.write(f"Added {part}\n")

    if chance.random() < 0.2:
        print("Segmentation fault", flush=True)
        os.kill(os.getpid(), signal.SIGKILL)
    if chance.random() < 0.1:
        commission("done")
    if chance.random() < 0.85:
        run("git", "add", "--all")
        run("git", "commit", "--quiet", "--message", task["title"])


if __name__ == "__main__":
    main()
