"""Commands for questions and approvals, which pass between agents and people."""

from typing import Annotated

import typer

from commission.cli.options.common import (
    START,
    IdOrText,
    IfVersion,
    JsonFlag,
    Key,
    Message,
    TaskArg,
    Text,
    context,
    id_and_text,
    named,
    option,
    show,
    show_change,
    write,
)
from commission.cli.output import report_text
from commission.core.views.inbox import inbox as waiting_for_a_person
from commission.core.workflow import approvals, questions

app = typer.Typer()

_PANEL = "Asking a person"


@app.command(rich_help_panel=START)
def inbox(as_json: JsonFlag = False) -> None:
    """List what waits for a person."""
    show(waiting_for_a_person(context()), as_json, report_text.inbox)


@app.command(rich_help_panel=_PANEL)
def ask(
    first: IdOrText,
    second: Text = None,
    choices: Annotated[
        list[str] | None, option("--choice", metavar="TEXT", help="An answer. Repeatable.")
    ] = None,
    key: Key = None,
    as_json: JsonFlag = False,
) -> None:
    """Put a question to a person. The task is not ready until it is answered."""
    change = write(key, questions.ask, *id_and_text(first, second), choices=choices or [])
    show_change(change, as_json, "waits for that answer already", "The question is in the inbox.")


@app.command(rich_help_panel=_PANEL)
def answer(
    first: IdOrText,
    second: Text = None,
    number: Annotated[
        int | None, option("--question", metavar="N", help="Which, if there are several.")
    ] = None,
    other: Annotated[bool, option("--other", help="Answer with none of its choices.")] = False,
    key: Key = None,
    as_json: JsonFlag = False,
) -> None:
    """Answer a task's question. A choice may be given by its number."""
    show_change(
        write(key, questions.answer, *id_and_text(first, second), number=number, other=other),
        as_json,
        did="Answered.",
    )


@app.command(rich_help_panel=_PANEL)
def approve(
    task: TaskArg = None,
    message: Message = None,
    if_version: IfVersion = None,
    if_commit: Annotated[
        str | None, option(metavar="COMMIT", help="Refuse unless its branch is still at this commit.")
    ] = None,
    key: Key = None,
    as_json: JsonFlag = False,
) -> None:
    """Accept a task and the commits on its branch, as they are now."""
    # A receipt holds the names of the arguments, so one that is not given is not passed.
    seen = {} if if_commit is None else {"if_commit": if_commit}
    change = write(key, approvals.approve, named(task), reason=message, if_version=if_version, **seen)
    show_change(change, as_json, "is approved already", "Approved.")


@app.command(rich_help_panel=_PANEL)
def reject(
    task: TaskArg = None,
    message: Message = None,
    if_version: IfVersion = None,
    key: Key = None,
    as_json: JsonFlag = False,
) -> None:
    """Send a task back to the frontier, with the reason."""
    show_change(
        write(key, approvals.reject, named(task), message or "", if_version=if_version),
        as_json,
        did="Rejected.",
    )
