"""Limits on the size of a write, and the checks of single values."""

import json
import re
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from enum import StrEnum
from typing import Any, TypeVar

from commission.core.model.context import Context
from commission.core.model.inputs import When
from commission.core.model.records import SECOND, microseconds
from commission.refusal import Code, Refusal, command
from commission.text import durations

NAME = 200
TITLE = 500
LINE = 2048
TEXT = 64 * 1024
# The most labels, criteria, globs, choices or options that one task, question or field may have.
ITEMS = 100
LINKS = 500
URLS = 32
URL_TITLE = 512
FIELDS = 64
OTHERS = 500
NESTING = 32
ESTIMATE = 10 * 365 * 24 * 60

_Word = TypeVar("_Word", bound=StrEnum)


def text(field: str, value: str, limit: int = TEXT) -> str:
    """Return the value, or refuse it if it is longer than `limit` or is not text that can be stored."""
    if len(value) > limit:
        raise invalid(f"{field} has {len(value):,} characters; the limit is {limit:,}")
    if not is_text(value):
        raise invalid(f"{field} is not UTF-8 text")
    return value


def filled(field: str, value: str, limit: int = TEXT) -> str:
    """Strip the value and check it with `text`. An empty value is refused."""
    if not value.strip():
        raise invalid(f"{field} is empty")
    return text(field, value.strip(), limit)


def optional(field: str, value: str | None, limit: int = TEXT) -> str | None:
    """Strip the value and check it with `text`. An empty value becomes None."""
    return text(field, (value or "").strip(), limit) or None


def identifier(field: str, value: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,63}", value):
        raise invalid(f"{field} {value[:80]!r} is not a name: use up to 64 letters, digits, _, . and -")
    return value


def count(field: str, items: Collection[Any], limit: int = ITEMS) -> None:
    """Refuse a list of more than `limit` items, or a string that was passed in place of a list."""
    if isinstance(items, str):
        raise invalid(f"{field} takes a list")
    if len(items) > limit:
        raise invalid(f"{field}: {len(items):,} is more than the limit of {limit:,}")


def word(field: str, kind: type[_Word], value: str) -> _Word:
    """The member of the enum `kind` that the value names. Any other value is refused."""
    try:
        return kind(value)
    except ValueError:
        raise invalid(f"{field} {value!r} is none of {', '.join(kind)}") from None


def known(given: Iterable[str], shape: type) -> None:
    """Refuse any key that the TypedDict `shape` does not declare."""
    if unknown := [name for name in given if name not in shape.__annotations__]:
        raise invalid(f"there is no {min(unknown)!r}; there are {', '.join(shape.__annotations__)}")


def document(field: str, value: Mapping[str, Any]) -> str:
    """Encode the value as JSON, or refuse it if it is too deep, too long or cannot be encoded."""
    if deeper_than(value, NESTING):
        raise invalid(f"{field} is nested more than {NESTING} deep")
    try:
        return text(field, json.dumps(value, allow_nan=False, ensure_ascii=False))
    except (TypeError, ValueError) as error:
        raise invalid(f"{field} is not JSON: {error}") from None


def deeper_than(value: Mapping[str, Any], depth: int) -> bool:
    level: list[Any] = [value]
    for _ in range(depth):
        parts = (each.values() if isinstance(each, dict) else each for each in level)
        if not (level := [part for each in parts for part in each if isinstance(part, dict | list | tuple)]):
            return False
    return True


def url(value: str) -> str:
    """Check an http or https URL, and normalise it by the URL standard so that one page has one spelling."""
    from pydantic_core import Url, ValidationError

    try:
        parsed = Url(text("a URL", value.strip(), LINE))
    except ValidationError:
        parsed = None
    if parsed is None or parsed.scheme not in ("http", "https"):
        raise invalid("a URL starts with http:// or https://, and names a host")
    if parsed.password:
        raise invalid("the URL holds a password, which would be stored for all to read")
    return text("a URL", str(parsed), LINE)


def actor(ctx: Context) -> str:
    """The caller's name, checked so that it can be stored or compared in SQL."""
    return text("the actor's name", ctx.actor.name, NAME)


def time(ctx: Context, field: str, when: When, *, ahead: bool) -> int:
    """Convert a time or a duration to microseconds since 1970.

    A duration counts from now: forwards if `ahead` is set, otherwise backwards. A time without a zone is
    local.
    """
    try:
        if isinstance(when, str) and not re.match(r"\s*\d{4}-", when):
            return ctx.now() + round(durations.parse(when) * SECOND) * (1 if ahead else -1)
        exact = datetime.fromisoformat(when.strip().upper()) if isinstance(when, str) else when
        return microseconds(exact.astimezone())
    except (Refusal, ValueError, OverflowError):
        examples = "a duration such as 8h or 7d, or a time such as 2030-01-31 or 2030-01-31T09:00+01:00"
        raise invalid(f"{field} {when!r} is not {examples}") from None


def is_text(value: str) -> bool:
    # Bytes that are not UTF-8 reach Python as lone surrogates, which encoding and decoding does not preserve.
    return "\0" not in value and (value.isascii() or value.encode(errors="replace").decode() == value)


def invalid(message: str, *, hint: str | None = None) -> Refusal:
    return Refusal(Code.INVALID, message, hint=hint or command("--help"))
