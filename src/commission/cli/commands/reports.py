"""Views that are derived from the graph on each read."""

from typing import Annotated, Literal

import typer

from commission.cli.options.common import (
    JsonFlag,
    Limit,
    TaskArg,
    context,
    given,
    named,
    option,
    session,
    settings,
    show,
)
from commission.cli.output import report_text, task_text, terminal
from commission.core.history import log as history
from commission.core.query import search as searching
from commission.core.views import agent_context, board_markdown, boards, explanations, reports
from commission.core.views.batches import batches as find_batches
from commission.core.views.divergences import divergences as find_divergences

app = typer.Typer()

_PANEL = "Looking around"
_BOARD_PAGE, _LOG_PAGE = 10, 50

After = Annotated[int | None, typer.Option(min=0, metavar="CURSOR", help="Only what came after this cursor.")]
Since = Annotated[str, option(metavar="WHEN", help="How far back: 8h, 7d, 2030-01-31.")]


@app.command(rich_help_panel=_PANEL)
def board(
    labels: Annotated[list[str] | None, option("--label", "-l", metavar="L", help="With this label.")] = None,
    under: Annotated[str | None, option(metavar="ID", help="Below this task.")] = None,
    custom: Annotated[
        list[str] | None, option("--field", metavar="KEY=VALUE", help="With this value.")
    ] = None,
    limit: Limit = None,
    as_json: JsonFlag = False,
) -> None:
    """Show each unfinished task in its column, and the latest finished ones."""
    where = given(labels=labels, under=under, fields=settings(custom, "--field"))
    most = (0 if as_json else _BOARD_PAGE) if limit is None else limit
    show(boards.board(context(), limit=most, where=where), as_json, report_text.board)


@app.command(rich_help_panel=_PANEL)
def why(task: TaskArg = None, as_json: JsonFlag = False) -> None:
    """Explain why a task is ready or not, and what finishing it needs."""
    show(explanations.why(context(), named(task)), as_json, report_text.why)


@app.command(rich_help_panel=_PANEL)
def search(
    words: Annotated[list[str], typer.Argument(metavar="TEXT...", help='Words, "a phrase", or a start*.')],
    limit: Annotated[int, typer.Option(min=0, metavar="N", help="The most to print; 0 prints all.")] = 20,
    as_json: JsonFlag = False,
) -> None:
    """Find tasks by their text, labels and comments."""
    found = searching.search(context(), " ".join(words), limit=limit)
    show(found, as_json, lambda tasks: task_text.task_table(tasks, "No task matches."))


@app.command(rich_help_panel=_PANEL)
def standup(since: Since = "24h", as_json: JsonFlag = False) -> None:
    """Say what was finished, what is under way, what waits for a person and what is next."""
    show(boards.standup(context(), since), as_json, report_text.standup)


@app.command(rich_help_panel=_PANEL)
def batches(as_json: JsonFlag = False) -> None:
    """Group the ready tasks so that those in one group touch no common file."""
    show(find_batches(context()), as_json, report_text.batches)


@app.command(rich_help_panel=_PANEL)
def divergences(as_json: JsonFlag = False) -> None:
    """List lapsed claims, stale approvals, forced closes, changed guidance and the like."""
    show(find_divergences(context()), as_json, report_text.divergences)


@app.command(rich_help_panel=_PANEL)
def log(
    task: Annotated[str | None, typer.Argument(metavar="[ID]", help="Only this task's history.")] = None,
    after: After = None,
    limit: Limit = None,
    as_json: JsonFlag = False,
) -> None:
    """Print the log, oldest first. With no --after, a limit takes the latest."""
    most = (0 if as_json or after is not None else _LOG_PAGE) if limit is None else limit
    events = history.log(context(), task, after=after or 0, limit=most, latest=after is None)
    show(events, as_json, report_text.events)


@app.command(rich_help_panel=_PANEL)
def changes(after: After = None, limit: Limit = None, as_json: JsonFlag = False) -> None:
    """List the tasks that have changed since a cursor, and the cursor to go on from."""
    show(history.changes(context(), after=after or 0, limit=limit or 0), as_json, report_text.changes)


@app.command(rich_help_panel=_PANEL)
def epics(
    finished: Annotated[bool, option("--all", help="Finished ones too.")] = False, as_json: JsonFlag = False
) -> None:
    """List epics with their progress."""
    show(reports.epics(context(), finished=finished), as_json, report_text.epics)


@app.command(rich_help_panel=_PANEL)
def lint(
    task: Annotated[str | None, typer.Argument(metavar="[ID]", help="Only this task.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """List the tasks that lack a section which their type calls for."""
    show(reports.lint(context(), task), as_json, report_text.findings)


@app.command(rich_help_panel=_PANEL)
def stats(since: Since = "30d", as_json: JsonFlag = False) -> None:
    """Count what each actor and model holds, has claimed and has closed."""
    show(reports.stats(context(), since), as_json, report_text.stats)


@app.command(rich_help_panel=_PANEL)
def export(
    form: Annotated[
        Literal["markdown", "beads"], option("--format", help="beads can be imported again.")
    ] = "markdown",
    as_json: JsonFlag = False,
) -> None:
    """Print the board and the standup as Markdown, or every task as Beads' JSON lines."""
    from commission.core.transfer.beads import exporter

    if form == "markdown":
        _show_text(board_markdown.export(context()), as_json)
    elif as_json:
        _show_text("".join(exporter.export_beads(context())), as_json)
    else:
        all(terminal.write(terminal.OUT, line) for line in exporter.export_beads(context()))


@app.command(rich_help_panel="For agents")
def prime(as_json: JsonFlag = False) -> None:
    """Teach an agent how to use commission."""
    _show_text(agent_context.prime(context()), as_json)


@app.command(rich_help_panel="For agents")
def bundle(task: TaskArg = None, as_json: JsonFlag = False) -> None:
    """Print all that an agent needs in order to start a task."""
    from commission.orchestrator.inspect import bundles

    show(bundles.bundle(session(), named(task)), as_json, lambda made: terminal.text(made.text))


def _show_text(text: str, as_json: bool) -> None:
    show({"text": text}, as_json, lambda _: terminal.text(text))
