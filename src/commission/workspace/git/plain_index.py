"""Reading a few facts from a worktree's index, in a tenth of the time that git or libgit2 takes to load it.

Only the plainest index is understood: version 2 with SHA-1, not split, and with no submodule, no unmerged path,
and no entry that has a flag or lacks its times. The layout is that of gitformat-index(5).
"""

import hashlib
import os
import re
import stat
import struct
from dataclasses import dataclass

_HEADER, _EXTENSION = struct.Struct(">8sI"), struct.Struct(">4sI")
# The change and modification times, the inode, the mode, the owner, the size and the blob. The path follows.
_ENTRY = struct.Struct(">IIII4xIIIII20s2x")
# An entry with a change time, the mode of a file or a link, and only its path's length among its flags. One to
# eight NULs follow the path.
_PLAIN_ENTRY = rb"[^\0].{25}[\x81\xa0].{33}[\x00-\x0f].[^\0]++\0{1,8}+"
_ROOT_TREE = re.compile(rb"\0\d+ \d+\n(.{20})", re.DOTALL)
_CHECKSUM = 20
_LONGEST_PATH = 0xFFF
# git is left to read a file that is larger than this.
_MOST_HASHED = 1 << 20


@dataclass(frozen=True)
class PlainIndex:
    data: bytes
    entries_end: int
    written_second: int
    # The tree that a commit would get, if git has noted it. It does at each commit and checkout.
    tree: str | None

    def agrees_with(self, top: str, path: str) -> bool:
        """Whether `git status` is sure to find no difference between the index and the disk at or below `path`."""
        name, full = os.fsencode(path), f"{top}/{path}"
        if len(name) >= _LONGEST_PATH:
            return False
        # Bytes that only look like an entry will not match the file, which errs on the safe side.
        at = self.data.find(len(name).to_bytes(2) + name + b"\0", 0, self.entries_end)
        try:
            status = os.lstat(full)
        except FileNotFoundError:
            return at < 0 and self.data.find(name + b"/", 0, self.entries_end) < 0
        except OSError:
            return False
        start = at + 2 - _ENTRY.size
        if start < 0 or not stat.S_ISREG(status.st_mode) or os.path.realpath(full) != full:
            return False
        *recorded, blob = _ENTRY.unpack_from(self.data, start)
        if recorded != _as_recorded(status):
            return False
        # The times prove nothing of a file that was changed in the second in which the index was written.
        return status.st_mtime_ns // 10**9 < self.written_second or _blob_id(full, status.st_size) == blob


def read(admin: str) -> PlainIndex | None:
    """Return a worktree's index, or None if it is missing or is not of the plainest kind."""
    try:
        with open(f"{admin}/index", "rb", buffering=0) as file:
            data, written = file.readall(), os.fstat(file.fileno()).st_mtime_ns // 10**9
        version, count = _HEADER.unpack_from(data)
        if version != b"DIRC\0\0\0\2":
            return None
        entries = re.compile(b"(?:%b){%d}+" % (_PLAIN_ENTRY, count), re.DOTALL).match(data, _HEADER.size)
        if not entries:
            return None
        at, tree = entries.end(), None
        while at < len(data) - _CHECKSUM:
            name, size = _EXTENSION.unpack_from(data, at)
            # An extension that starts with a capital may be skipped. Any other changes what the entries mean.
            if not name[:1].isupper():
                return None
            at += _EXTENSION.size
            if name == b"TREE" and (root := _ROOT_TREE.match(data, at)):
                tree = root[1].hex()
            at += size
    except (OSError, struct.error):
        return None
    return PlainIndex(data, entries.end(), written, tree) if at == len(data) - _CHECKSUM else None


def _as_recorded(status: os.stat_result) -> list[int]:
    mode = 0o100755 if status.st_mode & stat.S_IXUSR else 0o100644
    times = (*divmod(status.st_ctime_ns, 10**9), *divmod(status.st_mtime_ns, 10**9))
    numbers = (*times, status.st_ino, mode, status.st_uid, status.st_gid, status.st_size)
    return [number & 0xFFFFFFFF for number in numbers]


def _blob_id(path: str, size: int) -> bytes | None:
    if size > _MOST_HASHED:
        return None
    try:
        with open(path, "rb", buffering=0) as file:
            return hashlib.sha1(b"blob %d\0%b" % (size, file.readall()), usedforsecurity=False).digest()
    except OSError:
        return None
