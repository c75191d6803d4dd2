"""Whether files have changed since some time, by the file system's clock. The sweeper loads this, so it stays light."""

import os
import stat
from collections.abc import Container, Iterator


def is_since(status: os.stat_result, since_ns: int) -> bool:
    """Whether a file was written, moved or given another mode at that time or later."""
    # pnpm and uv link one file into many trees, and each new link changes its ctime.
    may_be_a_new_link = status.st_nlink > 1 and not stat.S_ISDIR(status.st_mode)
    return status.st_ctime_ns >= since_ns and (status.st_mtime_ns >= since_ns or not may_be_a_new_link)


def below(folder: str, since_ns: int, skipped: Container[str] = ()) -> Iterator[str]:
    """Yield what has changed or cannot be read, the folder included. `skipped` paths are not looked at."""
    current, waiting = folder, [folder]
    try:
        if is_since(os.lstat(folder), since_ns):
            yield folder
        while waiting:
            with os.scandir(current := waiting.pop()) as entries:
                for entry in (each for each in entries if each.path not in skipped):
                    if is_since(entry.stat(follow_symlinks=False), since_ns):
                        yield entry.path
                    if entry.is_dir(follow_symlinks=False):
                        waiting.append(entry.path)
    except OSError:
        yield f"{current}/*"


def any_below(folder: str, since_ns: int, skipped: Container[str] = ()) -> bool:
    return any(below(folder, since_ns, skipped))
