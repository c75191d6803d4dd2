"""Tasks as they are now, each with what is derived from the graph."""

import json
from collections.abc import Collection
from typing import Any

from commission.core import limits
from commission.core.model import Claim, Context, Status, Task, moment
from commission.core.readiness import BLOCKED, LIVE_CLAIM, READY
from commission.db import Value
from commission.refusal import Code, Refusal, command

_FROM = "FROM tasks t LEFT JOIN claims c ON c.task = t.key"
_ORDER = "ORDER BY t.priority, t.created_at, t.key"


def _select(ready: str = READY, blocked: str = BLOCKED) -> str:
    return f"""SELECT t.id, t.title, t.status, t.priority, t.type, t.version, {ready}, {blocked},
        {LIVE_CLAIM}, c.id, c.actor, c.claimed_at, c.expires_at,
        (SELECT name FROM projects WHERE key = t.project),
        (SELECT id FROM tasks WHERE key = t.parent),
        (SELECT group_concat(blocker.id, char(10)) FROM links JOIN tasks blocker ON blocker.key = links.target
         WHERE links.task = t.key AND links.type = 'blocks'),
        t.description, t.scratch, t.created_at, t.updated_at, t.closed_at, t.closed_by, t.close_reason,
        (SELECT id FROM tasks WHERE key = t.replaced_by)
        {_FROM}"""


_ANY = _select()
_KNOWN_READY = _select(ready="1", blocked="0")


def show(ctx: Context, task: str) -> Task:
    found = _tasks(ctx, f"{_ANY} WHERE t.id = :id", id=task) if limits.is_text(task) else []
    if not found:
        raise not_found(task)
    return found[0]


def key_of(ctx: Context, task: str) -> int:
    row = limits.is_text(task) and ctx.store.row("SELECT key FROM tasks WHERE id = :id", id=task)
    if not row:
        raise not_found(task)
    return int(row[0])


def not_found(task: str) -> Refusal:
    return Refusal(Code.NOT_FOUND, f"there is no task {task}", hint=command("list", "--all"))


def list_tasks(ctx: Context, *, finished: bool = False, limit: int = 0) -> list[Task]:
    """Unfinished tasks by priority, then age; with `finished`, those too, last. Limit 0 means all."""
    tasks = _page(ctx, _ANY, "t.closed_at IS NULL", limit)
    if finished and (not limit or len(tasks) < limit):
        tasks += _page(ctx, _ANY, "t.closed_at IS NOT NULL", limit and limit - len(tasks))
    return tasks


def ready(ctx: Context, *, limit: int = 0, skip: Collection[str] = ()) -> list[Task]:
    """The frontier: what can be started now, best first."""
    where = f"t.closed_at IS NULL AND {READY}"
    if skip:
        where += " AND t.id NOT IN (SELECT value FROM json_each(:skip))"
    return _page(ctx, _KNOWN_READY, where, limit, skip=json.dumps(list(skip)))


def next_task(ctx: Context, *, skip: Collection[str] = ()) -> Task:
    for task in ready(ctx, limit=1, skip=skip):
        return task
    raise Refusal(Code.NOTHING_READY, "no task is ready", hint=command("list"))


def children(ctx: Context, task: str) -> list[Task]:
    return _tasks(ctx, f"{_ANY} WHERE t.parent = :key {_ORDER}", key=key_of(ctx, task))


def _page(ctx: Context, select: str, where: str, limit: int, **values: Value) -> list[Task]:
    scope = ctx.scope
    if scope is not None:
        where = f"t.project = :project AND {where}"
    rows = min(limit, 1 << 62) or -1
    return _tasks(ctx, f"{select} WHERE {where} {_ORDER} LIMIT :rows + 0", project=scope, rows=rows, **values)


def _tasks(ctx: Context, sql: str, **values: Value) -> list[Task]:
    return [_task(row) for row in ctx.store.rows(sql, now=ctx.now(), **values)]


def _task(row: Any) -> Task:
    live, claim, actor, claimed_at, expires_at = row[8:13]
    return Task(
        id=row[0],
        title=row[1],
        status=Status(row[2]),
        priority=row[3],
        type=row[4],
        version=row[5],
        ready=bool(row[6]),
        blocked=bool(row[7]),
        claim=Claim(claim, actor, moment(claimed_at), expires_at and moment(expires_at)) if live else None,
        project=row[13],
        parent=row[14],
        after=tuple(row[15].split("\n")) if row[15] else (),
        description=row[16],
        scratch=bool(row[17]),
        created_at=moment(row[18]),
        updated_at=moment(row[19]),
        closed_at=row[20] and moment(row[20]),
        closed_by=row[21],
        close_reason=row[22],
        replaced_by=row[23],
    )
