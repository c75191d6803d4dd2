"""Lists of tasks, a page at a time, and the frontier."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import lru_cache
from typing import Unpack

from commission.core.model import validation
from commission.core.model.context import Context
from commission.core.model.enums import Order
from commission.core.model.inputs import Where
from commission.core.model.records import Task
from commission.core.query import filters, readiness, reads
from commission.db import Value
from commission.refusal import Code, Refusal, command, task_command

_DEPENDENTS = """(SELECT count(*) FROM links JOIN tasks waiting ON waiting.key = task
    WHERE target = t.key AND links.type = 'blocks' AND waiting.closed_at IS NULL)"""
_SORT_KEYS = {
    Order.PRIORITY: ("t.priority", "t.created_at", "t.key"),
    Order.AGE: ("t.created_at", "t.key"),
    Order.UNBLOCKS: ("t.priority", f"-{_DEPENDENTS}", "t.created_at", "t.key"),
}


@dataclass(frozen=True)
class Page:
    tasks: list[Task]
    # The cursor of the page after this one, if there is one.
    next: str | None


@dataclass(frozen=True)
class _Part:
    """A section of a list, unfinished or finished tasks, that one index supplies in order."""

    condition: str
    keys: Sequence[str]
    descending: bool = False


_FINISHED = _Part("t.closed_at IS NOT NULL", ("t.closed_at", "t.key"), descending=True)


def list_tasks(ctx: Context, *, limit: int = 0, **where: Unpack[Where]) -> list[Task]:
    """List the matching tasks: unfinished ones by priority, then age. A `limit` of 0 means no limit.

    If the filter asks for finished tasks, they follow, the most recently closed first.
    """
    return list(each_task(ctx, limit=limit, **where))


def each_task(ctx: Context, *, limit: int = 0, **where: Unpack[Where]) -> Iterator[Task]:
    """Yield the tasks of `list_tasks` one at a time. A read stays open until the iterator is exhausted."""
    return (task for task, _ in _read(ctx, where, limit))


def ready(ctx: Context, *, limit: int = 0, **where: Unpack[Where]) -> list[Task]:
    """The frontier: what can be started now, in the order of the project's policy."""
    return list_tasks(ctx, limit=limit, **where | {"ready": True})


def page(ctx: Context, *, limit: int, cursor: str | None = None, **where: Unpack[Where]) -> Page:
    """One page of `list_tasks`, or with `ready=True` of the frontier. Writes between pages shift nothing."""
    found = list(_read(ctx, where, limit and limit + 1, cursor))
    more = 0 < limit < len(found)
    return Page(
        [task for task, _ in found[: limit or None]],
        "_".join(map(str, found[limit - 1][1])) if more else None,
    )


def next_task(ctx: Context, *, skip: Collection[str] = (), **where: Unpack[Where]) -> Task:
    """The best ready task that the caller may take."""
    for task, _ in list(_read(ctx, where | {"ready": True, "mine": True}, 1, skip=skip)):
        return task
    if not skip and (others := ready(ctx, limit=1, **where)):
        message = f"no task is ready for {ctx.actor.name}: those that are ready are reserved for others"
        raise Refusal(Code.NOTHING_READY, message, hint=task_command("why", others[0].id))
    raise nothing_ready()


def nothing_ready() -> Refusal:
    return Refusal(Code.NOTHING_READY, "no task is ready", hint=command("board"))


def latest_finished(ctx: Context, where: Where, limit: int) -> list[Task]:
    condition, values = filters.compile_where(ctx, where)
    return list(map(reads.as_task, _rows(ctx, _FINISHED, condition, values | {"rows": limit or -1}, [])))


def order(ctx: Context) -> Order:
    """The order of the frontier under the project's policy. Outside a repository it is the default order."""
    row = ctx.store.row("SELECT selection FROM projects WHERE key = :key", key=ctx.scope)
    return Order(row[0]) if row else Order.PRIORITY


def sort_keys(selection: Order) -> str:
    return ", ".join(_SORT_KEYS[selection])


def _read(
    ctx: Context, where: Where, limit: int, cursor: str | None = None, skip: Collection[str] = ()
) -> Iterator[tuple[Task, tuple[int, ...]]]:
    """Yield each matching task with its position, for a cursor: the number of its part, then its sort keys."""
    if limit < 0:
        raise validation.invalid("the limit cannot be negative")
    condition, values = filters.compile_where(ctx, where)
    if skip:
        condition += " AND t.id NOT IN (SELECT value FROM json_each(:skip))"
        values["skip"] = json.dumps(list(skip))
    unfinished = "0" if where.get("stage") else "t.closed_at IS NULL"
    parts = [_Part(unfinished, _SORT_KEYS[order(ctx) if where.get("ready") else Order.PRIORITY])]
    parts += [_FINISHED] if filters.wants_finished(where) else []
    first, *start = _parse_cursor(cursor, parts)
    # SQLite reads a negative limit as no limit.
    remaining = min(limit, 1 << 62) or -1
    # A single statement sees one snapshot by itself, so only a list of two parts needs a read transaction.
    with ctx.store.read() if parts[1:] else nullcontext():
        for number, part in list(enumerate(parts))[first:]:
            values["rows"] = remaining
            for row in (
                _rows(ctx, part, condition, values, start if number == first else []) if remaining else ()
            ):
                remaining -= 1
                yield reads.as_task(row), (number, *row[-len(part.keys) :])


def _rows(
    ctx: Context, part: _Part, condition: str, values: dict[str, Value], start: list[int]
) -> Iterator[tuple[int, ...]]:
    return ctx.store.each(_statement(part, condition, tuple(start)), **readiness.values(ctx), **values)


@lru_cache(maxsize=64)
def _statement(part: _Part, condition: str, start: tuple[int, ...]) -> str:
    keys = ", ".join(part.keys)
    if start:
        condition = (
            f"({keys}) {'<' if part.descending else '>'} ({', '.join(map(str, start))}) AND {condition}"
        )
    ordering = ", ".join(f"{key} DESC" if part.descending else key for key in part.keys)
    # The inner query filters and sorts only keys, so the full columns are computed just for the tasks
    # returned.
    return f"""SELECT {reads.COLUMNS}, {keys} FROM (
        SELECT t.key FROM tasks t WHERE {part.condition} AND {condition} ORDER BY {ordering} LIMIT :rows
    ) chosen CROSS JOIN tasks t ON t.key = chosen.key"""


def _parse_cursor(cursor: str | None, parts: list[_Part]) -> list[int]:
    """Parse a cursor into the number of a part, followed by the sort keys to continue after."""
    if cursor is None or cursor == "0":
        return [0]
    if re.fullmatch(r"[01](_-?[0-9]{1,18}){2,4}", cursor):
        number, *keys = map(int, cursor.split("_"))
        if number < len(parts) and len(keys) == len(parts[number].keys):
            return [number, *keys]
    raise validation.invalid(
        f"{cursor[:80]!r} is not a cursor of this list", hint=command("list", "--cursor", "0")
    )
