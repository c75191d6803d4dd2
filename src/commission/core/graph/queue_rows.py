"""Changing entries of the merge queue, and keeping other writes in step with them.

An entry goes into the state `merging` in the transaction that runs the gate for the last time. So a write that
would have stopped the landing either comes before that and wins, or is refused here as too late.
"""

import json
from collections.abc import Sequence

from commission.core.history import events
from commission.core.model.context import Context
from commission.core.model.enums import EventType
from commission.core.model.shipping import Merge, Objection, QueueEntry, QueueState
from commission.core.query import queue_entries
from commission.core.query.queue_entries import PENDING
from commission.refusal import Code, Refusal, task_command

_LONGEST_LOGGED = 500


def set_state(
    ctx: Context,
    key: int,
    state: QueueState,
    *,
    merge: Merge | None = None,
    objection: Objection | None = None,
    red_commit: str | None = None,
) -> bool:
    """Put an entry into a state. Returns False, and changes nothing, if the entry has ended."""
    return bool(
        ctx.store.change(
            f"""UPDATE queue SET state = :state, merge = :merge, objection = :objection, red_commit = :red
            WHERE key = :key AND {PENDING}""",
            key=key,
            state=state,
            merge=json.dumps(vars(merge)) if merge else None,
            objection=json.dumps(vars(objection)) if objection else None,
            red=red_commit,
        )
    )


def refuse(ctx: Context, entry: QueueEntry, objection: Objection) -> None:
    """End an entry that has not landed, and log why."""
    if set_state(ctx, entry.key, QueueState.REFUSED, objection=objection):
        reason = objection.message.partition("\n")[0][:_LONGEST_LOGGED]
        events.record(ctx, entry.task, EventType.DEQUEUED, code=objection.code, reason=reason)


def withdraw(ctx: Context, tasks: Sequence[str], code: Code, what_happened: str) -> None:
    """Take these tasks out of the queue, if they are in it. Refuses if the base is moving for one of them."""
    for entry in require_not_merging(ctx, tasks):
        message = f"{entry.task} has not landed, since {ctx.actor.name} {what_happened}"
        refuse(ctx, entry, Objection(code, message, [], task_command("show", entry.task)))


def require_not_merging(ctx: Context, tasks: Sequence[str]) -> list[QueueEntry]:
    """Refuse if the base is moving for one of these tasks. Otherwise return their pending entries."""
    queued = [task for task in tasks if queue_entries.is_pending(ctx, task)]
    entries = list(queue_entries.latest(ctx, queued).values()) if queued else []
    for entry in entries:
        if entry.state is QueueState.MERGING:
            raise Refusal(
                Code.TOO_LATE,
                f"too late: {entry.task} has passed its last check, and is being merged at this moment."
                " See whether it has landed",
                hint=task_command("show", entry.task),
            )
    return entries
