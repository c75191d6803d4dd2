"""Epics, lint and agent statistics."""

import re
import statistics
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime

from commission.core.model import validation
from commission.core.model.context import Context
from commission.core.model.enums import Order, Status, TaskType
from commission.core.model.inputs import When
from commission.core.model.records import SECOND, moment
from commission.core.query import lists, reads
from commission.core.query.readiness import LIVE_CLAIM

# The sections that `lint` expects in a task of each type. A task that has criteria or an acceptance text
# needs no section on criteria.
_SECTIONS = {
    TaskType.TASK: ("Acceptance Criteria",),
    TaskType.FEATURE: ("Acceptance Criteria",),
    TaskType.BUG: ("Steps to Reproduce", "Acceptance Criteria"),
    TaskType.EPIC: ("Success Criteria",),
    TaskType.DECISION: ("Decision", "Rationale", "Alternatives Considered"),
    TaskType.CHORE: (),
}


@dataclass(frozen=True)
class Epic:
    id: str
    title: str
    status: Status
    children: int
    finished: int
    # Whether the epic is unfinished, has children, and all of them are finished.
    closable: bool


@dataclass(frozen=True)
class Finding:
    id: str
    title: str
    type: TaskType
    missing: list[str]


@dataclass(frozen=True)
class Tally:
    actor: str
    model: str | None
    # How many live claims the actor has now.
    holding: int
    # These four count from `Stats.since`.
    claimed: int
    done: int
    forced: int
    cancelled: int
    # The median time from claim to close, over the done tasks that this actor both claimed and closed.
    median_seconds: float | None


@dataclass(frozen=True)
class Stats:
    since: datetime
    actors: list[Tally]


def epics(ctx: Context, *, finished: bool = False) -> list[Epic]:
    """Tasks of the type epic, with how many of their children are finished."""
    rows = ctx.store.rows(
        f"""SELECT t.id, t.title, t.status, count(child.parent), count(child.closed_at)
        FROM tasks t LEFT JOIN tasks child ON child.parent = t.key
        WHERE {reads.in_scope(ctx)} AND t.type = 'epic' AND (:finished OR t.closed_at IS NULL)
        GROUP BY t.key ORDER BY t.priority, t.created_at""",
        finished=finished,
    )
    return [
        Epic(task, title, Status(status), parts, ended, 0 < parts == ended and not Status(status).finished)
        for task, title, status, parts, ended in rows
    ]


def lint(ctx: Context, task: str | None = None) -> list[Finding]:
    """The unfinished tasks, or the one given, that lack a section which their type calls for."""
    chosen = (
        f"{reads.in_scope(ctx)} AND closed_at IS NULL" if task is None else f"key = {reads.key_of(ctx, task)}"
    )
    rows = ctx.store.each(
        f"""SELECT id, title, type, description || char(10) || design, criteria <> '[]', acceptance FROM tasks t
        WHERE {chosen} AND NOT scratch ORDER BY {lists.sort_keys(Order.PRIORITY)}"""
    )
    return [
        Finding(name, title, TaskType(kind), missing)
        for name, title, kind, text, listed, acceptance in rows
        if (missing := _lacking(kind, text.lower(), has_criteria=bool(listed or acceptance.strip())))
    ]


def stats(ctx: Context, since: When = "30d") -> Stats:
    """What each actor, with each model, holds now and has claimed and closed lately."""
    start = validation.time(ctx, "the start", since, ahead=False)
    scope = reads.in_scope(ctx)
    counts: defaultdict[tuple[str, str | None], defaultdict[str, int]] = defaultdict(lambda: defaultdict(int))
    durations = defaultdict(list)
    for actor, model, what, took in ctx.store.each(
        f"""SELECT actor, model, 'holding', NULL FROM tasks t JOIN claims c ON c.task = t.key
            WHERE {scope} AND closed_at IS NULL AND {LIVE_CLAIM}
        UNION ALL SELECT actor, payload ->> 'model', 'claimed', NULL FROM events t
            WHERE {scope} AND type = 'claimed' AND occurred_at >= :start
                AND cursor > coalesce((SELECT cursor FROM events WHERE ts < :start ORDER BY cursor DESC LIMIT 1), 0)
        UNION ALL SELECT coalesce(closed_by, ''), closed_model, iif(status = 'done', resolution, status),
                (SELECT closed_at - claimed_at FROM claims WHERE task = t.key AND actor = closed_by)
            FROM tasks t WHERE {scope} AND closed_at >= :start AND NOT scratch""",
        start=start,
        now=ctx.now(),
    ):
        counts[actor, model][what] += 1
        if took is not None and what != Status.CANCELLED:
            durations[actor, model].append(took / SECOND)
    tallies = [
        Tally(
            *who,
            holding=count["holding"],
            claimed=count["claimed"],
            done=count["completed"] + count["forced"],
            forced=count["forced"],
            cancelled=count["cancelled"],
            median_seconds=statistics.median(durations[who]) if durations[who] else None,
        )
        for who, count in counts.items()
    ]
    return Stats(
        moment(start), sorted(tallies, key=lambda tally: (-tally.done, tally.actor, tally.model or ""))
    )


def _lacking(kind: TaskType, text: str, *, has_criteria: bool) -> list[str]:
    def present(section: str) -> bool:
        if section.endswith("criteria") and has_criteria:
            return True
        return section in text and bool(re.search(rf"^[ \t#*_]*{section}[ \t*_\r]*(:|$)", text, re.M))

    return [section for section in _SECTIONS[kind] if not present(section.lower())]
