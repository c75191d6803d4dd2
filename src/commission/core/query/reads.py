"""Tasks as they are now, each with what is derived from the graph."""

import json
from collections.abc import Callable, Iterable
from datetime import datetime
from functools import lru_cache
from typing import Any

from commission.core.model import validation
from commission.core.model.context import Context
from commission.core.model.enums import LinkType, Resolution, Stage, Status, TaskType
from commission.core.model.records import Claim, Criterion, Delivery, Hold, Link, Task, maybe_moment, moment
from commission.core.query import permissions, readiness
from commission.core.query.readiness import BLOCKED, LIVE_CLAIM, LIVE_HOLD, ON_HOLD, READY
from commission.db import Store, Value
from commission.refusal import Code, Refusal, command

_LINKS = "FROM links JOIN tasks other ON other.key = target WHERE task = t.key AND links.type"
# The SQL for each derived field of `Task`. Any other field is read from the column of the same name.
_DERIVED = {
    "ready": READY,
    "blocked": f"t.closed_at IS NULL AND {BLOCKED}",
    "on_hold": f"t.closed_at IS NULL AND {ON_HOLD}",
    "hold": f"(SELECT json_array(reason, until, alone, actor) FROM holds h WHERE task = t.key AND {LIVE_HOLD})",
    "claim": f"""(SELECT json_array(id, actor, claimed_at, expires_at,
            (SELECT ts FROM events WHERE task = t.key AND actor IN (c.actor, c.helper)
                ORDER BY cursor DESC LIMIT 1),
            model, helper, json(work))
        FROM claims c WHERE task = t.key AND {LIVE_CLAIM})""",
    "project": "(SELECT name FROM projects WHERE key = t.project)",
    "parent": "(SELECT id FROM tasks WHERE key = t.parent)",
    "after": f"(SELECT json_group_array(other.id) {_LINKS} = 'blocks')",
    "links": f"(SELECT json_group_array(json_array(links.type, other.id)) {_LINKS} <> 'blocks')",
    "labels": "(SELECT json_group_array(label) FROM labels WHERE task = t.key)",
    "human_only": permissions.HUMAN_ONLY,
    "needs_approval": permissions.NEEDS_APPROVAL,
    "replaced_by": "(SELECT id FROM tasks WHERE key = t.replaced_by)",
    "delivery": """iif(stage IS NULL, NULL,
        json_array(stage, delivery_commit, pull_request, merge_commit, built_at, merged_at, live_at))""",
}
_FIELDS = tuple(Task.__annotations__)
COLUMNS = ", ".join(_DERIVED.get(name, f"t.{name}") for name in _FIELDS)


def show(ctx: Context, task: str) -> Task:
    """One task, as it is now."""
    found = (
        select(ctx, f"tasks t WHERE t.id = :id{reached(ctx)}", id=task) if validation.is_text(task) else []
    )
    if not found:
        raise not_found(task)
    return found[0]


def show_all(ctx: Context, tasks: Iterable[str]) -> list[Task]:
    """Those of these tasks that exist, in the order given."""
    return select(
        ctx,
        f"json_each(:ids) j CROSS JOIN tasks t ON t.id = j.value{reached(ctx)}",
        ids=json.dumps(list(tasks)),
    )


def select(ctx: Context, source: str, **values: Value) -> list[Task]:
    """Read the tasks that `source` selects. It is the SQL after FROM, and must call the tasks table `t`."""
    return list(map(as_task, ctx.store.rows(_statement(source), **readiness.values(ctx), **values)))


@lru_cache(maxsize=64)
def _statement(source: str) -> str:
    # Returning the same string object saves building and hashing it again to look it up in the statement
    # cache.
    return f"SELECT {COLUMNS} FROM {source}"


def find_key(ctx: Context, task: str) -> int | None:
    row = validation.is_text(task) and ctx.store.row(
        f"SELECT key FROM tasks t WHERE id = :id{reached(ctx)}", id=task
    )
    return row[0] if row else None


def key_of(ctx: Context, task: str) -> int:
    if (key := find_key(ctx, task)) is None:
        raise not_found(task)
    return key


