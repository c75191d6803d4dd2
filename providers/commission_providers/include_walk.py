"""A walk of the main checkout that reads again only the folders that have changed since the last one."""

import hashlib
import os
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

# The stamp of a path that does not exist. A path with no stamp, None, has to be looked at again.
_MISSING = 0
# File systems round their times down: to a tick of the kernel's clock, or at worst to two seconds.
_TICK_NS, _COARSE_TICK_NS = 20_000_000, 2_020_000_000

# For each folder, its stamp and a digest of its listing. The top folder is ".", and the others start with "./".
Folders = dict[str, tuple[int | None, bytes]]


class Listing(NamedTuple):
    files: list[str]
    folders: list[str]


def stamp(path: str, *, follow: bool = False) -> int | None:
    """Return a number that differs after any later change to a file, or to the list of a folder's entries.

    Return None if it changed so recently that one more change could get the same time.
    """
    now = time.time_ns()
    try:
        status = os.stat(path, follow_symlinks=follow)
    except (FileNotFoundError, NotADirectoryError):
        return _MISSING
    except OSError:
        return None
    tick = _TICK_NS if status.st_ctime_ns % 10**9 else _COARSE_TICK_NS
    return _stamp_of(status) if status.st_ctime_ns < now - tick else None


def _stamp_of(status: os.stat_result) -> int:
    # The inode tells two folders of one age apart, after their parents have swapped names.
    return hash((status.st_ino, status.st_ctime_ns))


def changed(root: str, known: Folders) -> list[str]:
    """Return the folders that may have gained or lost an entry."""
    found = []
    top = os.open(root, os.O_RDONLY)
    try:
        for folder, (before, _) in known.items():
            try:
                if _stamp_of(os.lstat(folder, dir_fd=top)) != before:
                    found.append(folder)
            except OSError:
                found.append(folder)
    finally:
        os.close(top)
    return found


def read_again(
    root: str, known: Folders, folders: Iterable[str], listing_of: Callable[[str], Listing]
) -> dict[str, list[str]]:
    """Read these folders and any new ones below them, and bring `known` up to date.

    Return the files of each folder whose listing differs. One that has gone is returned with no files.
    """
    differing: dict[str, Listing] = {}
    waiting = list(folders)
    while waiting:
        folder = waiting.pop()
        # The stamp comes first, so that a change during the reading outdates it.
        current = stamp(f"{root}/{folder}")
        try:
            listing = listing_of(folder)
        except OSError:
            current, listing = None, Listing([], [])
        digest = hashlib.blake2b(ascii(listing).encode(), digest_size=8).digest()
        if folder not in known or known[folder][1] != digest:
            differing[folder] = listing
            waiting += (path for path in listing.folders if path not in known)
        known[folder] = (current, digest)
    gone = _unreachable(known, differing) if differing else set()
    for folder in gone:
        del known[folder]
    return {folder: each.files for folder, each in differing.items()} | {folder: [] for folder in gone}


def _unreachable(known: Folders, differing: dict[str, Listing]) -> set[str]:
    """Return the folders that their parents no longer list, and all below them."""
    listed = {path for listing in differing.values() for path in listing.folders}
    gone = set()
    # A folder was added after its parent, and is removed with it, so parents come first here.
    for folder in known:
        parent = folder.rpartition("/")[0]
        if parent in gone or (parent in differing and folder not in listed):
            gone.add(folder)
    return gone
