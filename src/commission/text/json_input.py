"""Parsing JSON that people write, and describing its errors."""

import json
from typing import Any

from pydantic import ValidationError


def load(raw: bytes) -> Any:
    """Parse JSON, or raise ValueError.

    A key that appears twice in one object is an error too, since `json` would silently keep only the last.
    """
    try:
        return json.loads(raw, object_pairs_hook=_without_repeats)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def problems(error: ValueError) -> list[str]:
    """Describe a parsing or validation error, with one line for each problem.

    The lines give only places and reasons, because a value in the file may be a secret.
    """
    if not isinstance(error, ValidationError):
        return [str(error)]
    return [
        f"{'.'.join(map(str, each['loc'])) or 'top level'}: "
        + ("unknown key" if each["type"] == "extra_forbidden" else each["msg"].removeprefix("Value error, "))
        for each in error.errors()[:20]
    ]


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    section = dict(pairs)
    if len(section) < len(pairs):
        seen: set[str] = set()
        for key, _ in pairs:
            if key in seen:
                raise ValueError(f"the key {key!r} stands twice in one object")
            seen.add(key)
    return section