def key_beside(ctx: Context, task: str, other: str) -> int:
    """The key of `other`, which `task` is about to refer to. Refuses if they are in different projects.

    No relation crosses projects, so one project's tasks never reveal another's.
    """
    key = key_of(ctx, other)
    sql = "SELECT 1 FROM tasks a, tasks b WHERE a.id = :id AND b.key = :key AND a.project <> b.project"
    if ctx.store.row(sql, id=task, key=key):
        raise validation.invalid(f"{other} is in another project than {task}", hint=command("link", "--help"))
    return key


def creation_times(store: Store, tasks: list[str]) -> dict[str, datetime]:
    """When each of these tasks was filed. Those that the store lacks are left out."""
    sql = "SELECT id, created_at FROM tasks WHERE id IN (SELECT value FROM json_each(:ids))"
    return {task: moment(at) for task, at in store.rows(sql, ids=json.dumps(tasks))}


def id_of(ctx: Context, key: int) -> str:
    return str(ctx.store.row("SELECT id FROM tasks WHERE key = :key", key=key)[0])


def in_scope(ctx: Context, table: str = "t") -> str:
    """An SQL condition that limits a query to the caller's project, if the caller has a scope."""
    scope = ctx.scope
    return "1" if scope is None else f"{table}.project = {scope:d}"


def reached(ctx: Context) -> str:
    """An SQL `AND` clause that limits a task `t` to the projects that the caller can see.

    Add it wherever a task is looked up by an id that the caller gave.
    """
    return "" if ctx.reach is None else f" AND t.project IN ({', '.join(map(str, ctx.reach))})"


def not_found(task: str) -> Refusal:
    return Refusal(Code.NOT_FOUND, f"there is no task {task[:200]}", hint=command("list", "--all"))


def as_task(row: Any) -> Task:
    """Build a `Task` from a row that starts with `COLUMNS`."""
    # Bypass `__init__`: for a frozen dataclass this wide, it would add a third to the time of every list.
    task = object.__new__(Task)
    values = task.__dict__
    values.update(zip(_FIELDS, row, strict=False))
    for name, convert in _ALWAYS:
        values[name] = convert(values[name])
    for name, convert in _IF_SET:
        if values[name] is not None:
            values[name] = convert(values[name])
    for name, convert in _LISTS:
        values[name] = () if values[name] == "[]" else tuple(map(convert, json.loads(values[name])))
    return task


def _object(stored: str) -> Any:
    return {} if stored == "{}" else json.loads(stored)


def _hold(stored: str) -> Hold:
    reason, until, alone, actor = json.loads(stored)
    return Hold(reason, maybe_moment(until), bool(alone), actor)


def _claim(stored: str) -> Claim:
    claim, actor, since, until, active, model, helper, work = json.loads(stored)
    return Claim(
        claim, actor, moment(since), maybe_moment(until), moment(active or since), model, helper, work or {}
    )


def _delivery(stored: str) -> Delivery:
    stage, commit, pull_request, merge_commit, *times = json.loads(stored)
    return Delivery(Stage(stage), commit, pull_request, merge_commit, *map(maybe_moment, times))


_Conversions = tuple[tuple[str, Callable[[Any], object]], ...]
_FLAGS = ("ready", "blocked", "on_hold", "owner_only", "human_only", "needs_approval", "scratch")
_ALWAYS: _Conversions = (
    *((flag, bool) for flag in _FLAGS),
    ("status", {each.value: each for each in Status}.get),
    ("type", {each.value: each for each in TaskType}.get),
    ("created_at", moment),
    ("updated_at", moment),
    ("fields", _object),
    ("metadata", _object),
)
_IF_SET: _Conversions = (
    ("hold", _hold),
    ("claim", _claim),
    ("closed_at", moment),
    ("resolution", Resolution),
    ("delivery", _delivery),
)
_LISTS: _Conversions = (
    ("after", str),
    ("labels", str),
    ("touches", str),
    ("links", lambda link: Link(LinkType(link[0]), link[1])),
    ("criteria", lambda criterion: Criterion(**criterion)),
)
