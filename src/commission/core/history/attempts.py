"""A fleet's attempts at a task.

Attempts are entries in the event log, so any fleet can count them and continue where another stopped.
"""

import json

from commission.core.history import events
from commission.core.model.context import Context
from commission.core.model.enums import EventType
from commission.core.model.fleets import Failure, Outcome
from commission.core.query import reads

_LONGEST_REASON = 8000


def record(
    ctx: Context,
    task: str,
    outcome: Outcome,
    reason: str | None = None,
    *,
    workspace_digest: str | None = None,
) -> None:
    """Log how far an attempt has got."""
    # A reason quotes a program's output, which may hold anything.
    storable_reason = reason and reason.encode(errors="replace").decode().replace("\0", "")[:_LONGEST_REASON]
    with ctx.write():
        events.record(
            ctx, task, EventType.ATTEMPT, outcome=outcome, reason=storable_reason, state=workspace_digest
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
                del found[-1:]
            case Outcome.LANDED | EventType.ANSWERED:
                found.clear()
    return found
