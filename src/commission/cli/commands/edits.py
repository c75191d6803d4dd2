"""Commands that change tasks."""

from typing import Annotated

import typer

from commission.cli.options import task_fields
from commission.cli.options.common import (
    Helper,
    IdOrText,
    IfVersion,
    JsonFlag,
    Key,
    TaskArg,
    Text,
    given,
    id_and_rest,
    id_and_text,
    named,
    option,
    pairs,
    settings,
    show,
    show_change,
    write,
)
from commission.cli.output import terminal
from commission.core.editing import edits
from commission.core.model.enums import UrlKind
from commission.core.model.inputs import NewEvidence
from commission.core.workflow import holds

app = typer.Typer()

_PANEL = "Changing tasks"
_REMOVE = "Removing (an empty value clears --parent, --gate, --owner, a field or metadata)"

Work = Annotated[
    list[str] | None,
    option(
        metavar="KEY=VALUE", help="The holder's session, worktree, branch, pr, commit or next. Repeatable."
    ),
]
Targets = list[str] | None


@app.command(rich_help_panel=_PANEL)
def edit(
    task: TaskArg = None,
    title: Annotated[str | None, option(metavar="TEXT", help="A new title.")] = None,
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
    criteria: task_fields.Criteria = None,
    gate: task_fields.Gate = None,
    needs_approval: task_fields.NeedsApproval = None,
    owner: task_fields.Owner = None,
    owner_only: task_fields.OwnerOnly = None,
    human_only: task_fields.HumanOnly = None,
    custom: task_fields.Custom = None,
    meta: task_fields.Meta = None,
    remove_label: Annotated[
        list[str] | None, option(metavar="L", help="A label. Repeatable.", panel=_REMOVE)
    ] = None,
    remove_touches: Annotated[
        list[str] | None, option(metavar="GLOB", help="A glob. Repeatable.", panel=_REMOVE)
    ] = None,
    remove_criterion: Annotated[
        list[int] | None, option(metavar="N", help="A criterion. Repeatable.", panel=_REMOVE)
    ] = None,
    remove_estimate: Annotated[
        bool, option("--remove-estimate", help="Its estimate.", panel=_REMOVE)
    ] = False,
    helper: Helper = None,
    work: Work = None,
    comment: Annotated[
        str | None, option("--message", "-m", metavar="TEXT", help="A comment with it.")
    ] = None,
    if_version: IfVersion = None,
    key: Key = None,
    as_json: JsonFlag = False,
) -> None:
    """Change a task. Labels, blockers, globs and criteria are added to those that it has."""
    changes = given(title=title, priority=priority, type=kind, labels=labels, estimate_minutes=estimate)
    changes |= given(description=description, acceptance=acceptance, notes=notes, design=design)
    changes |= given(parent=parent, after=after, touches=touches, **task_fields.data(custom, meta))
    changes |= given(criteria=criteria, gate=gate, needs_approval=needs_approval)
    changes |= given(owner=owner, owner_only=owner_only, human_only=human_only)
    changes |= given(
        remove_labels=remove_label, remove_touches=remove_touches, remove_criteria=remove_criterion
    )
    changes |= given(helper=helper, work=settings(work, "--work"), comment=comment, if_version=if_version)
    changes |= {"parent": None} if parent == "" else {}
    changes |= {"estimate_minutes": None} if remove_estimate else {}
    show_change(write(key, edits.edit, named(task), **changes), as_json)


@app.command(rich_help_panel=_PANEL)
def link(
    task: TaskArg = None,
    after: task_fields.After = None,
    related: Annotated[Targets, option(metavar="ID", help="A task that has to do with it.")] = None,
    discovered_from: Annotated[
        Targets, option(metavar="ID", help="The task during which it came up.")
    ] = None,
    duplicates: Annotated[Targets, option(metavar="ID", help="The same work, filed before.")] = None,
    supersedes: Annotated[Targets, option(metavar="ID", help="A task that it replaces.")] = None,
    url: Annotated[str | None, option("--url", metavar="URL", help="A page outside commission.")] = None,
    title: Annotated[str | None, option(metavar="TEXT", help="That page's title.")] = None,
    kind: Annotated[UrlKind | None, option(help="That page's kind.")] = None,
    if_version: IfVersion = None,
    key: Key = None,
    as_json: JsonFlag = False,
) -> None:
    """Link a task to another, or to a page. Only --after holds it back."""
    kinds = {
        "related": related,
        "discovered-from": discovered_from,
        "duplicates": duplicates,
        "supersedes": supersedes,
    }
    links = [{"type": name, "task": target} for name, targets in kinds.items() for target in targets or ()]
    changes = given(after=after, links=links, urls=url and [given(url=url, title=title, kind=kind)])
    if not changes:
        raise typer.BadParameter("say what to link it to, such as --after ID")
    show_change(
        write(key, edits.edit, named(task), if_version=if_version, **changes), as_json, "has that link"
    )


