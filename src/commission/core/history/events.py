"""Writing to the append-only log."""

import json

from commission.core.model import validation
from commission.core.model.context import Context
from commission.core.model.enums import EventType
from commission.core.model.records import Project

# `ts` never runs backwards, even if the clock does.
_RECORD = """INSERT INTO events (ts, occurred_at, project, task, actor, type, payload)
    SELECT max(:now, coalesce((SELECT ts FROM events ORDER BY cursor DESC LIMIT 1), 0)), :now,
        {}, :actor, :kind, :payload {}"""
_OF_TASK = _RECORD.format("project, key", "FROM tasks WHERE id = :subject")
_OF_PROJECT = _RECORD.format(":subject, NULL", "")


def record(ctx: Context, subject: str | Project, kind: EventType, /, **payload: object) -> None:
    """Log what happened to a task, or to a project's settings."""
    ctx.store.change(
        _OF_TASK if isinstance(subject, str) else _OF_PROJECT,
        now=ctx.now(),
        subject=subject if isinstance(subject, str) else subject.key,
        actor=validation.actor(ctx),
        kind=kind,
        payload=json.dumps({name: value for name, value in payload.items() if value is not None}),
    )


def model(ctx: Context) -> str | None:
    """The name of the caller's model, if it has one, validated for storing."""
    return validation.optional("the model's name", ctx.actor.model, validation.NAME)
