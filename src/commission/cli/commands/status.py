"""Commands that claim tasks and change their status."""

from typing import Annotated

import typer

from commission.cli.options.common import (
    Helper,
    IfVersion,
    JsonFlag,
    Key,
    Lease,
    Message,
    TaskArg,
    context,
    given,
    named,
    option,
    seconds,
    show,
    show_change,
    write,
)
from commission.cli.output import task_text
from commission.core.model.enums import Status
from commission.core.workflow import claims, transitions

app = typer.Typer()

_PANEL = "Working on a task"


@app.command(rich_help_panel=_PANEL)
def claim(
    task: TaskArg = None,
    lease: Lease = None,
    helper: Helper = None,
    key: Key = None,
    as_json: JsonFlag = False,
) -> None:
    """Take a task, by default for 8 hours."""
    show(write(key, claims.claim, named(task), seconds(lease), helper=helper), as_json, task_text.task_line)


@app.command(rich_help_panel=_PANEL)
def heartbeat(task: TaskArg = None, lease: Lease = None, as_json: JsonFlag = False) -> None:
    """Renew your claim."""
    show(claims.heartbeat(context(), named(task), seconds(lease)), as_json, task_text.task_line)


@app.command(rich_help_panel=_PANEL)
def release(task: TaskArg = None, key: Key = None, as_json: JsonFlag = False) -> None:
    """Give a task back."""
    show_change(write(key, claims.release, named(task)), as_json, "is not claimed")


@app.command(rich_help_panel=_PANEL)
def review(
    task: TaskArg = None,
    message: Message = None,
    if_version: IfVersion = None,
    key: Key = None,
    as_json: JsonFlag = False,
) -> None:
    """Put a task before a person."""
    _move(task, Status.REVIEW, key, as_json, reason=message, if_version=if_version)


@app.command(rich_help_panel=_PANEL)
def done(
    task: TaskArg = None,
    message: Message = None,
    force: Annotated[bool, option("--force", help="Override criteria and evidence. Needs -m WHY.")] = False,
    commit: Annotated[str | None, option(metavar="SHA", help="The commit that holds the work.")] = None,
    pr: Annotated[str | None, option(metavar="URL|N", help="The pull request that holds it.")] = None,
    link: Annotated[
        str | None, option(metavar="URL", help="A page that shows work which neither holds.")
    ] = None,
    if_version: IfVersion = None,
    key: Key = None,
    as_json: JsonFlag = False,
) -> None:
    """Finish a task, once its children, criteria, approval and evidence allow."""
    closing = given(reason=message, force=force, commit=commit, pull_request=pr, link=link)
    _move(task, Status.DONE, key, as_json, if_version=if_version, **closing)


@app.command(rich_help_panel=_PANEL)
def cancel(
    task: TaskArg = None,
    message: Message = None,
    replaced_by: Annotated[
        str | None, option(metavar="ID", help="The task that its dependents now wait on.")
    ] = None,
    duplicate_of: Annotated[str | None, option(metavar="ID", help="The same, for work filed twice.")] = None,
    if_version: IfVersion = None,
    key: Key = None,
    as_json: JsonFlag = False,
) -> None:
    """Drop a task, with a reason or a replacement."""
    closing = given(reason=message, replaced_by=replaced_by, duplicate_of=duplicate_of)
    _move(task, Status.CANCELLED, key, as_json, if_version=if_version, **closing)


@app.command(rich_help_panel=_PANEL)
def reopen(
    task: TaskArg = None,
    message: Message = None,
    if_version: IfVersion = None,
    key: Key = None,
    as_json: JsonFlag = False,
) -> None:
    """Put a finished task, or one in review, back among the open ones."""
    _move(task, Status.OPEN, key, as_json, reason=message, if_version=if_version)


def _move(task: str | None, to: Status, key: str | None, as_json: bool, **closing: object) -> None:
    change = write(key, transitions.transition, named(task), to, **given(**closing))
    show_change(change, as_json, f"is {'in ' if to is Status.REVIEW else ''}{to} already")
