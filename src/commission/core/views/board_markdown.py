"""`export`: the standup and the board as one Markdown page."""

import re
from collections.abc import Sequence

from commission.core.model.context import Context
from commission.core.model.git_facts import GitFacts, needs_git
from commission.core.model.records import Task, moment
from commission.core.views import boards
from commission.core.workflow import verdicts

_SPECIAL = re.compile(r"[\\`*_\[\]<>|&~#!$]")


@needs_git(verdicts.about_project)
def export(ctx: Context, git: GitFacts) -> str:
    """A page to read or to commit. Nothing reads it back."""
    with ctx.store.read():
        board, standup = boards.board(ctx), boards.standup.run(ctx, git)
    lines = [
        "DO NOT EDIT: `commission export` writes this page from the task graph, and nothing reads it back.",
        "",
        f"# Tasks at {moment(ctx.now()):%Y-%m-%d %H:%M} UTC",
    ]
    if standup.inbox:
        lines += ["", "## Waiting for a person", ""]
        lines += [
            f"- **{plain(item.task)}** {plain(item.title)}: {plain(item.message)}" for item in standup.inbox
        ]
    lines += _section("Finished in the last day", standup.finished)
    for column in boards.COLUMNS:
        lines += _section(column.replace("_", " ").capitalize(), getattr(board, column))
    return "\n".join(lines) + "\n"


def plain(text: str) -> str:
    """Put text on one line, and escape it so that Markdown reads none of it as markup."""
    return _SPECIAL.sub(r"\\\g<0>", " ".join(text.split()))


def _section(heading: str, tasks: Sequence[Task]) -> list[str]:
    return ["", f"## {heading} ({len(tasks):,})", "", *map(_entry, tasks)] if tasks else []


def _entry(task: Task) -> str:
    facts = [
        f"P{task.priority}",
        task.status if task.status.finished else None,
        task.claim and f"held by {task.claim.actor}",
        task.parent and f"part of {task.parent}",
        task.blocked and task.after and f"after {', '.join(task.after)}",
        task.hold and f"on hold: {task.hold.reason}",
    ]
    summary = "; ".join(fact for fact in facts if isinstance(fact, str))
    return f"- **{plain(task.id)}** {plain(task.title)} ({plain(summary)})"
