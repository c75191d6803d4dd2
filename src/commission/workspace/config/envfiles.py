"""Reading and rewriting env files. A message names a file and a line, never a value."""

import codecs
import io
import json
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from dotenv.parser import Binding, parse_stream

from commission.refusal import Code, Refusal

LIMIT = 1 << 20
# Looked up now, so that the daemon loads the codec once for all its workers.
codecs.lookup("utf-8-sig")

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]*")
_REFERENCE = re.compile(r"\$\{(\w+)(?::?-([^{}]*))?\}")
_NEEDS_NO_QUOTES = re.compile(r"[\w./:@%+,=-]*", re.ASCII)
# The start of an assignment in any dialect, such as YAML's, fish's or PowerShell's.
_ANY_ASSIGNMENT = re.compile(
    r"\s*(?:(?:export|set|setenv|declare|readonly)\s+(?:-\w+\s+)?|\$env:)?([A-Za-z_][\w.-]*)(?:\s*(?::{1,2}=|[?+]=|=>|[=:])|\s)\s*"
)
_CLEAR_ASSIGNMENT = re.compile(r"\s*(export\s+)?\w{3,}\s*[=:]", re.ASCII)
_BEFORE_NAME = re.compile(r"\s*(export\s+)?")
_QUOTED = re.compile(r'"([^"\n]+)"(?!\s*:)')
_LONGEST_COMMAND = 8192
_MOST_CACHED = 16
_SHELL_SYNTAX = re.compile(r"[;\\]|\s\w+=")
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")


@dataclass(frozen=True)
class EnvEntry:
    """One assignment in an env file, or what stands between two."""

    # As it is written, with the blank lines before it and its line end.
    text: str
    line: int
    name: str = ""
    value: str = ""
    # False in another dialect or encoding. The name and the value are then guesses.
    is_understood: bool = True

    @property
    def written_value(self) -> str:
        return self.text.partition("=")[2].strip()


def read(path: Path) -> str:
    """The file's text, with no BOM and with plain line ends. Empty unless it is a regular file."""
    return _read(path)[0]


def look_at(path: Path) -> str:
    """The text of a file of any size, which commission neither copies nor changes. Empty if it cannot be read."""
    try:
        text = _read(path, limited=False)[0]
    except Refusal:
        return ""
    if len(text) <= LIMIT:
        return text
    # It may be an archive or a database, and masking all its bytes would take minutes.
    lines = text.split("\n")
    return "\n".join(line for line in lines if not _NOT_TEXT.search(line) or _CLEAR_ASSIGNMENT.match(line))


# One command reads the same text to copy it, to export from it and to mask it.
@lru_cache(maxsize=_MOST_CACHED)
def entries(text: str) -> tuple[EnvEntry, ...]:
    return tuple(_parse(text))


def _parse(text: str) -> Iterator[EnvEntry]:
    bindings = parse_stream(io.StringIO(text))
    for binding in bindings:
        raw = binding.original.string
        line = binding.original.line + raw[: len(raw) - len(raw.lstrip())].count("\n")
        in_backticks = bool(binding.key) and raw.partition("=")[2].lstrip(" \t").startswith("`")
        if in_backticks and raw.count("`") == 1:
            # Node's dotenv lets such a value run over several lines.
            for following in bindings:
                raw += following.original.string
                if "`" in following.original.string:
                    break
        if in_backticks or _is_foreign(binding):
            yield EnvEntry(raw, line, *_guess(raw), is_understood=False)
        elif binding.key and binding.value is not None:
            yield EnvEntry(raw, line, binding.key, binding.value)
        else:
            yield EnvEntry(raw, line)


def variables(text: str, path: Path, known: Mapping[str, str] | None = None) -> dict[str, str]:
    """The variables on the lines that are understood.

    Outside single quotes, `${NAME}` and `${NAME:-default}` stand for an earlier variable, or one that is `known`.
    """
    found: dict[str, str] = {}
    room = LIMIT

    def expand(match: re.Match[str]) -> str:
        nonlocal room
        value = found.get(match[1], (known or {}).get(match[1]))
        value = (match[0] if value is None else value) if match[2] is None else value or match[2]
        room -= len(value)
        if room < 0:
            raise _bad(path, f"its ${{NAME}} references grow past {LIMIT:,} characters")
        return value

    for entry in entries(text):
        if entry.name and entry.is_understood:
            literal = entry.written_value.startswith("'")
            found[entry.name] = entry.value if literal else _REFERENCE.sub(expand, entry.value)
    return found


def names(path: Path) -> set[str]:
    """The names that a file sets, also on lines of another dialect."""
    return {entry.name for entry in entries(read(path)) if entry.name}


def foreign_lines(text: str) -> list[int]:
    """The numbers of the lines that are in another dialect or encoding."""
    return [entry.line for entry in entries(text) if not entry.is_understood]


def require_understood(text: str, path: Path) -> None:
    if lines := foreign_lines(text):
        raise _bad(path, f"line {lines[0]} is not NAME=value")