@app.command(rich_help_panel=_PANEL)
def unlink(
    task: TaskArg = None,
    others: Annotated[Targets, typer.Argument(metavar="[OTHER]...", help="Tasks that it links to.")] = None,
    after: Annotated[Targets, option(metavar="ID", help="The same, spelled as for `link`.")] = None,
    urls: Annotated[list[str] | None, option("--url", metavar="URL", help="A page that it links to.")] = None,
    if_version: IfVersion = None,
    key: Key = None,
    as_json: JsonFlag = False,
) -> None:
    """Remove links of a task, whatever their type."""
    changes = given(unlink=[*(others or ()), *(after or ())], remove_urls=urls)
    if not changes:
        raise typer.BadParameter("say which link to remove: another task, or --url URL")
    show_change(
        write(key, edits.edit, named(task), if_version=if_version, **changes), as_json, "has no such link"
    )


@app.command(rich_help_panel=_PANEL)
def hold(
    task: TaskArg = None,
    message: Annotated[str, option("--message", "-m", metavar="WHY", help="What it waits for.")] = "",
    until: Annotated[
        str | None, option(metavar="WHEN", help="When it ends by itself: 2d, 2030-01-31.")
    ] = None,
    only: Annotated[bool, option("--only", help="Not its descendants.")] = False,
    key: Key = None,
    as_json: JsonFlag = False,
) -> None:
    """Keep a task and its descendants off the frontier."""
    show_change(
        write(key, holds.hold, named(task), message, until=until, only=only), as_json, "has that hold"
    )


@app.command(rich_help_panel=_PANEL)
def resume(task: TaskArg = None, key: Key = None, as_json: JsonFlag = False) -> None:
    """End a task's hold."""
    show_change(write(key, holds.resume, named(task)), as_json, "is not on hold")


@app.command(rich_help_panel="Working on a task")
def note(
    first: IdOrText,
    second: Text = None,
    helper: Helper = None,
    work: Work = None,
    key: Key = None,
    as_json: JsonFlag = False,
) -> None:
    """Add a comment."""
    details = given(helper=helper, work=settings(work, "--work"))
    show_change(write(key, edits.note, *id_and_text(first, second), **details), as_json, did="Noted.")


@app.command(rich_help_panel="Working on a task")
def check(
    words: Annotated[list[str], typer.Argument(metavar="[ID] N...", help="Criteria are numbered from 0.")],
    undo: Annotated[bool, option("--undo", help="Take the tick back.")] = False,
    key: Key = None,
    as_json: JsonFlag = False,
) -> None:
    """Tick a criterion, once it is true."""
    task, numbers = id_and_rest(words, str.isdecimal)
    if not numbers or not all(number.isdecimal() and len(number) < 10 for number in numbers):
        raise typer.BadParameter("give the number of a criterion, from 0", param_hint="N")
    change = write(key, edits.check, task, list(map(int, numbers)), checked=not undo)
    ticks = [each.checked for each in change.task.criteria]
    show_change(change, as_json, did=f"{sum(ticks)} of {len(ticks)} criteria are checked.")


@app.command(rich_help_panel="Working on a task")
def evidence(
    words: Annotated[list[str], typer.Argument(metavar="[ID] KIND=REF...", help="Such as commit=3f2a9c1.")],
    key: Key = None,
    as_json: JsonFlag = False,
) -> None:
    """Attach evidence, for a gate."""
    task, rest = id_and_rest(words, lambda word: "=" in word)
    items = [NewEvidence(kind=kind, ref=ref) for kind, ref in pairs(rest or [""], "KIND=REF")]
    show_change(write(key, edits.attach, task, items), as_json, "has that evidence", "Attached.")


@app.command(rich_help_panel=_PANEL)
def apply(
    file: Annotated[typer.FileBinaryRead, typer.Argument(metavar="FILE", help="The plan, or - for stdin.")],
    dry_run: Annotated[bool, option("--dry-run", help="Check it all, and store nothing.")] = False,
    key: Key = None,
    as_json: JsonFlag = False,
) -> None:
    """File a whole plan in one transaction.

    It is JSON: {"tasks": [{"ref": "a", "title": "Design"}, {"title": "Build", "after": ["a"]}],
    "edits": [{"id": "shop-1", "if_version": 3, "priority": 0}]}
    """
    from commission.core.editing import plans

    def report(applied: plans.Applied) -> None:
        if applied.created:
            rows = [[each.id, each.ref or "", each.title] for each in applied.created]
            terminal.table(["ID", "REF", "TITLE"], rows)
        if applied.edited:
            terminal.line(terminal.OUT, f"Edited: {', '.join(applied.edited)}")
        if dry_run or not (applied.created or applied.edited):
            terminal.say("Nothing changed" + (": this was a dry run." if dry_run else "."))

    plan = plans.read_plan(file.read(plans.MOST_BYTES + 1))
    show(write(None if dry_run else key, plans.apply, plan, dry_run=dry_run), as_json, report)
