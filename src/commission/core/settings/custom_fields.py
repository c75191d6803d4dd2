"""Defining and retiring a project's custom fields."""

import json
from collections.abc import Sequence
from dataclasses import replace

from commission.core.history import events
from commission.core.model import validation
from commission.core.model.context import Context
from commission.core.model.enums import EventType, FieldType
from commission.core.model.records import moment
from commission.core.query.field_values import Field, defined_in, named
from commission.refusal import command


def define_field(
    ctx: Context, key: str, kind: FieldType, *, name: str | None = None, options: Sequence[str] = ()
) -> Field:
    """Define a field. Its key, type and options never change, and its key is never used again."""
    kind = validation.word("the type of a field", FieldType, kind)
    validation.count("options", options)
    offered = list(
        dict.fromkeys(validation.filled("an option", option, validation.NAME) for option in options)
    )
    if bool(offered) != (kind in (FieldType.CHOICE, FieldType.CHOICES)):
        message = "a choice or choices field needs options, and no other field takes any"
        raise validation.invalid(message, hint=command("field define", "--help"))
    title = validation.optional("the field's name", name, validation.NAME) or key
    field = Field(validation.identifier("the field", key), title, kind, offered, None, changed=True)
    with ctx.write():
        project = ctx.project()
        present = defined_in(ctx, project)
        if key in present:
            raise validation.invalid(
                f"the key {key} has been used for a field already", hint=command("field list")
            )
        validation.count("custom fields", [*present, key], validation.FIELDS)
        ctx.store.change(
            "INSERT INTO custom_fields VALUES (:project, :key, :name, :kind, :options, NULL)",
            project=project.key,
            key=key,
            name=title,
            kind=kind,
            options=json.dumps(offered),
        )
        events.record(ctx, project, EventType.CONFIGURED, field=key, type=kind, options=offered or None)
    return field


def retire_field(ctx: Context, key: str) -> Field:
    """Let a field take no new value. Tasks keep those that they have."""
    with ctx.write():
        project, now = ctx.project(), ctx.now()
        field = named(defined_in(ctx, project), key)
        if field.retired_at:
            return field
        sql = "UPDATE custom_fields SET retired_at = :now WHERE project = :project AND key = :key"
        ctx.store.change(sql, now=now, project=project.key, key=key)
        events.record(ctx, project, EventType.CONFIGURED, field=key, retired=True)
    return replace(field, retired_at=moment(now), changed=True)
