"""Write the parts of the reference that the code knows: commands, config keys, refusal codes and limits.

The meaning of a key or code is the comment at the end of its line, or above it.
"""

import inspect
import json
import re
from collections.abc import Iterator
from pathlib import Path

import typer
from pydantic import BaseModel

from commission.api import paged_backups
from commission.cli import app
from commission.core.editing import plans
from commission.core.model import validation
from commission.core.transfer.beads import jsonl
from commission.http import auth, replies
from commission.orchestrator.fleet.options import MOST_AGENTS
from commission.refusal import Code
from commission.text import durations
from commission.workspace import runner
from commission.workspace.config import config_file, envfiles, schema
from commission.workspace.output import logfile

DOCS = Path(__file__).parent
_EVERYWHERE = ("--json", "--help", "--idempotency-key", "--if-version")


def _table(head: str, rows: Iterator[tuple[str, ...]] | list[tuple[str, ...]]) -> str:
    body = ("| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in rows)
    return "\n".join([f"| {head} |", "|---" * (head.count("|") + 1) + "|", *body])


def _meaning(owner: type, name: str) -> str:
    source = inspect.getsource(owner)
    found = re.search(rf"^    {name}\b.*  # (.*)$", source, re.M) or re.search(
        rf"# (.*)\n    {name}\b", source
    )
    assert found, f"{owner.__name__}.{name} needs a comment"
    return found[1]


def _leaves(group, path: str = "") -> Iterator[tuple[str, object, str]]:
    """Each command, with its name and the panel of --help that it stands in."""
    for name, command in group.commands.items():
        if hasattr(command, "commands") and not command.hidden:
            yield from (
                (full, leaf, command.rich_help_panel) for full, leaf, _ in _leaves(command, f"{name} ")
            )
        elif not command.hidden:
            yield path + name, command, command.rich_help_panel


def _command(name: str, command) -> str:
    context = typer.Context(command)
    own = [each for each in command.get_params(context) if each.opts[0].startswith("-")]
    rows = [
        (
            f"`{', '.join([*each.opts, *each.secondary_opts])} {each.display_type_rich(context)}".rstrip()
            + "`",
            each.help,
        )
        for each in own
        if each.opts[0] not in _EVERYWHERE
    ]
    shared = [f"[{each.opts[0]}]" for each in own if each.opts[0] in _EVERYWHERE[2:]]
    usage = " ".join([name, *command.collect_usage_pieces(context)[1:], *shared])
    summary = " ".join(inspect.cleandoc(command.help).partition("\n\n")[0].split())
    return f"**`{usage}`** {summary}\n" + "".join(f"- {option}: {text}\n" for option, text in rows)


def commands() -> str:
    panels: dict[str, list[str]] = {}
    for name, command, panel in _leaves(app.whole()):
        panels.setdefault("Workspaces" if name.startswith("workspace") else panel, []).append(
            _command(name, command)
        )
    first = {"Start here": panels.pop("Start here")}
    return "\n".join(f"## {panel}\n\n" + "\n".join(each) for panel, each in (first | panels).items()).rstrip()


def _keys(section: type[BaseModel], path: str) -> Iterator[tuple[str, ...]]:
    for name, field in section.model_fields.items():
        if field.annotation in (schema.WorkspaceConfig, schema.Env, schema.Queue):
            yield from _keys(field.annotation, f"{path}{name}.")
        else:
            plain = isinstance(field.default, str | int | float | list) and field.default != []
            default = f"`{json.dumps(field.default).removesuffix('.0')}`" if plain else ""
            yield f"`{path}{name}`", default, _meaning(section, name)


def _limits() -> list[tuple[str, ...]]:
    def characters(number: int) -> str:
        return f"{number:,} characters"

    def size(number: int) -> str:
        return f"{number >> 30} GiB" if number >> 30 else f"{number >> 20} MiB"

    return [
        (
            "Each of the four texts; a comment, question, answer or reason; metadata as JSON",
            characters(validation.TEXT),
        ),
        (
            "A URL, criterion, piece of evidence, work detail, custom text, hold's reason or search",
            characters(validation.LINE),
        ),
        ("A title, glob or choice", characters(validation.TITLE)),
        ("A page's title", characters(validation.URL_TITLE)),
        ("An actor, model, label, option, ref or idempotency key", characters(validation.NAME)),
        ("Labels, criteria or globs of a task; choices; options", f"{validation.ITEMS} each"),
        ("Pages of a task; custom fields of a project", f"{validation.URLS}; {validation.FIELDS}"),
        ("Nesting of metadata; of a Beads issue", f"{validation.NESTING}; {jsonl.DEEPEST}"),
        ("Links in one write; other tasks that change with one", f"{validation.LINKS}; {validation.OTHERS}"),
        (
            "A plan",
            f"{plans.MOST_TASKS:,} new tasks, {1 + validation.OTHERS} edits, {size(plans.MOST_BYTES)}",
        ),
        ("A Beads file", size(jsonl.MOST_BYTES)),
        ("An HTTP body; a load by pages", f"{size(auth.LARGEST_BODY)}; {size(paged_backups.MOST_BYTES)}"),
        ("A duration", durations.spell(durations.LONGEST)),
        ("`.commission.json`; an env file", f"{size(config_file.LIMIT)}; {size(envfiles.LIMIT)}"),
        ("Ports of a workspace; spares of a project", f"{schema.MOST_PORTS}; {schema.MOST_SPARES}"),
        ("Agents of a fleet", str(MOST_AGENTS)),
        ("One git command", durations.spell(runner.TIMEOUT)),
        ("A log", f"{size(logfile.LIMIT)}, and one older file"),
    ]


def pages() -> dict[Path, str]:
    codes = [(f"`{code}`", str(replies.STATUSES.get(code, 422)), _meaning(Code, code.name)) for code in Code]
    blocks = {
        "commands": commands(),
        "config": _table("Key | Default | Meaning", _keys(schema.Config, "")),
        "codes": _table("Code | HTTP | Cause", codes),
        "limits": _table("What | Limit", _limits()),
    }
    marks = re.compile(r"<!-- (\w+) -->\n.*?<!-- end -->", re.S)
    return {
        path: marks.sub(
            lambda mark: f"<!-- {mark[1]} -->\n\n{blocks[mark[1]]}\n\n<!-- end -->", path.read_text()
        )
        for path in (DOCS / "commands.md", DOCS / "reference.md")
    }


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text)
