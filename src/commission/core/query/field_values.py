"""The definitions of custom fields, and reading a value as its field's type."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any

from pydantic import FiniteFloat, TypeAdapter, ValidationError
from pydantic.types import Strict

from commission.core.model import validation
from commission.core.model.context import Context
from commission.core.model.enums import FieldType
from commission.core.model.records import Project, maybe_moment
from commission.core.query import reads
from commission.refusal import Code, Refusal, command

# These also accept a value as text, which is how it comes from the command line.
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
    # Whether the write that returned this record changed the field.
    changed: bool = False


def list_fields(ctx: Context) -> list[Field]:
    """The custom fields of the caller's project, retired ones too."""
    return list(_defined(ctx, reads.in_scope(ctx)).values())


def as_values(
    ctx: Context, project: Project, given: Mapping[str, Any], present: Mapping[str, Any]
) -> dict[str, Any]:
    """Convert each value of a write to its field's type. A new value for a retired field is refused."""
    defined = defined_in(ctx, project)
    values = {key: _read(named(defined, key), value) for key, value in given.items()}
    for key, value in values.items():
        if defined[key].retired_at and value not in (None, present.get(key)):
            raise validation.invalid(
                f"the field {key} is retired, and takes no new value", hint=command("field list")
            )
    return values


def as_filter(ctx: Context, given: Mapping[str, Any]) -> dict[str, Any]:
    """Convert each value of a list's filter to its field's type."""
    defined = _defined(ctx, reads.in_scope(ctx))
    return {key: _read(named(defined, key), value) for key, value in given.items()}


def _read(field: Field, value: Any) -> Any:
    """Convert a value to the field's type, or refuse it. An empty value becomes None."""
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
        raise validation.invalid(
            f"the field {field.key} takes a {field.type} value", hint=command("field list")
        )
    several = field.type is FieldType.CHOICES
    if several and isinstance(value, str) and value not in field.options:
        value = [part.strip() for part in value.split(",")]
    chosen = value if several and isinstance(value, list) else [value]
    if not all(each in field.options for each in chosen):
        raise validation.invalid(
            f"the field {field.key} takes only {', '.join(field.options)}", hint=command("field list")
        )
    return [option for option in field.options if option in chosen] if several else value


def named(defined: Mapping[str, Field], key: str) -> Field:
    if key not in defined:
        raise Refusal(Code.NOT_FOUND, f"there is no custom field {key[:80]!r}", hint=command("field list"))
    return defined[key]


def defined_in(ctx: Context, project: Project) -> dict[str, Field]:
    return _defined(ctx, f"project = {project.key:d}")


def _defined(ctx: Context, condition: str) -> dict[str, Field]:
    rows = ctx.store.rows(
        f"SELECT key, name, type, options, retired_at FROM custom_fields t WHERE {condition}"
    )
    return {
        key: Field(key, name, FieldType(kind), json.loads(options), maybe_moment(retired))
        for key, name, kind, options, retired in rows
    }
