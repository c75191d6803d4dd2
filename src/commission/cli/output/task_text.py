"""Tasks, as people read them."""

from collections.abc import Sequence
from datetime import datetime

from commission.cli.output import terminal
from commission.cli.output.terminal import OUT, Cell
from commission.core.model.enums import Resolution
from commission.core.model.records import Claim, Task
from commission.text import durations
from commission.text.wording import listed

_COLOURS = {
    "ready": "green",
    "blocked": "red",
    "waiting": "yellow",
    "in_progress": "yellow",
    "review": "blue",
    "done": "dim",
    "cancelled": "dim",
}
_MOST_NAMED = 5


def status(value: str) -> tuple[str, str]:
    return value.replace("_", " "), _COLOURS.get(value, "")


def state(task: Task) -> tuple[str, str]:
    if task.delivery:
        return f"done, {task.delivery.stage}", "dim"
    return ("on hold", "yellow") if task.column == "waiting" and task.on_hold else status(task.column)


def holder(claim: Claim | None) -> str:
    if claim is None:
        return ""
    return f"{claim.actor}, {durations.left(claim.expires_at.timestamp() if claim.expires_at else None)}"


def aside(task: Task) -> str:
    """Return the remark that follows a task's title: who holds it, what it waits for, or whom it is for."""
    if task.claim:
        step = task.claim.work.get("next")
        return f"  ({holder(task.claim)}{f'; next: {step}' if step else ''})"
    if task.status.finished:
        return "" if task.resolution is Resolution.COMPLETED else f"  ({task.resolution})"
    if task.hold:
        return f"  ({task.hold.reason})"
    if task.blocked and task.after:
        return f"  (after {listed(task.after, _MOST_NAMED)})"
    return f"  (for {task.owner})" if task.owner_only else "  (for a person)" if task.human_only else ""


def task_line(task: Task) -> None:
    terminal.line(OUT, (task.id, "bold"), "  ", state(task), "  ", task.title, (aside(task), "dim"))


def task_table(tasks: Sequence[Task], empty: str | None) -> None:
    claimed = any(task.claim for task in tasks)
    rows: list[list[Cell]] = [
        [
            (task.id, "bold"),
            f"P{task.priority}",
            state(task),
            *([holder(task.claim)] if claimed else ()),
            task.title if task.claim else task.title + aside(task),
        ]
        for task in tasks
    ]
    terminal.table(["ID", "PRI", "STATUS", *(["HELD BY"] if claimed else ()), "TITLE"], rows, empty)


def local(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}"
