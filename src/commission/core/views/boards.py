"""The board and the standup: the whole project at a glance."""

from dataclasses import dataclass
from datetime import datetime

from commission.core.model import validation
from commission.core.model.context import Context
from commission.core.model.enums import Status
from commission.core.model.git_facts import GitFacts, needs_git
from commission.core.model.inputs import When, Where
from commission.core.model.records import COLUMN_BY_FACT, LAST_COLUMN, Task, moment
from commission.core.query import lists, readiness, reads
from commission.core.query.filters import compile_where
from commission.core.query.readiness import BLOCKED, OBSTACLES, READY, Obstacle
from commission.core.views import inbox
from commission.core.views.inbox import Item
from commission.core.workflow import verdicts

COLUMNS = ("ready", "in_progress", "review", "blocked", "waiting")

_FACTS = {
    "in_review": "t.status = 'review'",
    # An open task has no claim, which saves that lookup for most tasks.
    "claimed": f"t.status <> 'open' AND {OBSTACLES[Obstacle.HELD]}",
    "blocked": BLOCKED,
    "ready": READY,
}
_CASES = " ".join(f"WHEN {_FACTS[fact]} THEN '{column}'" for fact, column in COLUMN_BY_FACT.items())
_COLUMN = f"CASE {_CASES} ELSE '{LAST_COLUMN}' END"
_RECENT = 20
_UP_NEXT = 5


@dataclass(frozen=True)
class Board:
    ready: list[Task]
    in_progress: list[Task]
    review: list[Task]
    blocked: list[Task]
    # Tasks that are on hold, or are waiting for an answer or for their children.
    waiting: list[Task]
    # The tasks that were most recently done or cancelled.
    finished: list[Task]
    # How many tasks each unfinished column has in all.
    counts: dict[str, int]


@dataclass(frozen=True)
class Standup:
    since: datetime
    finished: list[Task]
    in_progress: list[Task]
    review: list[Task]
    inbox: list[Item]
    up_next: list[Task]
    counts: dict[str, int]


def board(ctx: Context, *, limit: int = 0, where: Where | None = None) -> Board:
    """Sort the unfinished tasks into columns, with up to `limit` tasks in each.

    Only the latest finished tasks are read, so a long history does not slow the board down.
    """
    where = where or {}
    with ctx.store.read():
        columns = _columns(ctx, where)
        shown = {name: reads.show_all(ctx, ids[: limit or None]) for name, ids in columns.items()}
        finished = lists.latest_finished(ctx, where, min(limit, _RECENT) or _RECENT)
    return Board(**shown, finished=finished, counts={name: len(ids) for name, ids in columns.items()})


@needs_git(verdicts.about_project)
def standup(ctx: Context, git: GitFacts, since: When = "24h") -> Standup:
    """What was finished lately, what is under way, what waits for a person, and what comes next."""
    start = moment(validation.time(ctx, "the start", since, ahead=False))
    with ctx.store.read():
        columns = _columns(ctx, {})
        return Standup(
            since=start,
            finished=lists.latest_finished(ctx, {"closed_since": start}, 0),
            in_progress=reads.show_all(ctx, columns[Status.IN_PROGRESS]),
            review=reads.show_all(ctx, columns[Status.REVIEW]),
            inbox=inbox.inbox.run(ctx, git),
            up_next=reads.show_all(ctx, columns["ready"][:_UP_NEXT]),
            counts={name: len(ids) for name, ids in columns.items()},
        )


def _columns(ctx: Context, where: Where) -> dict[str, list[str]]:
    condition, values = compile_where(ctx, where)
    columns: dict[str, list[str]] = {name: [] for name in COLUMNS}
    for task, column in ctx.store.each(
        f"""SELECT t.id, {_COLUMN} FROM tasks t WHERE t.closed_at IS NULL AND {condition}
        ORDER BY {lists.sort_keys(lists.order(ctx))}""",
        **readiness.values(ctx),
        **values,
    ):
        columns[column].append(task)
    return columns
