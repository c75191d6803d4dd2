"""One round through every command. Each round leaves the store much as it found it."""

import json
import time
from collections.abc import Callable
from pathlib import Path

import servers
from harness import COMMISSION, PYTHON, Bench

_ALL = """
from commission.cli import app
for name, command in app.whole().commands.items():
    for part, each in getattr(command, "commands", {"": command}).items():
        if not each.hidden and not command.hidden: print(name, part)
"""
# The first only refuses, and the second is what `daemon start` runs.
_UNTIMED = {"workspace cd", "daemon run"}
_READS = """list, ready, blocked, next, inbox, board, standup, batches, divergences, log, epics, lint, stats, export,
    prime, search login, changes --limit 50, gate list, field list, policy show, delivery list, token list,
    workspace list, workspace conflicts, workspace queue, workspace sync,
    fleet --dry-run -- true, daemon status, doctor, init,
    trust --yes, shell bash, uninstall --dry-run, --help, --version"""


def names(b: Bench) -> set[str]:
    return {line.strip() for line in b.run(PYTHON, "-c", _ALL).splitlines()} - _UNTIMED


def one_round(b: Bench, number: int, record: Callable[[str, float], None]) -> None:
    known = names(b)

    def call(line: str, *more: object, **variables: str) -> str:
        words = line.split()
        time.sleep(0.04)
        name = " ".join(words[:2]) if " ".join(words[:2]) in known else words[0]
        record(name, b.time(COMMISSION, *words, *more, **variables))
        return b.last

    for line in _READS.split(","):
        call(line)
    _tasks(b, call, number)
    _data(b, call, number)
    _workspaces(b, call, number)
    for name, start in (("serve", servers.serving(b)), ("mcp", servers.tools_of(b, COMMISSION, "mcp"))):
        started = time.perf_counter()
        with start:
            record(name, time.perf_counter() - started)
    for verb in ("stop", "start", "restart"):
        call(f"daemon {verb}")
    b.json("workspace", "warm")
    b.settle()
    b.json("workspace", "list")


def _tasks(b: Bench, call: Callable[..., str], number: int) -> None:
    other, commit = b.json("next")["id"], f"{number:07}"
    task = call("add Survey --criterion Works").split()[0]
    for line in (
        *(
            "edit {} -p 1",
            f"link {{}} --related {other}",
            f"unlink {{}} {other}",
            "hold {} -m Wait",
            "resume {}",
        ),
        *("ask {} Why", "answer {} Because", "show {}", "why {}", "bundle {}", "claim {}", "heartbeat {}"),
        *(
            "note {} Progress",
            "check {} 0",
            "evidence {} test=ok",
            "release {}",
            "review {}",
            "reject {} -m No",
        ),
        *(
            "approve {}",
            f"done {{}} --commit {commit}",
            f"delivery report merged --commit {commit}",
            "reopen {}",
        ),
        *("cancel {} -m Unneeded", "gate set ci test", "gate remove ci", "policy set --order priority"),
        *(f"field define size{number} text", f"field retire size{number}"),
    ):
        call(line.format(task))
    call("token revoke", json.loads(call("token create agent --json"))["id"])
    call("setup claude --project")
    b.json("setup", "claude", "--project", "--remove")


def _data(b: Bench, call: Callable[..., str], number: int) -> None:
    (b.folder / "plan").write_text(json.dumps([{"title": "Planned"}] * 10))
    (b.folder / "beads").write_text(
        json.dumps({"id": f"new-{number}", "title": "One more", "status": "closed"})
    )
    call("apply ../plan")
    call("import beads ../beads")
    call("backup ../backup")
    call("restore ../backup", COMMISSION_DB=str(b.folder / f"copy{number}" / "commission.db"))


def _workspaces(b: Bench, call: Callable[..., str], number: int) -> None:
    call("workspace warm")
    b.settle()
    path = Path(call("workspace up --new Survey").strip())
    task = json.loads(b.run(COMMISSION, "show", "--json", cwd=path))["id"]
    b.json("workspace", "warm")
    b.settle()
    (path / f"part{number}").write_text("Work\n")
    for line in (
        "path {}",
        "env {}",
        "exec {} -- true",
        "diff {}",
        "run {} --detach -- sleep 600",
        "logs {}",
    ):
        call(f"workspace {line}".format(task))
    for line in ("stop {}", "service start idle {}", "down {} --force", "restore {}", "purge {}"):
        call(f"workspace {line}".format(task))
        b.settle()
    b.sh("git add -A && git commit -qm Work", cwd=path)
    call("workspace submit", task)
    call("workspace land", task)
