"""Durations as people type and read them."""

import re
import time

from commission.refusal import Code, Refusal, command

_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
LONGEST = 3650 * _UNITS["d"]


def parse(text: str) -> float:
    """The number of seconds in a duration such as `90s`, `15m`, `8h`, `7d` or a bare number."""
    match = re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]{1,6})?) ?([smhd]?)", text.strip().lower())
    if match and (seconds := float(match[1]) * _UNITS[match[2] or "s"]) <= LONGEST:
        return seconds
    raise Refusal(
        Code.INVALID,
        f"{text!r} is not a duration: write 90s, 15m, 8h or 7d, up to ten years",
        hint=command("claim", "--help"),
    )


def spell(seconds: float) -> str:
    """Format a number of seconds for people, such as `5.2ms`, `90s` or `3h`."""
    if seconds < 0.01:
        return f"{seconds * 1000:.1f}ms"
    if seconds < 1:
        return f"{seconds * 1000:.0f}ms"
    for unit, size in _UNITS.items():
        if size > 1 and seconds >= 2 * size:
            return f"{seconds / size:.0f}{unit}"
    return f"{seconds:.1f}s" if seconds < 10 else f"{seconds:.0f}s"


def left(until: float | None) -> str:
    """The time left on a lease, in words. `until` is its end in seconds since 1970, or None if it has no end."""
    return "no expiry" if until is None else f"{spell(max(1.0, until - time.time()))} left"
