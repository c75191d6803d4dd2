"""What Beads has no field for. An export puts it into each issue's metadata, and an import takes it back out."""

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
    # The issue's `updated_at` in microseconds. If that has moved on, Beads' status counts, and not what is here.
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
    # The targets of its links that are only kept in metadata.
    unstored: NotRequired[list[str]]
    # For people to read: evidence, pages, questions, custom values, delivery. An import leaves it in the metadata.
    record: NotRequired[dict[str, Any]]


_OF_ITS_STATE = ("status", "resolution", "closed_by", "holds")


def take(metadata: dict[str, Any], updated_at: int) -> Extras | None:
    """Remove it from the metadata, if it is there and is ours."""
    if KEY not in metadata:
        return None
    try:
        found = _reader().validate_python(metadata[KEY])
    except ValidationError:
        return None
    del metadata[KEY]
    if record := found.pop("record", None):
        metadata[KEY] = record
    for name in () if found["at"] == updated_at else _OF_ITS_STATE:
        found.pop(name, None)  # type: ignore[misc]
    return found


@cache
def _reader() -> TypeAdapter[Extras]:
    return TypeAdapter(Extras)
