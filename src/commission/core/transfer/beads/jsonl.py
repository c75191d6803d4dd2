"""Parsing a Beads file, which has one JSON object on each line."""

import io
import json
import re
from dataclasses import dataclass, field
from typing import Any

from commission.core.model import validation
from commission.core.transfer.beads.problems import Findings
from commission.refusal import command

MOST_BYTES = 1 << 30
DEEPEST = 100
# NUL, and half of a surrogate pair, can be written in JSON but are not text.
_SUSPECT = re.compile(r"\\u(?:0000|[dD][89a-fA-F])")


@dataclass
class Lines:
    # Each entry is paired with its line number.
    issues: list[tuple[int, dict[str, Any]]] = field(default_factory=list)
    memories: list[tuple[int, dict[str, Any]]] = field(default_factory=list)
    # The numbers of the lines that match `_SUSPECT`. Only their texts need to be checked one by one.
    suspect: set[int] = field(default_factory=set)


def read(raw: bytes, findings: Findings) -> Lines:
    if len(raw) > MOST_BYTES:
        raise validation.invalid(
            f"the file is larger than {MOST_BYTES >> 30} GiB", hint=command("import beads", "--help")
        )
    try:
        text = raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError as error:
        number = raw.count(b"\n", 0, error.start) + 1
        raise validation.invalid(
            f"line {number} is not UTF-8 text", hint=command("import beads", "--help")
        ) from None
    if re.match(r"\s*(\[|\{\s*\n)", text):
        message = "the file is one JSON document, where Beads writes one issue a line. Use `bd export`"
        raise validation.invalid(message, hint=command("import beads", "--help"))
    lines, decode = Lines(), json.JSONDecoder().decode
    any_suspect = _SUSPECT.search(text) is not None
    # Not `splitlines`: a text may hold other characters that end a line.
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        try:
            entry = decode(line)
        except (ValueError, RecursionError) as error:
            if line.strip():
                findings.problem(number, _id_in(line), _unreadable(line, error))
            continue
        if type(entry) is not dict:
            findings.problem(number, "", "it is not a JSON object")
        elif (
            len(line) > 2 * DEEPEST
            and line.count("[") + line.count("{") > DEEPEST
            and validation.deeper_than(entry, DEEPEST)
        ):
            findings.problem(number, _id_in(line), f"it is nested more than {DEEPEST} deep")
        elif (kind := entry.pop("_type", "issue")) == "issue" and ("id" in entry or "_schema" not in entry):
            lines.issues.append((number, entry))
            if any_suspect and _SUSPECT.search(line):
                lines.suspect.add(number)
        elif kind == "memory":
            lines.memories.append((number, entry))
        elif "_schema" not in entry:
            findings.problem(number, _id_in(line), f"Beads has no line of the _type {kind!a}")
    return lines


def _unreadable(line: str, error: Exception) -> str:
    if line.startswith(("<<<<<<<", "=======", ">>>>>>>", "|||||||")):
        return "it is a marker of a merge conflict"
    if isinstance(error, json.JSONDecodeError):
        return f"it is not JSON: {error.msg} at column {error.pos + 1}"
    return "it is nested too deeply" if isinstance(error, RecursionError) else f"it is not JSON: {error}"


def _id_in(line: str) -> str:
    found = re.search(r'"id":\s*"([^"\\]{1,200})"', line)
    return found[1] if found else ""
