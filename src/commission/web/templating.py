"""Templates. They escape everything, and a page may load nothing but this server's own files."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markdown_it import MarkdownIt
from markupsafe import Markup
from starlette.responses import Response

from commission.text import durations, json_output
from commission.text.wording import without_escapes

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';"
    " connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
# This preset escapes HTML and drops links that would run code. Images are off, since they would be fetched
# from other hosts.
_MARKDOWN = MarkdownIt("js-default", {"breaks": True}).disable("image")
_UNITS = (("y", 31_536_000), ("d", 86_400), ("h", 3600), ("m", 60))


def page(template: str, status: int = 200, /, **values: object) -> Response:
    text = _TEMPLATES.get_template(template).render(values)
    return Response(text.encode(errors="replace"), status, _HEADERS, "text/html")


def _diff_lines(patch: str) -> Iterator[tuple[str, str]]:
    """Yield the CSS class and the text of each line of a patch.

    In a file's heading, the lines that only repeat its name are left out.
    """
    in_heading = False
    for line in patch.rstrip("\n").split("\n"):
        in_heading = line.startswith("diff ") or (in_heading and not line.startswith("@@"))
        if not in_heading:
            yield {"+": "plus", "-": "minus", " ": ""}.get(line[:1], "hunk"), line
        elif line.startswith("diff "):
            yield "file", re.sub(r"^diff --git a/(.*) b/\1$", r"\1", line)
        elif not line.startswith(("index ", "--- ", "+++ ")):
            yield "hunk", line


def _ago(moment: datetime) -> str:
    seconds = (datetime.now(UTC) - moment).total_seconds()
    return next((f"{seconds // size:.0f}{unit} ago" for unit, size in _UNITS if seconds >= size), "just now")


_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    auto_reload=False,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {
    "markdown": lambda text: Markup(_MARKDOWN.render(text)),
    "segment": lambda text: quote(text, safe=""),
    "words": lambda name: name.replace("_", " ").capitalize(),
    "plain": lambda value: value if isinstance(value, str) else json_output.spaced(value),
    "printed": lambda output: without_escapes(output).replace("\r\n", "\n").replace("\r", "\n"),
    "diff_lines": _diff_lines,
    "ago": _ago,
    "left": lambda moment: durations.left(moment and moment.timestamp()),
}