def possible_secrets(path: Path) -> list[tuple[str, str]]:
    """Return every name and value in an env file, including overridden ones and guesses at foreign lines."""
    return list(_possible_secrets(look_at(path)))


@lru_cache(maxsize=_MOST_CACHED)
def _possible_secrets(text: str) -> tuple[tuple[str, str], ...]:
    found = []
    for entry in entries(text):
        found.append((entry.name, entry.value))
        found += _as_a_shell_reads(entry.text)
        # For make and some libraries any `#` starts a comment. What is left may be a plain word, so it gets no name.
        if "#" in entry.value and not entry.written_value.startswith(("'", '"')):
            found.append(("", entry.value.partition("#")[0]))
        if not entry.is_understood:
            # An open quote may have swallowed other assignments, and a value may be JSON.
            for line in entry.text.splitlines():
                found += [_guess(line), _guess(line.partition(" #")[0]), ("", line.strip())]
            found += ((entry.name, quoted) for quoted in _QUOTED.findall(entry.value))
    return tuple(dict.fromkeys(pair for pair in found if pair[1]))


def with_values(text: str, values: Mapping[str, str], path: Path) -> str:
    """Return the text with these variables set. Existing ones are replaced in place, new ones appended."""
    lines = []
    replaced = set()
    for entry in entries(text):
        raw = entry.text
        # Where a foreign value ends is a guess. It stays, and the new one comes later and wins.
        if entry.name in values and (entry.is_understood or "\n" not in raw.strip()):
            lead = _BEFORE_NAME.match(raw)
            raw = f"{lead[0] if lead else ''}{_line(entry.name, values[entry.name], path)}"
            replaced.add(entry.name)
        lines.append(raw)
    if lines and not lines[-1].endswith("\n"):
        lines.append("\n")
    return "".join(
        lines + [_line(name, value, path) for name, value in values.items() if name not in replaced]
    )


def content_with(path: Path, values: Mapping[str, str]) -> bytes:
    """The file's bytes with these variables set, in the encoding that it has."""
    text, encoding = _read(path)
    if not values and path.is_file():
        return path.read_bytes()
    return with_values(text, values, path).encode(encoding.removesuffix("-sig"), "surrogateescape")


def _read(path: Path, *, limited: bool = True) -> tuple[str, str]:
    try:
        # Opening a named pipe would wait for a writer.
        if not path.is_file():
            return "", "utf-8"
        with path.open("rb") as file:
            raw = file.read(LIMIT + 1 if limited else -1)
    except OSError as error:
        raise _bad(path, str(error.strerror)) from None
    if limited and len(raw) > LIMIT:
        raise _bad(path, f"it is larger than {LIMIT:,} bytes")
    encoding = json.detect_encoding(raw)
    errors = "surrogateescape" if encoding.startswith("utf-8") else "replace"
    return io.TextIOWrapper(io.BytesIO(raw), encoding, errors).read(), encoding


def _is_foreign(binding: Binding) -> bool:
    if binding.key is None:
        return binding.error
    if binding.value is None:
        return not binding.original.string.lstrip().startswith("export ")
    return not _NAME.fullmatch(binding.key) or bool(_NOT_TEXT.search(binding.value))


def _as_a_shell_reads(text: str) -> list[tuple[str, str]]:
    """The assignments in text that a shell reads otherwise than dotenv: with `;` or `\\`, or several in a line."""
    if len(text) > _LONGEST_COMMAND or not _SHELL_SYNTAX.search(text.strip()):
        return []
    words = shlex.shlex(text, posix=True, punctuation_chars=";")
    words.whitespace_split = True
    try:
        pairs = [word.partition("=")[::2] for word in words]
    except ValueError:
        return []
    return [(name, re.sub(r"\\([$`])", r"\1", value)) for name, value in pairs if _NAME.fullmatch(name)]


def _guess(text: str) -> tuple[str, str]:
    start = _ANY_ASSIGNMENT.match(text.rstrip())
    name, rest = (start[1], text[start.end() :]) if start else ("", text)
    return name, rest.strip().strip("'\"`").strip()


def _line(name: str, value: str, path: Path) -> str:
    """Format `NAME=value`, quoted so that dotenv and a shell read the same value and neither runs any of it."""
    if _NEEDS_NO_QUOTES.fullmatch(value):
        return f"{name}={value}\n"
    if not re.search(r"['\\\r]", value):
        return f"{name}='{value}'\n"
    if not re.search(r"[$`\r]", value):
        return '{}="{}"\n'.format(name, value.replace("\\", "\\\\").replace('"', '\\"'))
    raise _bad(
        path, f"no quoting keeps {name} intact: it mixes ' or \\ with $ or `, or has a carriage return"
    )


def _bad(path: Path, reason: str) -> Refusal:
    return Refusal(
        Code.BAD_ENV_FILE, f"cannot use {path}: {reason}", hint=shlex.join(["ls", "-l", str(path)])
    )
