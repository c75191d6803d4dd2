"""The commands of `commission workspace` that ship work."""

from typing import Annotated

import typer

from commission.cli.options.common import (
    START,
    JsonFlag,
    TaskArg,
    option,
    session,
    show,
    task_ids,
)
from commission.cli.output import terminal, workspace_text
from commission.orchestrator.inspect import queue_view, task_diff, workspace_views
from commission.orchestrator.lifecycle import cleanup
from commission.orchestrator.shipping import land as landing, submit as submitting, sync as syncing
from commission.workspace.output.reporter import Reporter

app = typer.Typer()
_SHIPPING = "Shipping"
AllowSecrets = Annotated[
    str | None,
    typer.Option(metavar="WHY", help="Let a known secret leave. Only a person can, and it is logged."),
]


@app.command(rich_help_panel=START)
def land(
    tasks: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[ID]...",
            help="The tasks. Inside a workspace it may be left out.",
            autocompletion=task_ids,
        ),
    ] = None,
    into: Annotated[str | None, typer.Option(metavar="BRANCH", help="Land here, not on its base.")] = None,
    no_wait: Annotated[bool, typer.Option("--no-wait", help="Only put it into the merge queue.")] = False,
    allow_secrets: AllowSecrets = None,
    as_json: JsonFlag = False,
) -> None:
    """Verify tasks' work on top of its base, merge it locally, finish the tasks and take them down."""
    results = landing.land(session(), tasks or [], into=into, wait=not no_wait, allow_secrets=allow_secrets)
    show(results if len(tasks or ()) > 1 else results[0], as_json, lambda _: workspace_text.landed(results))
    if any(each.error for each in results):
        raise typer.Exit(2)


@app.command(rich_help_panel=_SHIPPING)
def queue(
    remove: Annotated[str | None, option(metavar="ID", help="First take this task out of the queue.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """List the tasks that wait to land, oldest first."""
    if remove is not None and not session().tasks.dequeue(remove):
        terminal.say(f"Nothing changed: {remove} is not in the queue.")
    show(queue_view.listing(session()), as_json, workspace_text.queue)


@app.command(hidden=True)
def drive() -> None:
    """The daemon's own turn at the merge queue."""
    session().reporter = Reporter()
    session().act_as(cleanup.SELF)
    landing.drive_all(session())


@app.command(rich_help_panel=_SHIPPING)
def submit(task: TaskArg = None, allow_secrets: AllowSecrets = None, as_json: JsonFlag = False) -> None:
    """Verify a task's work, open or update its pull request, and put the task in review."""
    show(submitting.submit(session(), task, allow_secrets=allow_secrets), as_json, workspace_text.submitted)


@app.command(rich_help_panel=_SHIPPING)
def sync(as_json: JsonFlag = False) -> None:
    """Fetch, and finish the tasks whose branches have been merged."""
    show(syncing.sync(session()), as_json, workspace_text.synced)


@app.command(rich_help_panel=_SHIPPING)
def diff(
    task: TaskArg = None,
    stat: Annotated[bool, typer.Option("--stat", help="Only the files, with their counts of lines.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Show what a task has committed, and after that its uncommitted work."""
    show(
        task_diff.diff(session(), task),
        as_json,
        workspace_text.changed_files if stat else workspace_text.patch,
    )


@app.command(rich_help_panel=_SHIPPING)
def conflicts(as_json: JsonFlag = False) -> None:
    """Name the workspaces that will conflict with each other or with their base."""
    show(workspace_views.conflicts(session()), as_json, workspace_text.conflicts)
