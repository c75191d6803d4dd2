"""Custom fields: a project defines them, and each task holds its values."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Annotated, Any

from pydantic import FiniteFloat, TypeAdapter, ValidationError
from pydantic.types import Strict

from commission.core.history import events
from commission.core.model import validation
from commission.core.model.enums import EventType, FieldType
from commission.core.model.records import Context, Project, maybe_moment, moment
from commission.core.query import reads
from commission.refusal import Code, Refusal, command

# These take a value as text too, which is how a command line has it.
_READERS: dict[FieldType, TypeAdapter[Any]] = {
    FieldType.TEXT: TypeAdapter(Annotated[str, Strict()]),
    FieldType.NUMBER: TypeAdapter(FiniteFloat),
    FieldType.BOOLEAN: TypeAdapter(bool),
}


@dataclass(frozen=True)
class Field:
    key: str
    name: str
    type: FieldType
    options: list[str]
    retired_at: datetime | None
    # Whether the write that returns it changed it.
    changed: bool = False


def list_fields(ctx: Context) -> list[Field]:
    """The custom fields of the caller's project, retired ones too."""
    return list(_defined(ctx, reads.in_scope(ctx)).values())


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
        raise validation.invalid(message, "field", "define", "--help")
    title = validation.optional("the field's name", name, validation.NAME) or key
    field = Field(validation.identifier("the field", key), title, kind, offered, None, changed=True)
    with ctx.store.write():
        project = ctx.project()
        present = _of(ctx, project)
        if key in present:
            raise validation.invalid(f"the key {key} has been used for a field already", "field", "list")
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
    with ctx.store.write():
        project, now = ctx.project(), ctx.now()
        field = _named(_of(ctx, project), key)
        if field.retired_at:
            return field
        sql = "UPDATE custom_fields SET retired_at = :now WHERE project = :project AND key = :key"
        ctx.store.change(sql, now=now, project=project.key, key=key)
        events.record(ctx, project, EventType.CONFIGURED, field=key, retired=True)
    return replace(field, retired_at=moment(now), changed=True)


def as_values(
    ctx: Context, project: Project, given: Mapping[str, Any], present: Mapping[str, Any]
) -> dict[str, Any]:
    """The values of a write, each as its field's type."""
    defined = _of(ctx, project)
    values = {key: _read(_named(defined, key), value) for key, value in given.items()}
    for key, value in values.items():
        if defined[key].retired_at and value not in (None, present.get(key)):
            raise validation.invalid(f"the field {key} is retired, and takes no new value", "field", "list")
    return values


def as_filter(ctx: Context, given: Mapping[str, Any]) -> dict[str, Any]:
    defined = _defined(ctx, reads.in_scope(ctx))
    return {key: _read(_named(defined, key), value) for key, value in given.items()}


def _read(field: Field, value: Any) -> Any:
    if value is None or value in ("", []):
        return None
    if field.type in _READERS:
        try:
            read = _READERS[field.type].validate_python(value)
        except ValidationError:
            read = None
        if isinstance(read, str):
            return validation.text(f"the field {field.key}", read, validation.LINE)
        if isinstance(read, float) and not isinstance(value, bool):
            return int(read) if read.is_integer() and abs(read) < 1 << 53 else read
        if isinstance(read, bool):
            return read
        raise validation.invalid(f"the field {field.key} takes a {field.type} value", "field", "list")
    several = field.type is FieldType.CHOICES
    if several and isinstance(value, str) and value not in field.options:
        value = [part.strip() for part in value.split(",")]
    chosen = value if several and isinstance(value, list) else [value]
    if not all(each in field.options for each in chosen):
        raise validation.invalid(
            f"the field {field.key} takes only {', '.join(field.options)}", "field", "list"
        )
    return [option for option in field.options if option in chosen] if several else value


def _named(defined: Mapping[str, Field], key: str) -> Field:
    if key not in defined:
        raise Refusal(Code.NOT_FOUND, f"there is no custom field {key[:80]!r}", hint=command("field", "list"))
    return defined[key]


def _of(ctx: Context, project: Project) -> dict[str, Field]:
    return _defined(ctx, f"project = {project.key:d}")


def _defined(ctx: Context, condition: str) -> dict[str, Field]:
    rows = ctx.store.rows(
        f"SELECT key, name, type, options, retired_at FROM custom_fields t WHERE {condition}"
    )
    return {
        key: Field(key, name, FieldType(kind), json.loads(options), maybe_moment(retired))
        for key, name, kind, options, retired in rows
    }
