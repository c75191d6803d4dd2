"""A stand-in for `COMMISSION_OWNER` on macOS, where the environment of system programs cannot be read.

A command is started with a file open that is named after its owner, and its descendants inherit that. The file
is locked through the same descriptor, so a file that nobody has open is known without looking at any process.
"""

import fcntl
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from commission import home
from commission.host import process_table, system
from commission.workspace.state.records import OWNER_VARIABLE


class OwnerFile:
    """The file of one command, which has to inherit `descriptors`. On Linux there is none."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self.descriptors: tuple[int, ...] = ()
        self._paths: list[Path] = []
        if system.LINUX or not environ.get(OWNER_VARIABLE):
            return
        folder, unique = _folder(), os.urandom(4).hex()
        # A sandbox may forbid the file. The command then runs without it.
        with suppress(OSError):
            folder.mkdir(0o700, exist_ok=True)
            # It gets its name once it is locked, or another process could clear it away as unused.
            aside = folder / f".{unique}"
            self.descriptors = (system.open_for_child(str(aside)),)
            fcntl.flock(self.descriptors[0], fcntl.LOCK_SH)
            self._paths = [aside.rename(folder / f"{quote(environ[OWNER_VARIABLE], safe='')}+{unique}")]

    def handed_over(self) -> None:
        """Close our own descriptor. Call this as soon as the command has started, or we would count as its own."""
        for file in self.descriptors:
            os.close(file)
        self.descriptors = ()

    def holders(self) -> list[int]:
        return _holders(self._paths)

    def close(self) -> None:
        self.handed_over()
        _in_use(self._paths)


def holders(prefix: str) -> list[int]:
    """Return the pids of the processes that have the file of an owner that starts with `prefix`."""
    return [] if system.LINUX else _holders(list(_folder().glob(f"{quote(prefix, safe='')}*")))


def _folder() -> Path:
    return Path(home.current().run, "owners")


def _holders(paths: list[Path]) -> list[int]:
    wanted = _in_use(paths)
    if not wanted:
        return []
    # Another of our commands may have a file open for a moment, in `_in_use`. So look twice.
    found = process_table.pids()
    for _ in range(2):
        found = [pid for pid in found if not wanted.isdisjoint(process_table.open_files(pid))]
    return found


def _in_use(paths: list[Path]) -> set[str]:
    """Return those of the files that some process has inherited, and delete the others."""
    used = set()
    for path in paths:
        with suppress(OSError), open(path, "rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                used.add(os.path.realpath(path))
            else:
                path.unlink()
    return used
