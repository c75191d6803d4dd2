"""The merge queue's entries, from a request to land until the base has moved or the request is refused."""

import json

from commission.core.graph import attachments, queue_rows, search_index
from commission.core.history import events
from commission.core.model import validation
from commission.core.model.context import Context
from commission.core.model.enums import EventType, Status
from commission.core.model.git_facts import GitFacts, needs_git
from commission.core.model.shipping import Merge, Objection, QueueEntry, QueueState, Shipment, evidence
from commission.core.orchestration import gate, merges, repairs
from commission.core.query import queue_entries, reads
from commission.core.workflow import authorization, transitions
from commission.refusal import Code


def enqueue(ctx: Context, task: str, base: str, tip: str, *, allow_secrets: bool) -> bool:
    """Ask for a commit to land on a base. Returns whether it is new in the queue.

    If the same commit is queued for that base already, it keeps its place and becomes the caller's request.
    """
    with ctx.write():
        authorization.require_holder(ctx, reads.show(ctx, task), "land", ships=True)
        key, entry = reads.key_of(ctx, task), queue_entries.latest(ctx, [task]).get(task)
        same = entry is not None and not entry.state.ended and (entry.base, entry.tip) == (base, tip)
        if entry and same and entry.state is QueueState.MERGING:
            return False
        if not same:
            queue_rows.require_not_merging(ctx, [task])
            events.record(ctx, task, EventType.QUEUED, base=base, commit=tip)
        # A key is never used twice, since a driver may still be at work on the entry that this one replaces.
        (place,) = (
            (entry.key,) if entry and same else ctx.store.row("SELECT coalesce(max(key), 0) + 1 FROM queue")
        )
        ctx.store.change(
            """DELETE FROM queue WHERE task = :task AND key <> :place;
            INSERT INTO queue (key, task, state, queued_at, base, tip, claim, unattended, allow_secrets, requester)
            VALUES (
                :place, :task, 'waiting', :now, :base, :tip, (SELECT id FROM claims WHERE task = :task), 0,
                :allow_secrets, :requester
            ) ON CONFLICT (key) DO UPDATE SET
                claim = excluded.claim, unattended = 0, allow_secrets = :allow_secrets, requester = :requester,
                state = iif(state = 'base_red', 'waiting', state), red_commit = NULL, objection = NULL""",
            place=place,
            task=key,
            now=ctx.now(),
            base=base,
            tip=tip,
            allow_secrets=allow_secrets,
            requester=json.dumps(vars(ctx.actor)),
        )
        return not same


def leave_unattended(ctx: Context, task: str) -> None:
    """Note that nobody waits for the task's entry. The task goes to review, so that no agent starts on it."""
    with ctx.write():
        found = reads.show(ctx, task)
        if queue_entries.is_pending(ctx, task):
            ctx.store.change("UPDATE queue SET unattended = 1 WHERE task = :key", key=reads.key_of(ctx, task))
            if found.status in (Status.OPEN, Status.IN_PROGRESS):
                transitions.move(ctx, found, Status.REVIEW)


def dequeue(ctx: Context, task: str) -> bool:
    """Take a task out of the queue. Returns whether it was in it."""
    with ctx.write():
        authorization.require_holder(ctx, reads.show(ctx, task), "take out of the queue")
        was_queued = queue_entries.is_pending(ctx, task)
        queue_rows.withdraw(ctx, [task], Code.DEQUEUED, "has taken it out of the queue")
        return was_queued


def set_entries(ctx: Context, keys: list[int], state: QueueState) -> None:
    """Put entries into the state `waiting` or `verifying`. Those that have ended stay as they are."""
    with ctx.write():
        for key in keys:
            queue_rows.set_state(ctx, key, state)


def refuse_entry(ctx: Context, entry: QueueEntry, objection: Objection) -> None:
    """End an entry. If nobody waits for it, the refusal goes into a comment, where the next holder finds it."""
    with ctx.write():
        current = queue_entries.latest(ctx, [entry.task])[entry.task]
        queue_rows.refuse(ctx, entry, objection)
        if current.key == entry.key and current.unattended and not current.state.ended:
            text = "\n".join([f"It has not landed: {objection.message}", *objection.missing])
            attachments.add_comment(ctx, entry.task, text[: validation.TEXT])
            search_index.update(ctx, [reads.key_of(ctx, entry.task)])


def park_entry(ctx: Context, entry: QueueEntry, objection: Objection, red_commit: str) -> None:
    """Let an entry wait until its base is no longer at a commit that fails by itself."""
    with ctx.write():
        queue_rows.set_state(ctx, entry.key, QueueState.BASE_RED, objection=objection, red_commit=red_commit)


@needs_git(gate.about_shipment)
def begin_merge(ctx: Context, git: GitFacts, shipment: Shipment, merge: Merge) -> None:
    """Run the gate for the last time. From here on, whatever would have stopped the landing is too late."""
    assert shipment.entry is not None
    with ctx.write():
        gate.require_shippable.run(ctx, git, shipment)
        queue_rows.set_state(ctx, shipment.entry, QueueState.MERGING, merge=merge)


def record_landed(ctx: Context, task: str) -> None:
    """Finish a task whose entry is `merging`, now that its base has moved. The caller acts as its requester."""
    with ctx.write():
        entry = queue_entries.latest(ctx, [task])[task]
        merge = entry.merge
        if merge and queue_rows.set_state(ctx, entry.key, QueueState.LANDED, merge=merge):
            proof = evidence(merge.commit, merge.checks, merge.verified)
            merges.finish(ctx, None, task, proof, entry.tip, merge.commit)
            if merge.checks:
                repairs.cancel_needless(ctx, task, entry.base)
