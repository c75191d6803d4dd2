"""The forms in which programs print a secret."""

import base64
import json
import os
from collections.abc import Iterable, Iterator
from functools import lru_cache
from urllib.parse import quote, quote_plus

from commission.workspace.config.secrets import Secret

# Shorter parts or encodings of a value would match ordinary output all the time.
_SHORTEST_PART = 4
_SHORTEST_LINE = 8
# A refusal stops work, so it takes more than masking does: a PIN's digits are in many a commit by chance.
_SHORTEST_GUARDED = 6

# What stands between a name and its value in env files, shells, YAML, JSON and the output of Python, Node and PHP.
_AFTER_NAME = (
    "=",
    '="',
    "='",
    " = ",
    ' = "',
    " = '",
    ": ",
    ': "',
    ": '",
    '":"',
    '": "',
    "': '",
    "] => ",
    "' => '",
)


def to_mask(secrets: Iterable[Secret]) -> dict[bytes, bytes]:
    """Map each byte string that is to be masked to what is shown in its place."""
    in_context: dict[bytes, bytes] = {}
    anywhere: dict[bytes, bytes] = {}
    for secret in secrets:
        if not secret.is_common:
            anywhere |= dict.fromkeys(_forms(secret.value), b"***")
            continue
        for before, after in _contexts(secret):
            in_context[os.fsencode(before + secret.value + after)] = os.fsencode(f"{before}***{after}")
    return in_context | anywhere


def to_guard(secrets: Iterable[Secret]) -> dict[bytes, str]:
    """Map each byte string that may be neither shipped nor stored to its variable's name."""
    return {
        form: secret.name or "a line of an env file"
        for secret in secrets
        if not secret.is_common and len(secret.value.strip()) >= _SHORTEST_GUARDED
        for form in _forms(secret.value)
        # Of a value with several lines, one such as `-----BEGIN PRIVATE KEY-----` gives nothing away.
        if form == os.fsencode(secret.value) or (len(form) >= _SHORTEST_LINE and b" " not in form)
    }


def _contexts(secret: Secret) -> list[tuple[str, str]]:
    if secret.is_in_url:
        return [(":", "@"), ("password=", "")]
    # A short pattern slows the search for all others down.
    in_a_url = [(":", "@")] if len(secret.value) >= _SHORTEST_PART else []
    return [*in_a_url, *((secret.name + between, "") for between in _AFTER_NAME if secret.name)]


@lru_cache(maxsize=256)
def _forms(value: str) -> frozenset[bytes]:
    raw = os.fsencode(value)
    escaped = json.dumps(value)[1:-1]
    spellings = {
        quote(raw),
        quote(raw, safe=""),
        quote(raw, safe="!*'()"),
        quote_plus(raw),
        escaped,
        escaped.replace("/", "\\/"),
        json.dumps(value, ensure_ascii=False)[1:-1],
        # The value as it is written between quotes in an env file.
        value.replace("\\", "\\\\").replace("'", "\\'"),
    }
    if value != raw.decode(errors="ignore"):
        # The value is not UTF-8, and a program prints it as it has decoded it.
        spellings |= {raw.decode("latin-1"), raw.decode(errors="replace")}
    parts = {*map(os.fsencode, spellings), *_base64(raw), *(line.strip() for line in raw.splitlines())}
    return frozenset({raw} | {part for part in parts if len(part) >= _SHORTEST_PART})


def _base64(raw: bytes) -> Iterator[bytes]:
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        yield encode(raw).rstrip(b"=")
        # Inside a longer text the value may start at any of three offsets, and shares a letter with
        # its neighbour at each end.
        for offset, first in ((0, 0), (1, 2), (2, 3)):
            yield encode(bytes(offset) + raw)[first : (offset + len(raw)) * 4 // 3]
    # The `base64` program and OpenSSL break their lines. A short last line says too little to mask.
    whole = base64.b64encode(raw)[: len(raw) * 4 // 3]
    for width in (64, 76):
        lines = (whole[start : start + width] for start in range(0, len(whole), width))
        yield from (line for line in lines if len(line) >= _SHORTEST_LINE)
