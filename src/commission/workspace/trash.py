"""Deleting a folder in two moves: a rename now, and the slow part afterwards."""

import os
from contextlib import suppress
from pathlib import Path

from commission import system

# rm follows no symlink. Some tools leave folders read-only, hence the second try.
_DELETE = 'rm -rf -- "$@" || { find "$@" -type d ! -perm -700 -exec chmod u+rwx {} \\; ; rm -rf -- "$@"; }'


def beside(path: str | Path) -> Path:
    return Path(path).parent / ".trash"


def discard(path: str | Path, trash: Path) -> None:
    if os.path.lexists(path):
        trash.mkdir(mode=0o700, exist_ok=True)
        os.rename(path, trash / os.urandom(6).hex())


def empty(*trashes: Path, wait: bool = False) -> None:
    """Delete all that they hold, which includes whatever an earlier attempt left."""
    entries = [str(entry) for trash in trashes for entry in trash.glob("*")]
    if entries:
        script = _DELETE if wait else f"renice -n 19 -p $$; {_DELETE}"
        child = system.spawn(["/bin/sh", "-c", script, "sh", *entries], {"PATH": os.defpath}, [None] * 3)
        if wait:
            with suppress(ChildProcessError):
                os.waitpid(child, 0)
