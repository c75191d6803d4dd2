"""Counts and lists in words, and programs' output as plain text."""

import re
from collections.abc import Sequence

_ESCAPES = r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*\x07?)?"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def first_few(items: Sequence[str], most: int) -> list[str]:
    """The first `most` items, followed by "and N more" if any were left out."""
    return [*items[:most], *([f"and {len(items) - most:,} more"] if len(items) > most else [])]


def listed(items: Sequence[str], most: int) -> str:
    """The first `most` items joined by commas, followed by "and N more" if any were left out."""
    return " ".join([", ".join(items[:most]), *first_few(items, most)[most:]])


def without_escapes(output: str) -> str:
    """Remove the escape codes that colour a terminal, move its cursor or set its title."""
    return re.sub(_ESCAPES, "", output)


def storable(value: str) -> str:
    """Make storable what quotes a program's output or a file's name, which may hold anything."""
    return value.encode(errors="replace").decode().replace("\0", "")
