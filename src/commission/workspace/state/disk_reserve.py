"""A megabyte held in reserve, so that a full disk does not stop the very commands that would free it."""

import os
from contextlib import suppress
from pathlib import Path

from commission.home import Home

_SIZE = 1 << 20


def set_aside(home: Home) -> None:
    path = Path(home.private("run"), "ballast")
    if not path.exists():
        with suppress(OSError):
            room = os.statvfs(home.run)
            # Write random bytes: a file system that compresses would reserve no space for zeros.
            if room.f_bavail * room.f_frsize > 4 * _SIZE:
                path.write_bytes(os.urandom(_SIZE))


def release(home: Home) -> bool:
    try:
        os.unlink(f"{home.run}/ballast")
    except FileNotFoundError:
        return False
    return True
