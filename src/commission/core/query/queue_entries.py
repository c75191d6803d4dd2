"""Reading the merge queue."""

import json

from commission.core.model.context import Context
from commission.core.model.records import Actor, moment
from commission.core.model.shipping import Merge, Objection, QueueEntry, QueueState
from commission.core.query import reads
from commission.db.store import Value

# Spelled as the index `queue_pending` is.
PENDING = "state NOT IN ('landed', 'refused')"


def pending(ctx: Context, project: int | None = None) -> list[QueueEntry]:
    """The entries that have not ended, oldest first: those of one project, or else those in the caller's scope."""
    scope = reads.in_scope(ctx) if project is None else f"t.project = {project:d}"
    return _select(ctx, f"{PENDING} AND {scope}{reads.reached(ctx)}")


def latest(ctx: Context, tasks: list[str]) -> dict[str, QueueEntry]:
    """Map each of these tasks that has ever been queued to its latest entry."""
    chosen = "q.task IN (SELECT k.key FROM json_each(:tasks) j CROSS JOIN tasks k ON k.id = j.value)"
    return {entry.task: entry for entry in _select(ctx, chosen, tasks=json.dumps(tasks))}


def is_pending(ctx: Context, task: str) -> bool:
    sql = f"SELECT 1 FROM queue WHERE task = (SELECT key FROM tasks WHERE id = :id) AND {PENDING}"
    return bool(ctx.store.row(sql, id=task))


def projects_in(ctx: Context, state: QueueState | None = None) -> list[int]:
    """The keys of the projects that have a pending entry, or one in this pending state."""
    sql = f"""SELECT DISTINCT project FROM queue q CROSS JOIN tasks t ON t.key = q.task
        WHERE {PENDING} AND state = coalesce(:state, state)"""
    return [project for (project,) in ctx.store.rows(sql, state=state)]


def _select(ctx: Context, condition: str, **values: Value) -> list[QueueEntry]:
    rows = ctx.store.rows(
        f"""SELECT q.key, t.id, title, state, queued_at, base, tip, unattended, allow_secrets, requester,
            red_commit, merge, objection
        FROM queue q CROSS JOIN tasks t ON t.key = q.task WHERE {condition} ORDER BY q.key""",
        **values,
    )
    return [
        QueueEntry(
            key=key,
            task=task,
            title=title,
            state=QueueState(state),
            queued_at=moment(at),
            base=base,
            tip=tip,
            unattended=bool(unattended),
            allow_secrets=bool(secrets),
            requester=Actor(**json.loads(requester)),
            red_commit=red,
            merge=merge and Merge(**json.loads(merge)),
            objection=objection and Objection(**json.loads(objection)),
        )
        for key, task, title, state, at, base, tip, unattended, secrets, requester, red, merge, objection in rows
    ]
