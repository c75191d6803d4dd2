"""The disk budget for kept folders such as `dist`, which are probably a build's output. Nothing else is evicted."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress

from commission.host.locks import Lock

# In a folder of kept work: the paths that are probably output, each ended by NUL, and how many bytes they take.
LIST, _SIZE = "output", "output-size"
# What is written by hand is seldom larger, so files above this size go first.
_SMALL = 1 << 20


def evict(kept_folder: str, git_dir: str, budget: int) -> None:
    """Delete a repository's kept output until it fits: large files before small ones, and the oldest first."""
    with Lock(f"{kept_folder}/.eviction"):
        sizes = {entry: _size(entry) for entry in _entries(kept_folder, git_dir)}
        excess = sum(sizes.values()) - budget
        for smallest in (_SMALL, 0):
            for entry in sizes:
                if excess <= 0:
                    return
                for path, size in _files(entry):
                    if size >= smallest and (excess > 0 or not smallest):
                        with suppress(OSError):
                            os.unlink(path)
                            excess -= size
                with suppress(OSError):
                    os.unlink(f"{entry}/{_SIZE}")
                if not smallest:
                    with suppress(OSError):
                        _forget_output(entry)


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
    size = sum(size for _, size in _files(entry))
    with suppress(OSError), open(f"{entry}/{_SIZE}", "w") as file:
        file.write(str(size))
    return size


def _files(entry: str) -> Iterator[tuple[str, int]]:
    for top in (f"{entry}/files/{path}" for path in _listed(entry, LIST)):
        is_folder = os.path.isdir(top) and not os.path.islink(top)
        below = (f"{folder}/{name}" for folder, _, names in os.walk(top) for name in names)
        for path in below if is_folder else [top]:
            with suppress(OSError):
                yield path, os.lstat(path).st_blocks * 512


def _forget_output(entry: str) -> None:
    """Take evicted output off the entry's lists. An entry that had nothing else goes."""
    output = set(_listed(entry, LIST))
    rest = [path for path in _listed(entry, "paths") if path not in output]
    with open(f"{entry}/note.json", "rb") as file:
        has_more = rest or json.load(file)["unsaved"]
    for path in output:
        shutil.rmtree(f"{entry}/files/{path}", ignore_errors=True)
    with open(f"{entry}/paths.new", "wb") as listed:
        listed.write(os.fsencode("".join(f"{path}\0" for path in rest)))
    os.rename(listed.name, f"{entry}/paths")
    os.unlink(f"{entry}/{LIST}")
    if not has_more:
        os.unlink(f"{entry}/note.json")
        shutil.rmtree(entry, ignore_errors=True)


def _listed(entry: str, name: str) -> list[str]:
    try:
        with open(f"{entry}/{name}", "rb") as file:
            return os.fsdecode(file.read()).split("\0")[:-1]
    except OSError:
        return []
