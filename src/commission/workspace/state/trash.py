"""Deleting a folder in two moves: a rename now, and the slow part afterwards."""

import os
import time
from pathlib import Path

from commission.host import system
from commission.workspace.state.records import OWNER_VARIABLE

# rm follows no symlink. Some tools leave folders read-only, hence the second try.
_DELETE = 'rm -rf -- "$@" || { find "$@" -type d ! -perm -700 -exec chmod u+rwx {} \\; ; rm -rf -- "$@"; }'


def beside(path: str | Path) -> Path:
    return Path(path).parent / ".trash"


def discard(path: str | Path, trash: Path) -> None:
    if os.path.lexists(path):
        trash.mkdir(mode=0o700, exist_ok=True)
        os.rename(path, trash / os.urandom(6).hex())


def empty(*trashes: Path, patience: float = 0.0) -> None:
    """Delete everything in these trash folders, including what an earlier attempt left.

    This waits at most `patience` seconds. The deletion then goes on in the background.
    """
    entries = [str(entry) for trash in trashes for entry in trash.glob("*")]
    if not entries:
        return
    script = _DELETE if patience else f"renice -n 19 -p $$; {_DELETE}"
    # Give `rm` an owner marker of its own. Otherwise it could be mistaken for an orphan of a hook that starts
    # in the same clock tick.
    environ = {"PATH": os.defpath, OWNER_VARIABLE: "trash/"}
    child = system.spawn(["/bin/sh", "-c", script, "sh", *entries], environ, [None] * 3)
    deadline = time.monotonic() + patience
    while time.monotonic() < deadline and not os.waitpid(child, os.WNOHANG)[0]:
        time.sleep(0.002)
