"""Commands on the task graph."""

from collections.abc import Callable
from functools import partial
from typing import Annotated

import typer

from commission import core
from commission.cli import render, terminal
from commission.cli.options import JsonFlag, Lease, TaskArg, seconds, session, show, task_ids
from commission.core import Change, Status, Task, TaskType

app = typer.Typer()

Limit = Annotated[
    int | None,
    typer.Option(
        min=0, metavar="N", help="The most tasks to print; 0 prints all. Default: a page, or all as JSON."
    ),
]
Message = Annotated[str | None, typer.Option("--message", "-m", metavar="WHY", help="A reason, for the log.")]

_PANEL = "Tasks"
_READY_PAGE, _LIST_PAGE = 20, 100


@app.command(rich_help_panel=_PANEL)
def add(
    title: Annotated[str, typer.Argument(metavar="TITLE", help="What is to be done.")],
    priority: Annotated[
        int, typer.Option("--priority", "-p", metavar="0-4", help="0 is the most urgent.")
    ] = 2,
    task_type: Annotated[
        TaskType, typer.Option("--type", case_sensitive=False, help="Its kind.")
    ] = TaskType.TASK,
    parent: Annotated[
        str | None, typer.Option(metavar="ID", help="The task that it is a part of.", autocompletion=task_ids)
    ] = None,
    after: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ID", help="A task that must finish first. Repeatable.", autocompletion=task_ids
        ),
    ] = None,
    description: Annotated[
        str, typer.Option("--description", "-d", metavar="TEXT", help="The details.")
    ] = "",
    as_json: JsonFlag = False,
) -> None:
    """File a task."""
    task = core.add(
        session(),
        title,
        description=description,
        priority=priority,
        task_type=task_type,
        parent=parent,
        after=after or (),
    )
    show(task, as_json, render.task_line)


@app.command("list", rich_help_panel=_PANEL)
def list_tasks(
    finished: Annotated[bool, typer.Option("--all", help="Done and cancelled tasks too.")] = False,
    limit: Limit = None,
    as_json: JsonFlag = False,
) -> None:
    """List unfinished tasks."""
    fetch = partial(core.list_tasks, session(), finished=finished)
    _show_page(fetch, limit, _LIST_PAGE, as_json, "No tasks. File one: commission add TITLE")


@app.command(rich_help_panel=_PANEL)
def ready(limit: Limit = None, as_json: JsonFlag = False) -> None:
    """List the tasks that can be started now, best first."""
    _show_page(partial(core.ready, session()), limit, _READY_PAGE, as_json, "No task is ready.")


@app.command("show", rich_help_panel=_PANEL)
def show_task(task: TaskArg = None, as_json: JsonFlag = False) -> None:
    """Show one task."""
    show(core.show(session(), session().task_id(task)), as_json, render.task_page)


@app.command("next", rich_help_panel=_PANEL)
def next_task(
    claim: Annotated[bool, typer.Option("--claim", help="Claim it in the same step.")] = False,
    lease: Lease = None,
    as_json: JsonFlag = False,
) -> None:
    """Name the best ready task."""
    show(
        core.claim_next(session(), seconds(lease)) if claim else core.next_task(session()),
        as_json,
        render.task_line,
    )


@app.command(rich_help_panel=_PANEL)
def claim(task: TaskArg = None, lease: Lease = None, as_json: JsonFlag = False) -> None:
    """Take a task, by default for 8 hours."""
    show(core.claim(session(), session().task_id(task), seconds(lease)), as_json, render.task_line)


@app.command(rich_help_panel=_PANEL)
def heartbeat(task: TaskArg = None, lease: Lease = None, as_json: JsonFlag = False) -> None:
    """Renew your claim."""
    show(core.heartbeat(session(), session().task_id(task), seconds(lease)), as_json, render.task_line)


@app.command(rich_help_panel=_PANEL)
def release(task: TaskArg = None, as_json: JsonFlag = False) -> None:
    """Give a task back."""
    _show_change(core.release(session(), session().task_id(task)), as_json)


@app.command(rich_help_panel=_PANEL)
def review(task: TaskArg = None, message: Message = None, as_json: JsonFlag = False) -> None:
    """Mark a task as waiting for review."""
    _show_change(core.transition(session(), session().task_id(task), Status.REVIEW, reason=message), as_json)


@app.command(rich_help_panel=_PANEL)
def done(task: TaskArg = None, message: Message = None, as_json: JsonFlag = False) -> None:
    """Finish a task."""
    _show_change(core.transition(session(), session().task_id(task), Status.DONE, reason=message), as_json)


@app.command(rich_help_panel=_PANEL)
def cancel(
    task: TaskArg = None,
    message: Message = None,
    replaced_by: Annotated[
        str | None,
        typer.Option(metavar="ID", help="The task that its dependents now wait on.", autocompletion=task_ids),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Drop a task, with a reason or a replacement."""
    task = session().task_id(task)
    _show_change(
        core.transition(session(), task, Status.CANCELLED, reason=message, replaced_by=replaced_by), as_json
    )


@app.command(rich_help_panel=_PANEL)
def reopen(task: TaskArg = None, message: Message = None, as_json: JsonFlag = False) -> None:
    """Put a finished task, or one in review, back among the open ones."""
    _show_change(core.transition(session(), session().task_id(task), Status.OPEN, reason=message), as_json)


def _show_page(
    fetch: Callable[..., list[Task]], limit: int | None, page: int, as_json: bool, empty: str
) -> None:
    if as_json or limit is not None:
        show(fetch(limit=limit or 0), as_json, lambda tasks: render.task_table(tasks, empty))
        return
    tasks = fetch(limit=page + 1)
    render.task_table(tasks[:page], empty)
    if tasks[page:]:
        terminal.say(f"These are the first {page}. --limit 0 prints all.")


def _show_change(change: Change, as_json: bool) -> None:
    show(change.task, as_json, lambda _: render.change(change))
