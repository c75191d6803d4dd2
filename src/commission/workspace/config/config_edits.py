"""Adding to `.commission.json` while every character that is there stays as it is."""

import json
import os
import re
import stat
from pathlib import Path
from typing import Any

from commission.workspace.state import files

_DECODER = json.JSONDecoder()
_BETWEEN = re.compile(r"[\s,:]*")


class Inserted(dict[str, str]):
    """An addition to a list that goes before the item which is at `place` now."""

    def __init__(self, item: dict[str, str], place: int) -> None:
        super().__init__(item)
        self.place = place


def add(path: Path, additions: dict[str, Any]) -> None:
    """Merge into a valid config, or make one. Objects get new keys and lists new items, by default at their ends."""
    path = Path(os.path.realpath(path))
    raw = path.read_bytes() if path.exists() else b""
    if not raw.strip():
        path.write_text(json.dumps(additions, indent=2) + "\n")
        return
    encoding = json.detect_encoding(raw)
    text = raw.decode(encoding)
    mode = stat.S_IMODE(path.stat().st_mode)
    files.publish(path, _merged(text, text.index("{"), additions).encode(encoding))
    path.chmod(mode)


def _merged(text: str, start: int, additions: Any) -> str:
    """Return the text with the additions merged into the value that begins at `start`."""
    value, end = _DECODER.raw_decode(text, start)
    if value is None:
        return text[:start] + json.dumps(additions) + text[end:]
    if isinstance(additions, list):
        # A single hook may stand without its list.
        if not isinstance(value, list):
            text = f"{text[:start]}[{text[start:end]}]{text[end:]}"
        inserted = sorted(
            (item for item in additions if isinstance(item, Inserted)), key=lambda item: item.place
        )
        for item in reversed(inserted):
            text = _inserted(text, start, item)
        for item in (item for item in additions if not isinstance(item, Inserted)):
            text = _appended(text, start, "", item)
        return text
    for key, addition in additions.items():
        if key in value:
            text = _merged(text, _value_start(text, start, key), addition)
        else:
            text = _appended(text, start, f"{json.dumps(key)}: ", addition)
    return text


def _value_start(text: str, start: int, key: str) -> int:
    """Return where the key's value begins, in the object that begins at `start`."""
    place = start + 1
    while True:
        name, place = _DECODER.raw_decode(text, _skip(text, place))
        place = _skip(text, place)
        if name == key:
            return place
        _, place = _DECODER.raw_decode(text, place)


def _skip(text: str, place: int) -> int:
    between = _BETWEEN.match(text, place)
    return between.end() if between else place


def _inserted(text: str, start: int, item: Inserted) -> str:
    """Put an item into the list that begins at `start`, on a line of its own if the next one has that."""
    place = _skip(text, start + 1)
    for _ in range(item.place):
        place = _skip(text, _DECODER.raw_decode(text, place)[1])
    lead = re.search(r"\r?\n[ \t]*\Z", text[start:place])
    return f"{text[:place]}{json.dumps(item)},{lead[0] if lead else ' '}{text[place:]}"


def _appended(text: str, start: int, label: str, item: object) -> str:
    """Add an item to the object or list that begins at `start`, laid out like those that it has."""
    value, end = _DECODER.raw_decode(text, start)
    last = len(text[: end - 1].rstrip())
    # The line break and the indentation of the first item, if that has a line of its own.
    lead = re.match(r"[ \t]*(\r?\n)\s*?([ \t]*)(?=\S)", text[start + 1 :])
    if not (value and lead):
        return f"{text[:last]}{', ' if value else ''}{label}{json.dumps(item)}{text[last:]}"
    first_indented = re.search(r"\n([ \t]+)\S", text)
    lines = json.dumps(item, indent=first_indented[1] if first_indented else "").split("\n")
    new_line = lead[1] + lead[2]
    return f"{text[:last]},{new_line}{label}{new_line.join(lines)}{text[last:]}"
