"""Reading and rewriting env files. A message names a file and a line, never a value."""

import codecs
import io
import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

from dotenv.parser import Binding, parse_stream

from commission.refusal import Code, Refusal

LIMIT = 1 << 20
# Looked up now, so that the daemon loads the codec once for all its workers.
_ENCODING = codecs.lookup("utf-8-sig").name

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]*")
_REFERENCE = re.compile(r"\$\{(\w+)\}")
_NEEDS_NO_QUOTES = re.compile(r"[\w./:@%+,=-]*", re.ASCII)


def read(path: Path) -> str:
    """The file's text, with no BOM and with plain line ends. Empty if there is no file."""
    try:
        with path.open(encoding=_ENCODING) as file:
            text = file.read(LIMIT + 1)
    except FileNotFoundError:
        return ""
    except UnicodeDecodeError:
        raise _bad(path, "it is not UTF-8 text") from None
    except OSError as error:
        raise _bad(path, str(error.strerror)) from None
    if len(text) > LIMIT:
        raise _bad(path, f"it is longer than {LIMIT:,} characters")
    return text


def variables(text: str, path: Path) -> dict[str, str]:
    """Parse an env file's text. Outside single quotes, `${NAME}` expands to an earlier variable of the file."""
    found: dict[str, str] = {}
    room = LIMIT

    def expand(match: re.Match[str]) -> str:
        nonlocal room
        room -= len(value := found.get(match[1], match[0]))
        if room < 0:
            raise _bad(path, f"its ${{NAME}} references grow past {LIMIT:,} characters")
        return value

    for binding in _bindings(text):
        if _is_bad(binding):
            raw = binding.original.string
            line = binding.original.line + raw[: len(raw) - len(raw.lstrip())].count("\n")
            raise _bad(path, f"line {line} is not NAME=value")
        if binding.key and binding.value is not None:
            literal = binding.original.string.partition("=")[2].lstrip().startswith("'")
            found[binding.key] = binding.value if literal else _REFERENCE.sub(expand, binding.value)
    return found


def possible_secrets(path: Path) -> list[tuple[str, str]]:
    """Return every name and value in an env file, including overridden ones and lines that do not parse."""
    try:
        with path.open(encoding=_ENCODING, errors="surrogateescape") as file:
            text = file.read(LIMIT)
    except OSError:
        return []
    found = []
    for binding in _bindings(text):
        if _is_bad(binding):
            name, _, value = binding.original.string.strip().partition("=")
            found.append((name, value.strip("'\" ")) if value else ("", name))
        elif binding.key and binding.value:
            found.append((binding.key, binding.value))
    return found


def with_values(text: str, values: Mapping[str, str], path: Path) -> str:
    """Return the text with these variables set. Existing ones are replaced in place, new ones appended."""
    lines = []
    replaced = set()
    for binding in _bindings(text):
        raw = binding.original.string
        if binding.key and binding.key in values:
            lead = re.match(r"\s*(export\s+)?", raw)
            raw = f"{lead[0] if lead else ''}{_line(binding.key, values[binding.key], path)}"
            replaced.add(binding.key)
        lines.append(raw)
    if lines and not lines[-1].endswith("\n"):
        lines.append("\n")
    return "".join(
        lines + [_line(name, value, path) for name, value in values.items() if name not in replaced]
    )


def _bindings(text: str) -> Iterator[Binding]:
    return parse_stream(io.StringIO(text))


def _is_bad(binding: Binding) -> bool:
    if binding.key is None:
        return binding.error
    if binding.value is None:
        return not binding.original.string.lstrip().startswith("export ")
    return not _NAME.fullmatch(binding.key) or "\0" in binding.value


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
