"""A worktree's journal: the paths at which the daemon has seen file events, in order.

A reader notes a position, and later asks what has changed since. A journal that may lack an event is replaced by
one with another name, so the answer is then "unknown", and the reader looks at the files itself.
"""

import os
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from commission.home import Home
from commission.host import daemon_control, system
from commission.workspace.state import files

# A notice to the daemon that someone has listed workspaces, so the watches that it dropped are useful again.
LISTED = "listed"
# A watch costs about 1 KB in the kernel. Worktrees that do not fit have no journal.
MOST_WATCHES = 60_000

_PATHS, _CAUGHT_UP = "paths", "caught-up"
# The file starts with a random name of this many bytes. Each path after that ends in a NUL.
_NAME_LENGTH = 16
_LARGEST = 1 << 20

# The journal's name and its length at some moment.
Position = str


def watch_budget() -> int:
    """Return how many folders the daemon may watch. Half the user's limit is left for editors and servers."""
    return min(MOST_WATCHES, (system.watch_limit() or 2 * MOST_WATCHES) // 2)


def folder_of(home: Home, daemon: tuple[int | None, str] | None = None) -> Path:
    """Return the folder with the journals of one run of the daemon, by default the one that runs now."""
    pid, start_id = daemon or daemon_control.identity(home)
    return Path(home.run, "journals", f"{pid}-{start_id.replace('/', '-')}")


def key(tree: str) -> str | None:
    """Return the name under which a folder is watched, or None if there is no such folder.

    On Linux a watch follows a folder that is renamed, so a recycled tree keeps its journal.
    """
    try:
        status = os.stat(tree)
    except OSError:
        return None
    identity = f"{status.st_dev}-{status.st_ino}"
    return identity if system.LINUX else f"{identity}-{os.path.basename(tree)}"


@dataclass(frozen=True)
class Journal:
    # It exists only while the daemon watches the tree. Readers may put there what is valid for just that long.
    folder: Path
    tree: str

    @staticmethod
    def of(journals: Path, tree: str) -> "Journal":
        return Journal(journals / (key(tree) or "missing"), tree)

    def position(self) -> Position | None:
        """Return the journal's present end. Events that are still on their way will come after it."""
        try:
            with open(self.folder / _PATHS, "rb", buffering=0) as file:
                return f"{file.read(_NAME_LENGTH).decode()}{file.seek(0, os.SEEK_END)}"
        except OSError:
            return None

    def since(self, position: Position | None) -> set[str] | None:
        """Return the paths, from the tree's top, with events after that position. None means unknown.

        A folder's path stands for all that is or was below it. Events that are still on their way are missing,
        unless `catch_up` has been called.
        """
        if position is None:
            return None
        try:
            with open(self.folder / _PATHS, "rb", buffering=0) as file:
                if file.read(_NAME_LENGTH).decode() != position[:_NAME_LENGTH]:
                    return None
                file.seek(int(position[_NAME_LENGTH:]))
                return set(os.fsdecode(file.readall()).split("\0")[:-1])
        except OSError:
            return None

    def catch_up(self, patience: float) -> bool:
        """Wait until the daemon has seen all events so far. They come in order, so cause one more and wait for that."""
        deadline = time.monotonic() + patience
        mark = self.folder / _CAUGHT_UP
        try:
            self.folder.stat()
            mark.unlink(missing_ok=True)
            os.utime(f"{self.tree}/.git")
        except OSError:
            return False
        while not mark.exists():
            if time.monotonic() > deadline or not self.folder.exists():
                return False
            time.sleep(patience / 1000)
        return True

    def begin(self) -> None:
        """In the daemon, start an empty journal."""
        files.publish(self.folder / _PATHS, os.urandom(_NAME_LENGTH // 2).hex().encode())

    def add(self, path: str) -> None:
        """In the daemon, note an event. If this raises, the journal lacks it, and must be removed."""
        if path == ".git":
            with suppress(OSError):
                (self.folder / _CAUGHT_UP).touch()
            return
        line = os.fsencode(path) + b"\0"
        file = os.open(f"{self.folder}/{_PATHS}", os.O_WRONLY | os.O_APPEND)
        try:
            if os.write(file, line) < len(line) or os.lseek(file, 0, os.SEEK_CUR) > _LARGEST:
                self.begin()
        finally:
            os.close(file)
