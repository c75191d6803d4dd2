"""A fleet's attempts at a task.

Attempts are entries in the event log, so any fleet can count them and continue where another stopped.
"""

import json

from commission.core.history import events
from commission.core.model.context import Context
from commission.core.model.enums import EventType
from commission.core.model.fleets import Failure, Outcome, Sweep
from commission.core.query import reads
from commission.text.wording import first_few, storable

_LONGEST_REASON = 8000
_MOST_PATHS = 200


def record(
    ctx: Context,
    task: str,
    outcome: Outcome,
    reason: str | None = None,
    *,
    workspace_digest: str | None = None,
    sweep: Sweep | None = None,
    agent: str | None = None,
    ship: str | None = None,
) -> None:
    """Log how far an attempt has got. At its start, `agent` and `ship` say who runs and what the fleet will do."""
    storable_reason = reason and storable(reason)[:_LONGEST_REASON]
    swept = {
        name: first_few([*map(storable, paths)], _MOST_PATHS)
        for name, paths in vars(sweep or Sweep()).items()
        if paths
    }
    with ctx.write():
        events.record(
            ctx,
            task,
            EventType.ATTEMPT,
            outcome=outcome,
            reason=storable_reason,
            state=workspace_digest,
            agent=agent,
            ship=ship,
            **swept,
        )


def failures(ctx: Context, task: str) -> list[Failure]:
    """The task's failed and rejected attempts, oldest first.

    The list starts afresh whenever a person answers a question on the task, or the task lands.
    """
    found: list[Failure] = []
    for kind, actor, payload in ctx.store.rows(
        """SELECT type, actor, payload FROM events
        WHERE task = :key AND type IN ('attempt', 'rejected', 'answered') ORDER BY cursor""",
        key=reads.key_of(ctx, task),
    ):
        entry = json.loads(payload)
        match entry.get("outcome", kind):
            case Outcome.FAILED:
                found.append(Failure(entry["reason"]))
            case EventType.REJECTED:
                found.append(Failure(entry["reason"], rejected_by=actor))
            case Outcome.EXCUSED:
                own = [place for place, failure in enumerate(found) if failure.rejected_by is None]
                if own:
                    del found[own[-1]]
            case Outcome.LANDED | EventType.ANSWERED:
                found.clear()
    return found


def spent(ctx: Context, task: str) -> list[Failure]:
    """The failures that count towards `MOST_ATTEMPTS`. A rejection is a round of review, and does not."""
    return [failure for failure in failures(ctx, task) if failure.rejected_by is None]


def rejected_since_start(ctx: Context, task: str) -> bool:
    """Whether a person has rejected the task since its latest attempt started."""
    row = ctx.store.row(
        """SELECT type FROM events WHERE task = :key
            AND (type IN ('rejected', 'approved') OR type = 'attempt' AND payload ->> 'outcome' = 'started')
        ORDER BY cursor DESC LIMIT 1""",
        key=reads.key_of(ctx, task),
    )
    return bool(row and row[0] == EventType.REJECTED)
