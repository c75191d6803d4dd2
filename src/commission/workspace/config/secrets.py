"""Which values are secret, and the forms in which programs print them."""

import base64
import json
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from urllib.parse import quote, quote_plus, unquote

_SECRET_NAME = re.compile(
    r"SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|APIKEY|TOKEN(?![A-Z])"
    r"|(?<![A-Z])(KEYS?|PASS|PAT|PIN|AUTH|AUTHORIZATION|SALT|COOKIE|DSN|PRIVATE)(?![A-Z])|_PWD$"
)
# A name that ends like this holds a fact about a secret, not the secret.
_ABOUT_A_SECRET = re.compile(r"_(SOCK|FILE|PATH|DIR|ENABLED|DISABLED|REQUIRED|TTL|LENGTH)$|^GIT_CONFIG_KEY_")
_PLAINLY_PUBLIC = re.compile(
    r"true|false|development|production|staging|testing|localhost|127\.0\.0\.1|0\.0\.0\.0|warning|verbose"
    r"|disabled|enabled|postgres|postgresql|https?://(localhost|127\.0\.0\.1)(:[0-9]+)?/?",
    re.IGNORECASE,
)
_AFTER_USER = re.compile(r"://[^/:@]*:(.+)")
_IN_QUERY = re.compile(r"[?&;](?:password|pwd|token|key|secret)=([^&;\s]+)", re.IGNORECASE)

# Shorter values, and shorter parts or encodings of one, would match ordinary output all the time.
_SHORTEST_VALUE = 8
_SHORTEST_PART = 4

_SHORTEST_GUARDED = 6
_STOCK = frozenset(
    """secret password passwd changeme change-me change_me example default testing placeholder undefined
    minioadmin redacted""".split()  # noqa: SIM905
)
# Under the first kind of name even a plain word is a secret. Under the second it is not, as in `SORT_KEY=created_at`.
_SURELY_SECRET_NAME = re.compile(
    r"(SECRET|PASSW(OR)?D|PASSPHRASE|TOKEN|PASS|PAT|PIN|SALT|PWD|(API|SECRET|PRIVATE|ACCESS)_?KEY)S?_?[0-9]*$"
)
_LIKELY_SECRET_NAME = re.compile(r"SECRET|PASSW(OR)?D|KEYS?_?[0-9]*$")
_PLAIN_WORDS = re.compile(r"[a-z_]{1,15}[0-9]?")
_LONG_RUN = re.compile(r"[A-Za-z0-9]{10,}")
# An address, a path or a file's name, or several words.
_PLACE_OR_PROSE = re.compile(r"[/.@ ]")
_LONGEST_ORDINARY = 15


def patterns(
    from_files: Iterable[tuple[str, str]],
    inherited: Mapping[str, str],
    public: Collection[str],
    harmless: Collection[str],
) -> list[bytes]:
    """Return the byte strings to mask: each secret value, in every form in which it may be printed.

    `public` names variables, and `harmless` lists values, that stay readable unless the name looks secret.
    """
    values: set[str] = set()
    for name, value in from_files:
        plain = name in public or value in harmless or len(value) < _SHORTEST_VALUE or _is_public(value)
        if secret_like(name) or not plain:
            values.add(value)
        values.update(_passwords(value))
    for name, value in inherited.items():
        if secret_like(name) and len(value) >= _SHORTEST_PART and not _is_public(value):
            values.add(value)
        values.update(_passwords(value))
    return [form for value in values if value.strip() for form in _forms(value)]


def guarded(
    from_files: Iterable[tuple[str, str]],
    inherited: Mapping[str, str],
    public: Collection[str],
    harmless: Collection[str],
) -> dict[bytes, str]:
    """Map each form of each value that may be neither shipped nor stored to its variable's name.

    These are fewer than what is masked. Masking an ordinary word costs little, but refusing it stops work.
    """
    names: dict[str, str] = {}
    inherited_secrets = [
        (name, value) for name, value in inherited.items() if secret_like(name) or "@" in value
    ]
    for from_a_file, pairs in ((False, inherited_secrets), (True, from_files)):
        for name, value in pairs:
            if name in public or value in harmless:
                continue
            if (from_a_file or secret_like(name)) and _is_guarded(name, value):
                names[value] = name or "a line of an env file"
            names |= {password: name for password in _passwords(value) if _is_guarded("PASSWORD", password)}
    return {
        form: name
        for value, name in names.items()
        for form in _forms(value)
        # Of a value with several lines, one such as `-----BEGIN PRIVATE KEY-----` gives nothing away.
        if form == os.fsencode(value) or (len(form) >= _SHORTEST_VALUE and b" " not in form)
    }


def secret_like(name: str) -> bool:
    return bool(_SECRET_NAME.search(name.upper())) and not _ABOUT_A_SECRET.search(name.upper())


def _is_public(value: str) -> bool:
    return bool(_PLAINLY_PUBLIC.fullmatch(value))


def _is_guarded(name: str, value: str) -> bool:
    if len(value.strip()) < _SHORTEST_GUARDED or value.lower() in _STOCK or _is_public(value):
        return False
    if secret_like(name) and _SURELY_SECRET_NAME.search(name.upper()):
        return True
    if secret_like(name) and _LIKELY_SECRET_NAME.search(name.upper()) and not _PLAIN_WORDS.fullmatch(value):
        return True
    if any(map(_looks_random, _LONG_RUN.findall(value))):
        return True
    return len(value) > _LONGEST_ORDINARY and not _PLACE_OR_PROSE.search(value)


def _looks_random(run: str) -> bool:
    """Whether a run of letters and digits is neither a word, nor a word with a number, nor a short number."""
    return len(run) > 24 or not re.fullmatch(
        r"(?:[A-Z]?[a-z]{2,}+){1,4}[0-9]{0,4}|[A-Z]+[0-9]{0,4}|[0-9]{1,15}", run
    )


def _passwords(value: str) -> Iterator[str]:
    # Cut at the last @ first: a pattern that looked for it would take quadratic time.
    logins = (each for word in value.split() for each in _AFTER_USER.findall(word.rpartition("@")[0]))
    for password in (*logins, *_IN_QUERY.findall(value)):
        yield from (password, unquote(password))


def _forms(value: str) -> set[bytes]:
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
    parts = {*map(os.fsencode, spellings), *_base64(raw), *(line.strip() for line in raw.splitlines())}
    return {raw} | {part for part in parts if len(part) >= _SHORTEST_PART}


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
        yield from (line for line in lines if len(line) >= _SHORTEST_VALUE)
