"""An inventory of a folder: every name below it, with a mark that changes whenever its file is touched.

The mark holds the file's ctime, which no program can set. So it shows what git does not: another mode, owner or
attribute, a new hard link, and an edit that a filter would hide.
"""

import os
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from commission.host import system

# Of one folder: what makes it that folder, its mark, and its files' names and marks, and its folders' names.
_Listing = tuple[tuple[int, ...], int, list[str], list[int], list[str]]
# By the folder's path from the top, which is empty or ends in a slash. `marshal` can store it.
Inventory = dict[str, _Listing]

_OPEN_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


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
    while waiting:
        folder = waiting.pop()
        if folder not in inventory:
            return None
        if _compare_folder(inventory[folder], top, folder, found):
            waiting += [f"{folder}{name}/" for name in inventory[folder][4]]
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


def _compare_folder(listing: _Listing, top: str, folder: str, found: Differences) -> bool:
    """Add how one folder's files differ. Return False instead if it is not the folder that was listed."""
    identity, own_mark, names, marks, below = listing
    try:
        handle = os.open(f"{top}/{folder}"[:-1], _OPEN_FOLDER)
    except OSError:
        return False
    try:
        status = os.fstat(handle)
        if _mark(status) != own_mark:
            if _identity(handle, status) != identity:
                return False
            found.folders.append(folder)
            found.stray += [folder + name for name in set(os.listdir(handle)).difference(names, below)]
        for name, mark in zip(names, marks, strict=True):
            try:
                is_same = _mark(os.lstat(name, dir_fd=handle)) == mark
            except OSError:
                is_same = False
            if not is_same:
                found.stray.append(folder + name)
                found.missing.append(folder + name)
    finally:
        os.close(handle)
    return True


def _list(folder: str) -> _Listing | None:
    try:
        handle = os.open(folder[:-1], _OPEN_FOLDER)
    except OSError:
        return None
    try:
        status = os.fstat(handle)
        names, marks, below = [], [], []
        for name in os.listdir(handle):
            each = os.lstat(name, dir_fd=handle)
            if stat.S_ISDIR(each.st_mode):
                below.append(name)
            else:
                names.append(name)
                marks.append(_mark(each))
        return _identity(handle, status), _mark(status), names, marks, below
    finally:
        os.close(handle)


def _mark(status: os.stat_result) -> int:
    return hash((status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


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
