"""How much a write may hold."""

from commission.refusal import Code, Refusal, command

NAME = 200
TITLE = 500
TEXT = 64 * 1024
LINKS = 500


def text(field: str, value: str, limit: int) -> str:
    """The value, if it can be stored."""
    if len(value) > limit:
        raise invalid(f"{field} has {len(value):,} characters; the limit is {limit:,}")
    if not is_text(value):
        raise invalid(f"{field} is not UTF-8 text")
    return value


def is_text(value: str) -> bool:
    # Bytes that are not UTF-8 reach Python as lone surrogates, which do not survive this trip.
    return "\0" not in value and value.encode(errors="replace").decode() == value


def invalid(message: str) -> Refusal:
    return Refusal(Code.INVALID, message, hint=command("add", "--help"))
