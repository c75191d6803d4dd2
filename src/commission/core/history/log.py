"""Reading the log, and the feed of changed tasks that follows from it."""

import json
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from commission.core.model import validation
from commission.core.model.context import Context
from commission.core.model.enums import EventType
from commission.core.model.records import Task, moment
from commission.core.query import reads
from commission.refusal import command

_FOLLOWED_AT_ONCE = 200
_LARGEST = (1 << 63) - 1


@dataclass(frozen=True)
class Event:
    cursor: int
    # `ts` is when the event was logged here, and `occurred_at` when it happened. They differ for imported
    # history.
    ts: datetime
    occurred_at: datetime
    # None for a change to the project's settings.
    task: str | None
    actor: str
    type: EventType
    payload: dict[str, Any]


@dataclass(frozen=True)
class Changes:
    tasks: list[Task]
    # Pass this as `after` to get the next changes.
    cursor: int
    more: bool


def log(
    ctx: Context, task: str | None = None, *, after: int = 0, limit: int = 0, latest: bool = False
) -> list[Event]:
    """Events after a cursor, oldest first: the first `limit` of them, or with `latest` the last."""
    subject = reads.in_scope(ctx, "e") if task is None else f"e.task = {reads.key_of(ctx, task)}"
    rows = ctx.store.rows(
        f"""SELECT cursor, ts, occurred_at, (SELECT id FROM tasks WHERE key = e.task), actor, type, payload
        FROM events e WHERE {subject} AND cursor > :after
        ORDER BY cursor {"DESC" if latest else ""} LIMIT :rows""",
        after=_bounded("the cursor", after),
        rows=_bounded("the limit", limit) or -1,
    )
    return [
        Event(cursor, moment(ts), moment(occurred), about, actor, EventType(kind), json.loads(payload))
        for cursor, ts, occurred, about, actor, kind, payload in (reversed(rows) if latest else rows)
    ]


def follow(ctx: Context, after: int | None) -> tuple[list[Event], int]:
    """The next batch of events after a cursor, and the cursor to continue from.

    If `after` is None, following starts at the current end of the log.
    """
    with ctx.store.read():
        (end,) = ctx.store.row("SELECT coalesce(max(cursor), 0) FROM events")
        found = log(ctx, after=end if after is None else after, limit=_FOLLOWED_AT_ONCE)
    # Move the cursor past other projects' events too, or every poll would scan them again.
    return found, found[-1].cursor if len(found) == _FOLLOWED_AT_ONCE else max(end, after or 0)


def changes(ctx: Context, *, after: int = 0, limit: int = 0) -> Changes:
    """Each task that has been written to since a cursor, once, as it is now."""
    changed: dict[str, None] = {}
    cursor, more = after, False
    with ctx.store.read():
        for place, task in ctx.store.each(
            f"""SELECT cursor, t.id FROM events e JOIN tasks t ON t.key = e.task
            WHERE {reads.in_scope(ctx, "e")} AND cursor > :after ORDER BY cursor""",
            after=_bounded("the cursor", after),
        ):
            if more := task not in changed and 0 < limit == len(changed):
                break
            changed[task], cursor = None, place
        return Changes(reads.show_all(ctx, changed), cursor, more)


def _bounded(field: str, number: int) -> int:
    if number < 0:
        raise validation.invalid(f"{field} cannot be negative", hint=command("log", "--help"))
    return min(number, _LARGEST)
