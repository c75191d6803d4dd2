"""The bytes that a terminal does not show, and that may stand inside a secret: escape codes, and UTF-16's zeros."""

from bisect import bisect_left, bisect_right

TYPE_CHECKING = False
if TYPE_CHECKING:
    import re

# The sequences that set colours, titles and character sets. The bounds keep a search linear.
_HIDDEN = rb"\x1b(?:\[[0-?]{0,64}[ -/]?[@-~]|\][^\x07\x1b]{0,256}(?:\x07|\x1b\\)|[()][0-~])|\0\0*"
_UNFINISHED = rb"\x1b(?:\[[0-?]{0,64}[ -/]?|[()])?\Z"
_LONGEST_UNFINISHED = 68


def shown(data: bytes) -> bytes:
    return _compiled(_HIDDEN).sub(b"", data) if b"\x1b" in data else data.translate(None, b"\0")


def colours(data: bytes) -> bytes:
    """Only the codes in the data that set colours, so that the text after a mask looks as it would have."""
    return b"".join(code for code in _compiled(_HIDDEN).findall(data) if code.endswith(b"m"))


def unfinished(data: bytes) -> int:
    """Return the offset of an escape code that the data ends in the middle of, else `len(data)`."""
    found = _compiled(_UNFINISHED).search(data, max(0, len(data) - _LONGEST_UNFINISHED))
    return found.start() if found else len(data)


class Offsets:
    """Translates offsets in `shown(data)` to offsets in `data`."""

    def __init__(self, data: bytes) -> None:
        # Where each hidden run stands in the shown text, and how many bytes are hidden before and after it.
        self._places: list[int] = []
        self._hidden = [0]
        for run in _compiled(_HIDDEN).finditer(data):
            self._places.append(run.start() - self._hidden[-1])
            self._hidden.append(self._hidden[-1] + len(run[0]))

    def start(self, offset: int) -> int:
        return offset + self._hidden[bisect_right(self._places, offset)]

    def end(self, offset: int) -> int:
        return offset + self._hidden[bisect_left(self._places, offset)]


def _compiled(pattern: bytes) -> "re.Pattern[bytes]":
    # Loading `re` would be a third of a keeper's start, for which its agent waits.
    import re

    return re.compile(pattern)
