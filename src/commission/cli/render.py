"""Tasks, as people read them."""

from collections.abc import Sequence
from datetime import UTC, datetime

from commission import durations
from commission.cli import terminal
from commission.cli.terminal import OUT, Cell
from commission.core import Change, Claim, Status, Task

_COLOURS = {Status.IN_PROGRESS: "yellow", Status.REVIEW: "blue", Status.DONE: "dim", Status.CANCELLED: "dim"}


def status(value: Status) -> tuple[str, str]:
    return value.replace("_", " "), _COLOURS.get(value, "")


def standing(task: Task) -> tuple[str, str]:
    if task.ready:
        return "ready", "green"
    return ("blocked", "red") if task.blocked and task.status is Status.OPEN else status(task.status)


def holder(claim: Claim | None) -> str:
    if claim is None:
        return ""
    if claim.expires_at is None:
        return f"{claim.actor}, no expiry"
    left = max(1.0, (claim.expires_at - datetime.now(UTC)).total_seconds())
    return f"{claim.actor}, {durations.spell(left)} left"


def task_line(task: Task) -> None:
    word, colour = standing(task)
    held: Cell = (f"  ({holder(task.claim)})" if task.claim else "", "dim")
    terminal.line(OUT, (task.id, "bold"), "  ", (word, colour), "  ", task.title, held)


def change(outcome: Change) -> None:
    if not outcome.changed:
        terminal.say(f"Nothing changed: {outcome.task.id} is {standing(outcome.task)[0]} already.")
    task_line(outcome.task)


def task_table(tasks: Sequence[Task], empty: str) -> None:
    if not tasks:
        terminal.say(empty)
        return
    header = ["ID", "PRI", "STATUS", "HELD BY", "TITLE"]
    rows: list[list[Cell]] = [
        [(task.id, "bold"), f"P{task.priority}", standing(task), holder(task.claim), task.title]
        for task in tasks
    ]
    if not any(task.claim for task in tasks):
        del header[3]
        for row in rows:
            del row[3]
    terminal.table(header, rows)


def task_page(task: Task) -> None:
    word, colour = standing(task)
    facts: dict[str, Cell | None] = {
        "status": (word if word == status(task.status)[0] else f"{status(task.status)[0]}, {word}", colour),
        "priority": f"P{task.priority} {task.type}",
        "held by": holder(task.claim),
        "parent": task.parent,
        "after": ", ".join(task.after),
        "created": _local(task.created_at),
        "closed": f"{_local(task.closed_at)} by {task.closed_by}" if task.closed_at else None,
        "reason": task.close_reason,
        "replaced by": task.replaced_by,
    }
    lines: list[list[Cell]] = [[(task.id, "bold"), "  ", (task.title, "bold")]]
    lines += [[(f"  {name:<12}", "dim"), fact] for name, fact in facts.items() if fact]
    lines += [[text.expandtabs()] for text in ["", *task.description.splitlines()] if task.description]
    terminal.write(OUT, "".join(terminal.styled(OUT, cells) + "\n" for cells in lines))


def _local(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}"
