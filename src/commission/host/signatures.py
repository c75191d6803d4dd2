"""Telling that a file has changed. Keepers load this, so it stays light."""

import os

Signature = list[int]


def signature(path: "str | os.PathLike[str]", *, follow: bool = False) -> Signature:
    """Return a value that changes when the file does and reveals none of its content, or [] if it is missing."""
    try:
        status = os.stat(path, follow_symlinks=follow)
    except (FileNotFoundError, NotADirectoryError):
        return []
    return [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
