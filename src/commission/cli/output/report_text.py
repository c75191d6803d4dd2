"""The derived views, as people read them."""

import json
from collections.abc import Sequence

from commission.cli.output import task_text, terminal
from commission.cli.output.terminal import OUT, Cell
from commission.core.history import log
from commission.core.model.enums import Order
from commission.core.model.records import Task
from commission.core.views import boards, explanations, reports
from commission.core.views.divergences import Divergence
from commission.core.views.inbox import Item
from commission.text import durations

_ORDERS = {
    Order.PRIORITY: "by priority, then age",
    Order.AGE: "by age",
    Order.UNBLOCKS: "by priority, then how many tasks wait on it, then age",
}
_PAYLOAD = 300


def board(shown: boards.Board) -> None:
    if not shown.finished and not any(shown.counts.values()):
        terminal.say("No tasks. File one: commission add TITLE")
    groups = {name.replace("_", " "): (getattr(shown, name), shown.counts[name]) for name in boards.COLUMNS}
    _groups(groups | {"finished lately": (shown.finished, len(shown.finished))})


def standup(report: boards.Standup) -> None:
    terminal.line(
        OUT, ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in report.counts.items())
    )
    groups = {
        f"finished since {task_text.local(report.since)}": report.finished,
        "in progress": report.in_progress,
        "review": report.review,
        "up next": report.up_next,
    }
    _groups({name: (tasks, len(tasks)) for name, tasks in groups.items()}, gap=True)
    if report.inbox:
        terminal.lines(OUT, [[], [(f"WAITING FOR A PERSON ({len(report.inbox):,})", "bold")]])
        inbox(report.inbox)


def batches(grouped: Sequence[Sequence[Task]]) -> None:
    if not grouped:
        terminal.say("No task is ready.")
    _groups({f"batch {number}": (tasks, len(tasks)) for number, tasks in enumerate(grouped, 1)})


def why(report: explanations.Why) -> None:
    lines: list[list[Cell]] = [[(report.id, "bold"), "  ", report.title]]
    if report.ready:
        lines.append(
            [("ready", "green"), f": number {report.position:,} on the frontier, {_ORDERS[report.order]}"]
        )
    if report.reserved:
        lines.append([("reserved", "yellow"), f": {report.reserved}"])
    for heading, entries in (
        (("not ready", "red"), report.reasons),
        (("to finish", "yellow"), report.to_finish),
    ):
        for each in entries:
            lines.append([heading, f": {each.message}"])
            lines += [[f"  {item}"] for item in each.missing[:10] if item not in each.message]
            lines.append(["  ", (each.hint, "cyan")])
    terminal.lines(OUT, lines)


def divergences(found: Sequence[Divergence]) -> None:
    rows: list[list[Cell]] = [[(each.task, "bold"), (each.kind, "yellow"), each.message] for each in found]
    terminal.table(["TASK", "KIND", "WHAT"], rows, "No divergences.")


def events(logged: Sequence[log.Event]) -> None:
    rows: list[list[Cell]] = [
        [
            (str(each.cursor), "dim"),
            task_text.local(each.occurred_at),
            (each.task or "", "bold"),
            each.actor,
            each.type,
            " ".join(f"{name}={_short(value)}" for name, value in each.payload.items()),
        ]
        for each in logged
    ]
    terminal.table(["CURSOR", "WHEN", "TASK", "ACTOR", "EVENT", "DETAILS"], rows, "Nothing has happened.")


def changes(feed: log.Changes) -> None:
    task_text.task_table(feed.tasks, "No task has changed.")
    terminal.say(f"{'There are more. ' if feed.more else ''}To go on: --after {feed.cursor}")


def epics(listed: Sequence[reports.Epic]) -> None:
    rows: list[list[Cell]] = [
        [
            (each.id, "bold"),
            ("can be closed", "green") if each.closable else task_text.status(each.status),
            f"{each.finished}/{each.children}",
            each.title,
        ]
        for each in listed
    ]
    terminal.table(["ID", "STATUS", "FINISHED", "TITLE"], rows, "No epics.")


def findings(found: Sequence[reports.Finding]) -> None:
    rows: list[list[Cell]] = [
        [(each.id, "bold"), each.type, ", ".join(each.missing), each.title] for each in found
    ]
    terminal.table(["ID", "TYPE", "LACKS", "TITLE"], rows, "No task lacks a section.")


def stats(counted: reports.Stats) -> None:
    rows: list[list[Cell]] = [
        [
            (each.actor, "bold"),
            each.model or "",
            *map(str, (each.holding, each.claimed, each.done, each.forced, each.cancelled)),
            "" if each.median_seconds is None else durations.spell(each.median_seconds),
        ]
        for each in counted.actors
    ]
    header = ["ACTOR", "MODEL", "HOLDING", "CLAIMED", "DONE", "FORCED", "CANCELLED", "MEDIAN"]
    terminal.table(
        header, rows, f"Nobody has claimed or closed a task since {task_text.local(counted.since)}."
    )


def _groups(groups: dict[str, tuple[Sequence[Task], int]], *, gap: bool = False) -> None:
    lines: list[list[Cell]] = []
    width = max((len(task.id) for tasks, _ in groups.values() for task in tasks), default=0)
    for name, (tasks, count) in groups.items():
        if count:
            lines += [[]] if lines or gap else []
            lines.append([(f"{name.upper()} ({count:,})", "bold")])
            lines += [
                [f"  {t.id:<{width}}  P{t.priority}  ", t.title, (task_text.aside(t), "dim")] for t in tasks
            ]
            lines += [[(f"  and {count - len(tasks):,} more", "dim")]] if count > len(tasks) else []
    terminal.lines(OUT, lines)


def _short(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _PAYLOAD else f"{text[:_PAYLOAD]}…"


def inbox(waiting: Sequence[Item]) -> None:
    if not waiting:
        terminal.say("Nothing waits for a person.")
    lines: list[list[Cell]] = []
    for item in waiting:
        lines.append([(item.task, "bold"), "  ", (item.kind, "yellow"), "  ", item.title])
        lines += [["  ", text] for text in item.message.splitlines()]
        lines += [[f"    {number}. {choice}"] for number, choice in enumerate(item.choices, 1)]
        lines.append(["  ", (item.hint, "cyan")])
    terminal.lines(OUT, lines)
