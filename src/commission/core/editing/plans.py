"""`apply`: a whole plan in one transaction. Its new tasks name each other by local references."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from graphlib import CycleError, TopologicalSorter
from typing import Any, NotRequired, TypeVar, cast

from pydantic import TypeAdapter

from commission.core.editing import create, edits
from commission.core.graph import cycles, links, search_index
from commission.core.model import validation
from commission.core.model.context import Context
from commission.core.model.git_facts import GitFacts, needs_git
from commission.core.model.inputs import Fields, NewTask, OtherEdit, Shape
from commission.core.model.records import Project
from commission.core.query import reads
from commission.refusal import Code, Refusal, command
from commission.text import json_input

MOST_TASKS = 100_000
MOST_BYTES = 128 << 20

_Entry = TypeVar("_Entry", bound=Fields)


class PlannedTask(NewTask):
    # A name that `parent`, `after` and `links` may use within the plan.
    ref: NotRequired[str]


class Plan(Shape, total=False):
    tasks: list[PlannedTask]
    edits: list[OtherEdit]


@dataclass(frozen=True)
class Filed:
    id: str
    ref: str | None
    title: str


@dataclass(frozen=True)
class Applied:
    created: list[Filed]
    edited: list[str]
    dry_run: bool


class _DryRunOver(Exception):
    """Raised to roll back a dry run's transaction."""


def read_plan(raw: bytes) -> Plan:
    """Parse and validate the JSON of a plan file. A bare array is read as a list of new tasks."""
    if len(raw) > MOST_BYTES:
        raise _invalid_plan(f"the plan is larger than {MOST_BYTES >> 20} MiB")
    try:
        content = json_input.load(raw)
        return _plan_adapter().validate_python({"tasks": content} if isinstance(content, list) else content)
    except ValueError as error:
        first, *more = json_input.problems(error)
        raise _invalid_plan(f"cannot use the plan as JSON: {first}", more) from None


@needs_git(lambda ctx, plan, **_: edits.about_edits(ctx, plan.get("edits", [])))
def apply(ctx: Context, git: GitFacts, plan: Plan, *, dry_run: bool = False) -> Applied:
    """File the plan's tasks, then make its edits: all of it, or nothing. A dry run checks just as much."""
    validation.known(plan, Plan)
    planned, changes = plan.get("tasks", []), plan.get("edits", [])
    validation.count("new tasks", planned, MOST_TASKS)
    validation.count("edits", changes, 1 + validation.OTHERS)
    with suppress(_DryRunOver), ctx.write():
        places = _references(ctx, planned, changes)
        filed = _create_tasks(ctx, planned, places)
        ids = {ref: filed[place].id for ref, place in places.items()}
        edited = edits.edit_all(ctx, git, [_resolved(change, ids) for change in changes])
        if dry_run:
            raise _DryRunOver
    return Applied(filed, edited, dry_run)


def _references(ctx: Context, planned: list[PlannedTask], changes: list[OtherEdit]) -> dict[str, int]:
    """Map each ref to the index of its task in the plan.

    Refuses a ref that is ambiguous, and a name that is neither a ref nor the id of an existing task.
    """
    places = {entry["ref"]: place for place, entry in enumerate(planned) if "ref" in entry}
    for ref, uses in Counter(entry["ref"] for entry in planned if "ref" in entry).items():
        validation.filled("a ref", ref, validation.NAME)
        if uses > 1 or reads.find_key(ctx, ref):
            raise _invalid_plan(f"the ref {ref!r} names more than one task")
    entries: list[Fields] = [*planned, *changes]
    named = [link["task"] for entry in entries for link in links.wanted(entry)]
    named += [parent for entry in entries if (parent := entry.get("parent")) is not None]
    for name in {*named, *(change["id"] for change in changes)} - places.keys():
        if not reads.find_key(ctx, name):
            message = f"the plan names {name[:200]!r}, which is neither one of its refs nor a task"
            raise Refusal(Code.NOT_FOUND, message, hint=command("list", "--all"))
    return places


def _create_tasks(ctx: Context, planned: list[PlannedTask], places: Mapping[str, int]) -> list[Filed]:
    """Insert the planned tasks, parents first, and then their links. `places` comes from `_references`."""
    names = [entry.get("ref") or f"tasks.{place}" for place, entry in enumerate(planned)]
    parents = {place: places.get(entry.get("parent") or "") for place, entry in enumerate(planned)}
    try:
        sorter = TopologicalSorter({place: () if at is None else (at,) for place, at in parents.items()})
        parents_first = list(sorter.static_order())
    except CycleError as error:
        raise cycles.refusal([names[place] for place in error.args[1][:-1]]) from None
    project_under = cache(lambda parent: create.project_for(ctx, parent))
    projects: dict[int, Project] = {}
    for place in parents_first:
        above = parents[place]
        projects[place] = project_under(planned[place].get("parent")) if above is None else projects[above]
    new_ids = [create.new_id(ctx, projects[place]) for place in range(len(planned))]
    ids = {ref: new_ids[place] for ref, place in places.items()}
    entries = [_resolved(entry, ids) for entry in planned]

    # Create the tasks a microsecond apart, so that sorting by age keeps the plan's order.
    start = ctx.now() - len(planned)
    keys = {}
    for place in parents_first:
        with _naming_entry(names[place]):
            validation.known(entries[place], PlannedTask)
            keys[create.insert(ctx, new_ids[place], projects[place], entries[place], at=start + place)] = (
                place
            )
    for place, entry in enumerate(entries):
        with _naming_entry(names[place]):
            links.add(ctx, new_ids[place], links.wanted(entry))
    if loop := cycles.find(ctx, keys):
        raise cycles.refusal([names[keys[key]] if key in keys else reads.id_of(ctx, key) for key in loop])
    search_index.update(ctx, keys)
    return [
        Filed(task, entry.get("ref"), entry["title"]) for task, entry in zip(new_ids, planned, strict=True)
    ]


def _resolved(entry: _Entry, ids: Mapping[str, str]) -> _Entry:
    """A copy of a plan's entry, with each ref replaced by the id of its new task."""
    resolved: dict[str, Any] = dict(entry)
    for name in resolved.keys() & {"id", "parent"}:
        resolved[name] = ids.get(resolved[name], resolved[name])
    if "after" in entry:
        resolved["after"] = [ids.get(name, name) for name in entry["after"]]
    if "links" in entry:
        resolved["links"] = [{**link, "task": ids.get(link["task"], link["task"])} for link in entry["links"]]
    if move := resolved.get("move"):
        successors = move.keys() & {"replaced_by", "duplicate_of"}
        resolved["move"] = move | {name: ids.get(move[name], move[name]) for name in successors}
    return cast(_Entry, resolved)


@contextmanager
def _naming_entry(name: str) -> Iterator[None]:
    """Prefix any refusal raised in the block with the name of the plan's entry that caused it."""
    try:
        yield
    except Refusal as refusal:
        hint = refusal.hint if refusal.code is Code.NOT_FOUND else command("apply", "--help")
        raise Refusal(
            refusal.code, f"{name}: {refusal.message}", missing=refusal.missing, hint=hint
        ) from None


@cache
def _plan_adapter() -> TypeAdapter[Plan]:
    return TypeAdapter(Plan)


def _invalid_plan(message: str, more: list[str] | None = None) -> Refusal:
    return Refusal(Code.INVALID, message, missing=more or (), hint=command("apply", "--help"))
