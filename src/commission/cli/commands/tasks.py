"""Filing tasks and finding them."""

from typing import Annotated

import typer

from commission.cli.options import task_fields
from commission.cli.options.common import (
    START,
    Helper,
    JsonFlag,
    Key,
    Lease,
    Limit,
    TaskArg,
    context,
    given,
    named,
    option,
    seconds,
    settings,
    show,
    write,
)
from commission.cli.output import task_text, terminal
from commission.core.editing import create
from commission.core.model.enums import Status, TaskType
from commission.core.model.inputs import Where
from commission.core.query import lists
from commission.core.workflow import claims

app = typer.Typer()

_PANEL = "Tasks"
_READY_PAGE, _LIST_PAGE = 20, 100

Cursor = Annotated[
    str | None, option(metavar="C", help="Go on from here; 0 is the start. JSON then has `tasks` and `next`.")
]
Labels = Annotated[
    list[str] | None, option("--label", "-l", metavar="L", help="With this label. Repeatable.")
]
Under = Annotated[str | None, option(metavar="ID", help="Below this task, at any depth.")]
Mine = Annotated[bool, option("--mine", help="Only what you may take.")]


@app.command(rich_help_panel=START)
def add(
    title: Annotated[str, typer.Argument(metavar="TITLE", help="What is to be done.")],
    priority: task_fields.Priority = None,
    kind: task_fields.Type = None,
    labels: task_fields.Labels = None,
    estimate: task_fields.Estimate = None,
    description: task_fields.Description = None,
    acceptance: task_fields.Acceptance = None,
    notes: task_fields.Notes = None,
    design: task_fields.Design = None,
    parent: task_fields.Parent = None,
    after: task_fields.After = None,
    touches: task_fields.Touches = None,
    discovered_from: Annotated[
        str | None, option(metavar="ID", help="The task during which it came up.", panel="Graph")
    ] = None,
    criteria: task_fields.Criteria = None,
    gate: task_fields.Gate = None,
    needs_approval: task_fields.NeedsApproval = None,
    owner: task_fields.Owner = None,
    owner_only: task_fields.OwnerOnly = None,
    human_only: task_fields.HumanOnly = None,
    custom: task_fields.Custom = None,
    meta: task_fields.Meta = None,
    key: Key = None,
    as_json: JsonFlag = False,
) -> None:
    """File a task."""
    described = given(priority=priority, type=kind, labels=labels, estimate_minutes=estimate)
    described |= given(description=description, acceptance=acceptance, notes=notes, design=design)
    described |= given(parent=parent, after=after, touches=touches, **task_fields.data(custom, meta))
    described |= given(links=discovered_from and [{"type": "discovered-from", "task": discovered_from}])
    described |= given(criteria=criteria, gate=gate, needs_approval=needs_approval)
    described |= given(owner=owner, owner_only=owner_only, human_only=human_only)
    show(write(key, create.add, title, **described), as_json, task_text.task_line)


@app.command("list", rich_help_panel=_PANEL)
def list_tasks(
    finished: Annotated[bool, option("--all", help="Done and cancelled tasks too.")] = False,
    status: Annotated[list[Status] | None, option(help="In this status. Repeatable.")] = None,
    kind: Annotated[list[TaskType] | None, option("--type", help="Of this type. Repeatable.")] = None,
    priority: Annotated[list[int] | None, option(metavar="0-4", help="Of this priority. Repeatable.")] = None,
    labels: Labels = None,
    parent: Annotated[str | None, option(metavar="ID", help="The children of this task.")] = None,
    under: Under = None,
    after: Annotated[str | None, option(metavar="ID", help="Those that wait on this task.")] = None,
    owner: Annotated[str | None, option(metavar="NAME", help="Owned by this actor.")] = None,
    holder: Annotated[str | None, option(metavar="NAME", help="Claimed by this actor.")] = None,
    custom: Annotated[
        list[str] | None, option("--field", metavar="KEY=VALUE", help="With this custom value. Repeatable.")
    ] = None,
    url: Annotated[str | None, option("--url", metavar="URL", help="Linked to this page.")] = None,
    closed_since: Annotated[str | None, option(metavar="WHEN", help="Closed since: 7d, 2030-01-31.")] = None,
    limit: Limit = None,
    cursor: Cursor = None,
    as_json: JsonFlag = False,
) -> None:
    """List unfinished tasks."""
    where = given(finished=finished, status=status, type=kind, priority=priority, labels=labels, url=url)
    where |= given(parent=parent, under=under, after=after, owner=owner, holder=holder)
    where |= given(fields=settings(custom, "--field"), closed_since=closed_since)
    empty = "No task matches." if len(where) > 1 else "No tasks. File one: commission add TITLE"
    show_page(where, limit, cursor, as_json, empty)


@app.command(rich_help_panel=_PANEL)
def ready(
    mine: Mine = False,
    labels: Labels = None,
    under: Under = None,
    limit: Limit = None,
    cursor: Cursor = None,
    as_json: JsonFlag = False,
) -> None:
    """List the tasks that can be started now, best first."""
    where = given(ready=True, mine=mine, labels=labels, under=under)
    show_page(where, limit, cursor, as_json, "No task is ready.", _READY_PAGE)


@app.command(rich_help_panel=_PANEL)
def blocked(limit: Limit = None, cursor: Cursor = None, as_json: JsonFlag = False) -> None:
    """List the tasks that wait on an unfinished one."""
    show_page({"blocked": True}, limit, cursor, as_json, "No task is blocked.")


@app.command("show", rich_help_panel=_PANEL)
def show_task(task: TaskArg = None, as_json: JsonFlag = False) -> None:
    """Show one task, with its comments."""
    from commission.cli.output import task_page
    from commission.core.views import details

    show(details.detail(context(), named(task)), as_json, task_page.task)


@app.command("next", rich_help_panel=_PANEL)
def next_task(
    claim: Annotated[bool, option("--claim", help="Claim it in the same step.")] = False,
    lease: Lease = None,
    labels: Labels = None,
    under: Under = None,
    helper: Helper = None,
    key: Key = None,
    as_json: JsonFlag = False,
) -> None:
    """Name the best ready task that you may take."""
    where = given(labels=labels, under=under)
    if claim:
        task = write(key, claims.claim_next, seconds(lease), helper=helper, **where)
    else:
        task = lists.next_task(context(), **where)
    show(task, as_json, task_text.task_line)


def show_page(
    where: Where, limit: int | None, cursor: str | None, as_json: bool, empty: str, usual: int = _LIST_PAGE
) -> None:
    """Print one page of the matching tasks. With `--json` and no cursor, print them as a plain array instead."""
    if as_json and cursor is None:
        terminal.as_json_array(lists.each_task(context(), limit=limit or 0, **where))
        return
    page = lists.page(context(), limit=usual if limit is None else limit, cursor=cursor, **where)
    show(page, as_json, lambda _: task_text.task_table(page.tasks, empty))
    if page.next and not as_json:
        terminal.say(f"There are more: --cursor {page.next} goes on, and --limit 0 prints all.")
