"""Fetching a backup, or uploading one to restore, a page at a time. The pages wait in anonymous temporary files."""

import os
import secrets
import tempfile
import threading
import time
from dataclasses import dataclass, field
from typing import IO

from commission.core.model import validation
from commission.core.transfer import backups
from commission.core.transfer.backups import Restored
from commission.orchestrator.context.session import Session
from commission.refusal import Code, Refusal, command

_KEPT_SECONDS = 3600
_MOST_PER_STORE = 4
MOST_BYTES = 8 << 30


@dataclass(frozen=True)
class Staged:
    id: str
    # How many pages it has. They are numbered from 0.
    pages: int


@dataclass(frozen=True)
class Line:
    # One line of a backup file.
    line: str


@dataclass
class _Pages:
    file: IO[bytes]
    # The offset in the file at which each page starts, followed by the end of the last page.
    edges: list[int] = field(default_factory=lambda: [0])
    used: float = field(default_factory=time.monotonic)

    def __len__(self) -> int:
        return len(self.edges) - 1

    def append(self, line: bytes) -> None:
        self.file.write(line)
        self.file.flush()
        self.edges.append(self.edges[-1] + len(line))

    def read(self, number: int) -> bytes:
        return os.pread(self.file.fileno(), self.edges[number + 1] - self.edges[number], self.edges[number])


# The backups and loads in progress, keyed by the store's path, "backup" or "load", and the id.
_staged: dict[tuple[str, str, str], _Pages] = {}
_lock = threading.Lock()


def start_backup(session: Session) -> Staged:
    """Take a backup of the whole store, to be fetched by pages within an hour."""
    name, pages = _start(session, "backup")
    for line in backups.backup(session.context):
        pages.append(line.encode())
    return Staged(name, len(pages))


def backup_page(session: Session, backup: str, number: int) -> Line:
    """Fetch one page of a backup. All the pages, in order, are the file that `commission backup` writes."""
    pages = _find(session, "backup", backup)
    if number not in range(len(pages)):
        raise Refusal(
            Code.NOT_FOUND, f"it has the pages 0 to {len(pages) - 1}", hint=command("backup", "--help")
        )
    return Line(pages.read(number).decode())


def start_load(session: Session) -> Staged:
    """Begin to load a backup into an empty store. Nothing reaches the store before the commit."""
    backups.require_empty(session.context)
    return Staged(_start(session, "load")[0], 0)


def load_page(session: Session, load: str, number: int, line: str) -> Staged:
    """Send the next line of the backup. To send one again does no harm."""
    pages, raw = _find(session, "load", load), line.encode(errors="replace")
    with _lock:
        if pages.edges[-1] + len(raw) > MOST_BYTES:
            raise validation.invalid(
                f"a load takes up to {MOST_BYTES >> 30} GiB", hint=command("restore", "--help")
            )
        if number == len(pages):
            pages.append(raw)
        elif number not in range(len(pages)) or pages.read(number) != raw:
            raise validation.invalid(
                f"page {len(pages)} comes next, and no earlier one changes", hint=command("restore", "--help")
            )
    return Staged(load, len(pages))


def commit_load(session: Session, load: str) -> Restored:
    """Restore the pages in one transaction, if they are a whole backup."""
    pages = _find(session, "load", load)
    restored = backups.restore(session.context, map(pages.read, range(len(pages))))
    with _lock:
        _staged.pop((session.home.db, "load", load), None)
    return restored


def _start(session: Session, kind: str) -> tuple[str, _Pages]:
    name = secrets.token_hex(8)
    pages = _Pages(tempfile.TemporaryFile(dir=session.home.private()))  # noqa: SIM115 (closed with its last user)
    with _lock:
        others = [key for key in _staged if key[:2] == (session.home.db, kind)]
        lapsed = [key for key, each in _staged.items() if each.used < time.monotonic() - _KEPT_SECONDS]
        for key in {*lapsed, *others[: 1 - _MOST_PER_STORE]}:
            del _staged[key]
        _staged[session.home.db, kind, name] = pages
    return name, pages


def _find(session: Session, kind: str, name: str) -> _Pages:
    pages = _staged.get((session.home.db, kind, name))
    if pages is None:
        message = f"there is no such {kind}. One lasts an hour, while the server runs: start another"
        raise Refusal(Code.NOT_FOUND, message, hint=command("backup", "--help"))
    pages.used = time.monotonic()
    return pages
