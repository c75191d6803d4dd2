"""The disk budget for kept folders such as `dist`, which are probably a build's output. Nothing else is evicted."""

import json
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress

from commission.host.locks import Lock

# In a folder of kept work: the paths that are probably output, each ended by NUL, and how many bytes they take.
LIST, _SIZE = "output", "output-size"
# What is written by hand is seldom larger than this.
_SMALL = 1 << 20
# An empty file counts as this many bytes, or such files would pile up.
_SMALLEST = 4096


def evict(kept_folder: str, git_dir: str, budget: int) -> None:
    """Delete a repository's kept output until it fits.

    Large files go first, then the files of large outputs, and then the rest. In each round the oldest goes first.
    """
    with Lock(f"{kept_folder}/.eviction"):
        sizes = {entry: _size(entry) for entry in _entries(kept_folder, git_dir)}
        for smallest_file, smallest_output in ((_SMALL, 0), (0, _SMALL), (0, 0)):
            for entry in sizes:
                excess = sum(sizes.values()) - budget
                if excess > 0 and sizes[entry] >= smallest_output:
                    sizes[entry] -= _shrink(entry, excess, smallest_file)


def _shrink(entry: str, excess: int, smallest: int) -> int:
    """Delete an entry's largest files, down to a size, until `excess` bytes are free. Return how many are."""
    freed = 0
    for size, path in sorted(_files(entry), reverse=True):
        if freed < excess and size >= smallest:
            with suppress(OSError):
                os.unlink(path)
                freed += size
    # A purge may have been quicker.
    with suppress(OSError):
        if freed:
            _forget_what_is_gone(entry)
    return freed


def _entries(kept_folder: str, git_dir: str) -> list[str]:
    """The repository's folders of kept work that have output, oldest first."""
    found = []
    for name in os.listdir(kept_folder):
        entry = f"{kept_folder}/{name}"
        if not name.startswith(".") and _listed(entry, LIST):
            with suppress(OSError), open(f"{entry}/note.json", "rb") as file:
                note = json.load(file)
                if note["workspace"]["repository"]["git_dir"] == git_dir:
                    found.append((note["at"], entry))
    return [entry for _, entry in sorted(found)]


def _size(entry: str) -> int:
    with suppress(OSError, ValueError), open(f"{entry}/{_SIZE}") as remembered:
        return int(remembered.read())
    size = sum(size for size, _ in _files(entry))
    with suppress(OSError), open(f"{entry}/{_SIZE}", "w") as file:
        file.write(str(size))
    return size


def _files(entry: str) -> Iterator[tuple[int, str]]:
    """The size and path of each file of an entry's output. A repository among it may hold commits, and is left out."""
    waiting = [f"{entry}/files/{path}" for path in _listed(entry, LIST)]
    while waiting:
        path = waiting.pop()
        with suppress(OSError):
            status = os.lstat(path)
            if not stat.S_ISDIR(status.st_mode):
                yield max(status.st_blocks * 512, _SMALLEST), path
            elif ".git" not in (names := os.listdir(path)):
                waiting += (f"{path}/{name}" for name in names)


def _forget_what_is_gone(entry: str) -> None:
    """Take output of which nothing is left off the entry's list. An entry that had nothing else goes."""
    with suppress(FileNotFoundError):
        os.unlink(f"{entry}/{_SIZE}")
    output = {path: f"{entry}/files/{path}" for path in _listed(entry, LIST)}
    gone = {
        path
        for path, full in output.items()
        if not os.path.isfile(full) and not any(names for _, _, names in os.walk(full))
    }
    rest = [path for path in _listed(entry, "paths") if path not in gone]
    with open(f"{entry}/paths.new", "wb") as listed:
        listed.write(os.fsencode("".join(f"{path}\0" for path in rest)))
    os.rename(listed.name, f"{entry}/paths")
    for path in gone:
        shutil.rmtree(output[path], ignore_errors=True)
    with open(f"{entry}/note.json", "rb") as file:
        if not rest and not json.load(file)["unsaved"]:
            os.unlink(file.name)
            shutil.rmtree(entry, ignore_errors=True)


def _listed(entry: str, name: str) -> list[str]:
    try:
        with open(f"{entry}/{name}", "rb") as file:
            return os.fsdecode(file.read()).split("\0")[:-1]
    except OSError:
        return []
