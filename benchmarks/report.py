"""Putting results into docs/performance.md, each between the marks that bear its benchmark's name."""

import math
import re
from collections.abc import Sequence
from html import escape

from harness import PROJECT

PAGE, CHART = PROJECT / "docs" / "performance.md", PROJECT / "docs" / "speed.svg"
_CHARTED = re.compile(
    r"^\| ((?:(?:warm `up`|`up` with an empty pool|`down` against `git worktree|`land`)[^|]*[0-9],[0-9]00 files"
    r"|a cycle against|(?:warm|cold): ready for tests|`workspace list`|`ready` against)[^|]*)"
    r" \| ([\d,.]+) ms \| ([\d,.]+) ms \|",
    re.M,
)
_LABELS, _DECADE, _LINE = 520, 120, 22


def table(rows: Sequence) -> str:
    return "\n".join([rows[0].HEAD, *map(str, rows)])


def record(name: str, rows: Sequence) -> None:
    text = _replaced(PAGE.read_text(), name, table(rows))
    missed = re.findall(r"^\| (.*?) \|.*\*\*missed\*\*", text, re.M)
    PAGE.write_text(_replaced(text, "missed", "\n".join(f"- {what}" for what in missed) or "None."))
    CHART.write_text(
        _chart([(what, _number(theirs) / _number(ours)) for what, ours, theirs in _CHARTED.findall(text)])
    )


def _replaced(text: str, name: str, content: str) -> str:
    start, end = f"<!-- {name} -->\n", "<!-- end -->"
    before, _, rest = text.partition(start)
    return f"{before}{start}\n{content}\n\n{rest[rest.index(end) :]}"


def _number(text: str) -> float:
    return float(text.replace(",", ""))


def _chart(ratios: list[tuple[str, float]]) -> str:
    def x(ratio: float) -> float:
        return round(_LABELS + _DECADE * (0.2 + math.log10(ratio)), 1)

    bottom = _LINE * (len(ratios) + 1)
    parts = ['<rect width="100%" height="100%" rx="6" fill="#fff"/>']
    for ratio in (1, 2, 10, 100):
        parts.append(f'<path d="M{x(ratio)} 10V{bottom}" stroke="#bbb"/>')
        parts.append(f'<text x="{x(ratio)}" y="{bottom + 16}" text-anchor="middle">{ratio}x</text>')
    for place, (what, ratio) in enumerate(ratios, 1):
        y, colour = place * _LINE, "#4c5bd4" if ratio >= 2 else "#c77700"
        parts.append(
            f'<text x="{_LABELS}" y="{y + 4}" text-anchor="end">{escape(what.replace("`", ""))}</text>'
        )
        parts.append(f'<path d="M{x(1)} {y}H{x(ratio)}" stroke="{colour}" stroke-width="13"/>')
    size = f'width="{x(500):.0f}" height="{bottom + 28}"'
    style = 'font-family="sans-serif" font-size="13" fill="#222"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>', *parts, "</svg>\n"])
