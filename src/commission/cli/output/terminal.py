"""Writing to the caller's streams. Control characters in text are escaped, and only a terminal gets colour."""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice

from commission.host import polling
from commission.refusal import Refusal
from commission.text import json_output

OUT, ERR = 1, 2
_AT_ONCE = 200

# A piece of text and its style.
Cell = str | tuple[str, str]

_STYLES = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33", "blue": "34", "cyan": "36"}
# Control characters, and the ones that reorder the text around them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def write(stream: int, data: str | bytes) -> bool:
    """Write all the data, unescaped. Return False if nobody reads the stream any more.

    That case does not raise, since a closed pipe is no reason to stop half-way through a change.
    """
    view = memoryview(data.encode(errors="backslashreplace") if isinstance(data, str) else data)
    while view:
        try:
            view = view[os.write(stream, view) :]
        except BlockingIOError:
            polling.await_room(stream)
        except OSError:
            if stream == ERR or isinstance(sys.exception(), BrokenPipeError):
                return False
            raise
    return True


def read_input(most: int) -> bytes:
    with open(0, "rb", closefd=False) as stream:
        return stream.read(most)


def printable(text: str) -> str:
    return text if text.isprintable() else _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def interactive(stream: int) -> bool:
    return os.isatty(stream) and os.environ.get("TERM") != "dumb"


def columns(stream: int) -> int:
    with suppress(OSError):
        return os.get_terminal_size(stream).columns or 80
    return 80


def styled(stream: int, cells: Iterable[Cell]) -> str:
    colour = interactive(stream) and not os.environ.get("NO_COLOR")
    parts = []
    for cell in cells:
        text, style = (cell, "") if isinstance(cell, str) else cell
        parts.append(
            f"\x1b[{_STYLES[style]}m{printable(text)}\x1b[0m"
            if colour and style and text
            else printable(text)
        )
    return "".join(parts)


def line(stream: int, *cells: Cell) -> None:
    write(stream, styled(stream, cells) + "\n")


def lines(stream: int, each: Iterable[Iterable[Cell]]) -> None:
    write(stream, "".join(styled(stream, cells) + "\n" for cells in each))


def text(page: str) -> None:
    lines(OUT, ([each.expandtabs()] for each in page.replace("\r\n", "\n").removesuffix("\n").split("\n")))


def say(*cells: Cell) -> None:
    """Print a remark on stderr, so that stdout has only the result."""
    line(ERR, *cells)


def table(header: Sequence[str], rows: Sequence[Sequence[Cell]], empty: str | None = None) -> None:
    """Print aligned columns, the last one cut to fit on a terminal. With no rows, say `empty` instead."""
    if not rows:
        if empty:
            say(empty)
        return
    texts = [
        [printable(cell if isinstance(cell, str) else cell[0]) for cell in row] for row in (header, *rows)
    ]
    widths = [max(map(width, column)) for column in list(zip(*texts, strict=True))[:-1]]
    if not interactive(OUT):
        padded = (
            [text + " " * (size - width(text)) for text, size in zip(row, widths, strict=False)] + row[-1:]
            for row in texts
        )
        write(OUT, "".join("  ".join(row).rstrip() + "\n" for row in padded))
        return
    room = max(12, columns(OUT) - sum(widths) - 2 * len(widths))
    shown = []
    for row, plain in zip(([(name, "dim") for name in header], *rows), texts, strict=True):
        fitted = [
            *(text + " " * (size - width(text) + 2) for text, size in zip(plain, widths, strict=False)),
            cut(plain[-1], room),
        ]
        styles = ("" if isinstance(cell, str) else cell[1] for cell in row)
        shown.append(list(zip(fitted, styles, strict=True)))
    lines(OUT, shown)


def width(text: str) -> int:
    if text.isascii():
        return len(text)
    from commission.cli.output import wide_text

    return wide_text.width(text)


def cut(text: str, room: int) -> str:
    if width(text) <= room:
        return text
    from commission.cli.output import wide_text

    return wide_text.cut(text, max(0, room - 1)) + "…"


def as_json(value: object) -> None:
    write(OUT, json_output.spaced(value) + "\n")


def as_json_array(items: Iterator[object]) -> None:
    """Print a JSON array, a few hundred items at a time, so that memory does not grow with its length."""
    text = "[" + json_output.spaced(list(islice(items, _AT_ONCE)))[1:-1]
    while more := list(islice(items, _AT_ONCE)):
        write(OUT, text)
        text = ", " + json_output.spaced(more)[1:-1]
    write(OUT, text + "]\n")


def refusal(error: Refusal) -> None:
    first, *rest = error.message.split("\n")
    say(("refused: ", "red"), first)
    for text in rest:
        say(text.expandtabs())
    for item in error.missing:
        say(("  missing: ", "dim"), item)
    say(("hint: ", "cyan"), error.hint)
