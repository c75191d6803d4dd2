"""The append-only log."""

import json

from commission.core import limits
from commission.core.model import Context


def record(ctx: Context, task: str, kind: str, **payload: object) -> None:
    ctx.store.change(
        # `ts` never runs backwards, even if the clock does.
        """INSERT INTO events (ts, occurred_at, task, actor, type, payload)
        SELECT max(:now, coalesce((SELECT ts FROM events ORDER BY cursor DESC LIMIT 1), 0)),
               :now, key, :actor, :kind, :payload
        FROM tasks WHERE id = :task""",
        now=ctx.now(),
        task=task,
        actor=limits.text("the actor's name", ctx.actor.name, limits.NAME),
        kind=kind,
        payload=json.dumps({name: value for name, value in payload.items() if value is not None}),
    )
