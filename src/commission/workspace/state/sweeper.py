"""Deleting a removed workspace's folder in the background, and keeping what was written to it too late.

A program that has the folder open can write to it even after it has been renamed. So each file is looked at as
it is deleted. `FOLDER.json`, beside the folder, says since when a file is late and where it is kept. This runs as
a program after every `down`, so it stays light.
"""

import fcntl
import json
import os
import shutil
import stat
import sys
from contextlib import suppress

from commission.workspace.state import changes, kept_output, name_patterns

# A program that goes on writing is given up on. The next sweep goes on from there.
_MOST_ROUNDS = 5


class Sweeper:
    def __init__(self, tree: str) -> None:
        with open(f"{tree}.json", "rb") as file:
            self._order = json.load(file)
        self._tree, self._kept = tree, self._order["kept"]
        self.is_cache = name_patterns.matcher(self._order["caches"])

    def run(self) -> None:
        self.evict_output()
        for _ in range(_MOST_ROUNDS):
            with suppress(OSError):
                self._clear(self._tree, is_cache=False)
            if not os.path.lexists(self._tree):
                os.unlink(f"{self._tree}.json")
                return

    def evict_output(self) -> None:
        if self._order["budget"] is not None:
            kept_output.evict(os.path.dirname(self._kept), self._order["git_dir"], self._order["budget"])

    def remove(self, path: str, *, is_cache: bool = False) -> None:
        """Delete a file or a folder of the tree, and keep what is late. Raise `OSError` if something stays."""
        status = os.lstat(path)
        if not is_cache and self._is_late(path, status):
            self._keep(path)
        elif stat.S_ISDIR(status.st_mode):
            self._clear(path, is_cache=is_cache)
        else:
            os.unlink(path)

    def _clear(self, folder: str, *, is_cache: bool) -> None:
        """Delete all that can be deleted. Raise `OSError` if the folder is not empty then."""
        if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
            os.chmod(folder, 0o700)
        for name in os.listdir(folder):
            with suppress(OSError):
                self.remove(f"{folder}/{name}", is_cache=is_cache or self.is_cache(name))
        os.rmdir(folder)

    def _is_late(self, path: str, status: os.stat_result) -> bool:
        since_ns = int(self._order["since_ns"])
        if not changes.is_since(status, since_ns) or path == f"{self._tree}/.git":
            return False
        if stat.S_ISDIR(status.st_mode):
            # It has changed, but not its list of files: it was moved here, and what it holds may be old.
            return status.st_mtime_ns < since_ns
        return stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)

    def _keep(self, path: str) -> None:
        relative = path.removeprefix(f"{self._tree}/")
        target = f"{self._kept}/files/{relative}"
        os.makedirs(os.path.dirname(target), exist_ok=True)
        for name, text in (("paths", relative + "\0"), ("deleted", "")):
            with open(f"{self._kept}/{name}", "ab") as listed:
                listed.write(os.fsencode(text))
        if not os.path.exists(f"{self._kept}/note.json"):
            with open(f"{self._kept}/note.new", "w", encoding="utf-8") as note:
                note.write(self._order["note"])
            os.rename(note.name, f"{self._kept}/note.json")
        if os.path.isdir(target) and not os.path.islink(target):
            shutil.rmtree(target)
        shutil.move(path, target)


def main() -> None:
    mode, *trees = sys.argv[1:]
    for tree in trees:
        # Another sweeper has it, or has finished it.
        with suppress(BlockingIOError, FileNotFoundError), open(f"{tree}.json", "rb") as order:
            fcntl.flock(order, fcntl.LOCK_EX | (0 if mode == "wait" else fcntl.LOCK_NB))
            Sweeper(tree).run()


if __name__ == "__main__":
    main()
