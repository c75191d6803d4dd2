"""Deleting a folder in two moves: a rename now, and the slow part afterwards."""

import json
import os
import shlex
import time
from pathlib import Path

from commission.host import daemon_control, system
from commission.workspace.state.records import OWNER_VARIABLE

_SWEPT = "swept-"
# rm follows no symlink. Some tools leave folders read-only, hence the second try.
_DELETE = 'rm -rf -- "$@" || { find "$@" -type d ! -perm -700 -exec chmod u+rwx {} \\; ; rm -rf -- "$@"; }'


def beside(path: str | Path) -> Path:
    return Path(path).parent / ".trash"


def discard(path: str | Path, trash: Path) -> None:
    if os.path.lexists(path):
        trash.mkdir(mode=0o700, exist_ok=True)
        _rename(path, trash / os.urandom(6).hex())


def sweep(path: str, order: object, trash: Path) -> None:
    """Discard a workspace's folder, to be deleted by the `sweeper` under this order."""
    if os.path.lexists(path):
        tree = trash / f"{_SWEPT}{os.urandom(6).hex()}"
        try:
            trash.mkdir(mode=0o700, exist_ok=True)
            Path(f"{tree}.json").write_text(json.dumps(order))
        except OSError:
            # The disk is full, and deleting is what frees it.
            Path(f"{tree}.json").unlink(missing_ok=True)
            discard(path, trash)
        else:
            _rename(path, tree)


def _rename(path: str | Path, target: Path) -> None:
    try:
        os.rename(path, target)
    except PermissionError:
        # A folder can be given another parent only if it can be written to.
        if os.path.islink(path):
            raise
        os.chmod(path, 0o700)
        os.rename(path, target)


def empty(*trashes: Path, patience: float = 0.0) -> None:
    """Delete everything in these trash folders, including what an earlier attempt left.

    This waits at most `patience` seconds. The deletion then goes on in the background.
    """
    entries = [str(entry) for trash in trashes for entry in trash.glob("*")]
    swept = [entry for entry in entries if os.path.basename(entry).startswith(_SWEPT)]
    if not entries:
        return
    # One shell does both, since starting a program takes a worker longer than all the rest of this.
    plain = [entry for entry in entries if entry not in swept]
    script = [] if patience else ["renice -n 19 -p $$"]
    script += [_DELETE] if plain else []
    if trees := [entry for entry in swept if not entry.endswith(".json")]:
        sweeper = daemon_control.python("commission.workspace.state.sweeper")
        script.append(shlex.join(["exec", *sweeper, "wait" if patience else "go", *trees]))
    # Give it an owner marker of its own. Otherwise it could be mistaken for an orphan of a hook that starts
    # in the same clock tick.
    for_python = {name: os.environ[name] for name in ("PYTHONPATH", "LD_LIBRARY_PATH") if name in os.environ}
    environ = for_python | {"PATH": os.defpath, OWNER_VARIABLE: "trash/"}
    child = system.spawn(["/bin/sh", "-c", "\n".join(script), "sh", *plain], environ, [None] * 3)
    deadline = time.monotonic() + patience
    while time.monotonic() < deadline and not os.waitpid(child, os.WNOHANG)[0]:
        time.sleep(0.002)
