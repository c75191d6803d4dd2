"""Writing a backup file, and loading a backup or a Beads export from a file."""

import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, TypeVar

from commission.core.model import validation
from commission.core.model.records import Project
from commission.core.settings import registration
from commission.core.transfer import backups
from commission.core.transfer.beads import importer, jsonl
from commission.core.transfer.beads.importer import Imported
from commission.host import system
from commission.orchestrator.context.local import LocalContext
from commission.orchestrator.context.session import Session
from commission.refusal import command, is_disk_full
from commission.workspace.state.records import Repository

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class BackedUp:
    path: str
    bytes: int
    # The number of rows in each table.
    rows: dict[str, int]


def import_beads(session: Session, file: BinaryIO, *, check: bool, strict: bool) -> Imported:
    session.repository()
    raw, reporter = file.read(jsonl.MOST_BYTES + 1), session.reporter
    session.context.require_no_secret(raw)
    ctx = _DryRunContext(session.context.storage, session.here) if check else session.context
    return importer.import_beads(ctx, raw, check=check, strict=strict, step=reporter.step, tick=reporter.tick)


class _DryRunContext(LocalContext):
    """The context for `import --check`, which leaves no mark in the repository.

    The project is still registered, but in a transaction that is rolled back.
    """

    def _register(self, repository: Repository) -> Project:
        return registration.register_project(self, repository.git_dir, repository.root, "check")


def backup(session: Session, path: Path) -> BackedUp:
    """Write a backup to `path`, whole or not at all.

    It replaces an earlier backup or an empty file, and refuses to replace anything else.
    """
    target = Path(os.path.realpath(path))
    try:
        _require_replaceable(session, target)
        partial_file = target.with_name(f".{target.name}.{os.getpid()}.part")
        try:
            with (
                open(os.open(partial_file, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file,
                session.reporter.step("backup", str(path)),
            ):
                last = ""
                for last in _with_progress(session, backups.backup(session.context)):
                    file.write(last)
                file.flush()
                system.flush(file.fileno())
            partial_file.replace(target)
        finally:
            partial_file.unlink(missing_ok=True)
    except OSError as error:
        if is_disk_full(error):
            raise
        raise validation.invalid(
            f"cannot write {path}: {error.strerror}", hint=command("backup", "--help")
        ) from None
    return BackedUp(str(target), target.stat().st_size, json.loads(last)["rows"])


def restore(session: Session, file: BinaryIO) -> backups.Restored:
    backups.require_empty(session.context)
    with session.reporter.step("restore", file.name):
        restored = backups.restore(session.context, _with_progress(session, file))
    for project in session.tasks.all_projects():
        if project.git_dir and not os.path.isdir(project.git_dir):
            adopt = command("init", "--prefix", project.prefix)
            session.reporter.note(
                f"{project.root} is not here. In a clone of it, `{adopt}` gives that its tasks"
            )
    return restored


def _require_replaceable(session: Session, target: Path) -> None:
    # Never open one of the store's own files: closing the descriptor would drop SQLite's locks on it.
    of_the_store = str(target) in (session.home.db + suffix for suffix in ("", "-wal", "-shm"))
    if not of_the_store and (not target.exists() or (target.is_file() and not target.stat().st_size)):
        return
    if not of_the_store and target.is_file():
        with target.open("rb") as file:
            if backups.FORMAT.encode() in file.read(100):
                return
    raise validation.invalid(
        f"{target} is there already, and is not a backup", hint=command("backup", "--help")
    )


def _with_progress(session: Session, items: Iterable[_Item]) -> Iterator[_Item]:
    for item in items:
        session.reporter.tick()
        yield item
