"""The parts of a task that Beads has no field for.

An export puts them into each issue's metadata, and an import takes them back out.
"""

from functools import cache
from typing import Any, Literal, NotRequired

from pydantic import TypeAdapter, ValidationError

from commission.core.model.enums import Resolution
from commission.core.model.inputs import Shape

KEY = "commission"


class Tick(Shape):
    text: str
    checked: bool


class Held(Shape):
    reason: str
    until: int | None
    only: bool


class GateSetting(Shape):
    name: str
    kinds: list[str]


class Extras(Shape):
    # The issue's `updated_at` at export, in microseconds. If it has changed since, Beads' own status counts
    # and the keys in `_STATE_KEYS` are ignored.
    at: int
    status: NotRequired[Literal["in_progress", "review", "cancelled"]]
    resolution: NotRequired[Resolution]
    closed_by: NotRequired[str]
    holds: NotRequired[list[Held]]
    criteria: NotRequired[list[Tick]]
    touches: NotRequired[list[str]]
    gate: NotRequired[GateSetting]
    owner_only: NotRequired[bool]
    human_only: NotRequired[bool]
    needs_approval: NotRequired[bool]
    # The targets of the task's links that exist only in its metadata, and not in the graph.
    unstored: NotRequired[list[str]]
    # For people to read: evidence, URLs, questions, custom fields and delivery. An import leaves this in the
    # metadata.
    record: NotRequired[dict[str, Any]]


_STATE_KEYS = ("status", "resolution", "closed_by", "holds")


def take(metadata: dict[str, Any], updated_at: int) -> Extras | None:
    """Remove the extras from an issue's metadata and return them. None if it has none that are valid."""
    if KEY not in metadata:
        return None
    try:
        found = _reader().validate_python(metadata[KEY])
    except ValidationError:
        return None
    del metadata[KEY]
    if record := found.pop("record", None):
        metadata[KEY] = record
    for name in () if found["at"] == updated_at else _STATE_KEYS:
        found.pop(name, None)  # type: ignore[misc]
    return found


@cache
def _reader() -> TypeAdapter[Extras]:
    return TypeAdapter(Extras)
