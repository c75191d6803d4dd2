"""The commands `import`, `backup` and `restore`."""

from pathlib import Path
from typing import Annotated

import typer

from commission.api import backup_files
from commission.cli.options.common import JsonFlag, context, option, session, show
from commission.cli.output import terminal
from commission.cli.output.terminal import OUT
from commission.core.transfer import backups
from commission.core.transfer.beads.importer import Imported
from commission.text.wording import counted

_PANEL = "Your data"
_MOST_NOTES = 40

app = typer.Typer()
import_app = typer.Typer(help="Bring tasks over from another tracker.", no_args_is_help=True)
app.add_typer(import_app, name="import", rich_help_panel=_PANEL)


@import_app.command()
def beads(
    file: Annotated[
        typer.FileBinaryRead, typer.Argument(metavar="FILE", help="An issues.jsonl, or - for stdin.")
    ],
    check: Annotated[bool, option("--check", help="Do all of it, and store nothing.")] = False,
    strict: Annotated[
        bool, option("--strict", help="Refuse what has no equivalent, instead of keeping it.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Import a Beads export, such as .beads/issues.jsonl, into this repository's project.

    It has one JSON object a line, each with an id and a title. Importing again adds what is new.
    """
    show(backup_files.import_beads(session(), file, check=check, strict=strict), as_json, _imported)


@app.command(rich_help_panel=_PANEL)
def backup(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Where to write it, or - for stdout.")],
    as_json: JsonFlag = False,
) -> None:
    """Write the whole store, as it is at one moment, to one file. Others may go on writing."""
    if str(file) == "-" and not as_json:
        all(terminal.write(OUT, line) for line in backups.backup(context()))
        return
    if str(file) == "-":
        raise typer.BadParameter("stdout takes the backup or --json, not both")
    done = backup_files.backup(session(), file)
    show(
        done,
        as_json,
        lambda _: terminal.line(OUT, f"Wrote {counted(done.rows.get('tasks', 0), 'task')} to {done.path}"),
    )


@app.command(rich_help_panel=_PANEL)
def restore(
    file: Annotated[typer.FileBinaryRead, typer.Argument(metavar="FILE", help="A backup, or - for stdin.")],
    as_json: JsonFlag = False,
) -> None:
    """Load a backup into an empty store."""
    done = backup_files.restore(session(), file)
    show(done, as_json, lambda _: terminal.line(OUT, f"Restored {counted(done.rows['tasks'], 'task')}."))


def _imported(result: Imported) -> None:
    terminal.lines(OUT, [[("note: ", "yellow"), note.message] for note in result.notes[:_MOST_NOTES]])
    if result.notes[_MOST_NOTES:]:
        terminal.line(OUT, f"--json has {len(result.notes) - _MOST_NOTES:,} more notes.")
    known = (
        f"; {result.updated:,} updated, {result.unchanged:,} unchanged"
        if result.updated or result.unchanged
        else ""
    )
    terminal.line(
        OUT, f"{'Would import' if result.check else 'Imported'} {counted(result.imported, 'task')}{known}."
    )
    if result.check or not (result.imported or result.updated):
        terminal.say("Nothing changed.")
