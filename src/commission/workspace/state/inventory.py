"""An inventory of a folder: every name below it, with a mark that changes whenever its file is touched.

The mark holds the file's ctime, which no program can set. So it shows what git does not: another mode, owner or
attribute, a new hard link, and an edit that a filter would hide.
"""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from operator import attrgetter

from commission.host import system

# Of one folder: what makes it that folder, its mark, and its files' names and marks, and its folders' names.
_Listing = tuple[tuple[int, ...], int, list[str], list[int], list[str]]
# By the folder's path from the top, which is empty or ends in a slash. `marshal` can store it.
Inventory = dict[str, _Listing]

# A mark is the hash of these.
_FACTS = attrgetter("st_ino", "st_size", "st_mtime_ns", "st_ctime_ns")
# From this many files on, it is quicker to open their folder than to have the system find it for each.
_WORTH_OPENING = 12


@dataclass
class Differences:
    """How a folder differs from its inventory. Whatever has been changed is both stray and missing."""

    # A folder's path stands for all that is in it.
    stray: list[str] = field(default_factory=list)
    # Files, and folders that were empty.
    missing: list[str] = field(default_factory=list)
    # Folders that are still the same ones, but have had files come or go.
    folders: list[str] = field(default_factory=list)


def take(top: str) -> Inventory:
    inventory: Inventory = {}
    folders = [""]
    for folder in folders:
        if listing := _list(f"{top}/{folder}"):
            inventory[folder] = listing
            folders += [f"{folder}{name}/" for name in listing[4]]
    return inventory


def update(inventory: Inventory, top: str, folders: Iterable[str], written: Iterable[str]) -> None:
    """List these folders again, and those above the files that we have written or removed since.

    Every other file keeps its mark, so that a change which someone else has made meanwhile is still found.
    """
    ours = set(written)
    for folder in {*folders, *(folder for path in ours for folder in _above(path))}:
        old = inventory.pop(folder, None)
        if listing := _list(f"{top}/{folder}"):
            inventory[folder] = listing
            _, _, names, marks, _ = listing
            known = dict(zip(old[2], old[3], strict=True)) if old else {}
            for place, name in enumerate(names):
                if folder + name not in ours:
                    marks[place] = known.get(name, 0)


def compare(inventory: Inventory, top: str) -> Differences | None:
    """Return what differs. None means that the top folder itself does, or that the inventory has a gap."""
    found = Differences()
    waiting = [""]
    with _opened(top) as handle:
        while waiting:
            folder = waiting.pop()
            if folder not in inventory:
                return None
            _, own_mark, names, marks, below = inventory[folder]
            is_untouched = _mark_at(folder[:-1] or ".", handle) == own_mark
            if is_untouched or _add_new_names(inventory[folder], top, folder, found):
                if names and (now := _marks_in(folder, names, handle)) != marks:
                    touched = [
                        folder + name for name, old, new in zip(names, marks, now, strict=True) if old != new
                    ]
                    found.stray += touched
                    found.missing += touched
                for name in below:
                    waiting.append(f"{folder}{name}/")
            elif folder:
                found.stray.append(folder[:-1])
                found.missing += files_below(inventory, folder)
            else:
                return None
    return found


def inode_of(inventory: Inventory, folder: str) -> int | None:
    """The inode that a folder had when it was listed. None if it was not."""
    listing = inventory.get(f"{folder}/")
    return listing[0][0] if listing else None


def count(inventory: Inventory) -> int:
    return sum(len(names) for _, _, names, _, _ in inventory.values())


def is_fine_grained(top: str) -> bool:
    """Whether the file system's times have fractions of a second. If not, a quick edit would change no mark."""
    return os.stat(top).st_ctime_ns % 10**9 != 0


def _add_new_names(listing: _Listing, top: str, folder: str, found: Differences) -> bool:
    """Add what a changed folder has gained. Return False instead if it is not the folder that was listed."""
    identity, _, names, _, below = listing
    try:
        with _opened(f"{top}/{folder}"[:-1]) as handle:
            if _identity(handle, os.fstat(handle)) != identity:
                return False
            found.stray += [folder + name for name in set(os.listdir(handle)).difference(names, below)]
    except OSError:
        return False
    found.folders.append(folder)
    return True


def _marks_in(folder: str, names: list[str], top: int) -> list[int | None]:
    # A call of `_mark_at` for each file would take a tenth longer, so that is left for when one is missing.
    try:
        if len(names) < _WORTH_OPENING:
            return [hash(_FACTS(os.lstat(folder + name, dir_fd=top))) for name in names]
        with _opened(folder[:-1] or ".", top) as handle:
            return [hash(_FACTS(os.lstat(name, dir_fd=handle))) for name in names]
    except OSError:
        return [_mark_at(folder + name, top) for name in names]


def _mark_at(path: str, folder: int) -> int | None:
    try:
        return hash(_FACTS(os.lstat(path, dir_fd=folder)))
    except OSError:
        return None


def _list(folder: str) -> _Listing | None:
    names, marks, below = [], [], []
    try:
        with _opened(folder[:-1]) as handle:
            status = os.fstat(handle)
            for name in os.listdir(handle):
                each = os.lstat(name, dir_fd=handle)
                if stat.S_ISDIR(each.st_mode):
                    below.append(name)
                else:
                    names.append(name)
                    marks.append(hash(_FACTS(each)))
            return _identity(handle, status), hash(_FACTS(status)), names, marks, below
    except OSError:
        return None


@contextmanager
def _opened(folder: str, parent: int | None = None) -> Iterator[int]:
    handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    try:
        yield handle
    finally:
        os.close(handle)


def _identity(handle: int, status: os.stat_result) -> tuple[int, ...]:
    """What stays the same of a folder while files come and go. An access list is an extended attribute."""
    try:
        attributes = [name.encode() + os.getxattr(handle, name) for name in sorted(os.listxattr(handle))]
    except (AttributeError, OSError):
        attributes = []
    flags = system.file_flags(handle)
    return status.st_ino, status.st_mode, status.st_uid, status.st_gid, flags, *b"\0".join(attributes)


def files_below(inventory: Inventory, top: str) -> Iterator[str]:
    """Yield the files and the empty folders that were listed in a folder, at any depth."""
    folders = [top]
    for folder in folders:
        _, _, names, _, below = inventory[folder]
        yield from [folder + name for name in names] if names or below else [folder[:-1]]
        folders += [path for name in below if (path := f"{folder}{name}/") in inventory]


def _above(path: str) -> Iterator[str]:
    """Yield the folders that lead to a path, and the path itself as a folder, which it may be or have been."""
    yield f"{path}/"
    while path:
        path = path.rpartition("/")[0]
        yield f"{path}/" if path else ""
