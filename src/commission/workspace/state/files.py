"""Careful ways to write, copy and name files."""

import _thread
import os
import shutil
import stat
from pathlib import Path
from urllib.parse import quote

from commission.host import system
from commission.host.signatures import Signature as Signature, signature as signature


def publish(path: str | Path, data: bytes, *, aside: str | Path | None = None) -> None:
    """Replace a file atomically with one that only this user can read. A symlink is replaced, not followed."""
    aside = aside or f"{path}.{os.getpid()}-{_thread.get_native_id()}.new"
    try:
        with open(os.open(aside, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
            file.write(data)
        os.replace(aside, path)
    except BaseException:
        Path(aside).unlink(missing_ok=True)
        raise


def copy(source: str | Path, target: str | Path) -> None:
    """Copy a file with its mode and times, or a symlink as a symlink. Sockets and the like are skipped."""
    mode = os.lstat(source).st_mode
    if stat.S_ISLNK(mode):
        os.symlink(os.readlink(source), target)
    elif stat.S_ISREG(mode):
        if not system.clonefile(os.fsencode(source), os.fsencode(target)):
            created = os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
            with open(created, "wb") as writer, open(source, "rb") as reader:
                shared = system.reflink(reader.fileno(), writer.fileno())
            if not shared:
                shutil.copyfile(source, target)
        shutil.copystat(source, target)


def stays_inside(folder: str, relative: str) -> bool:
    """Whether writing to `relative` lands in the real `folder`, whatever symlinks lie on the way."""
    parent = os.path.realpath(os.path.dirname(os.path.join(folder, relative)))
    return f"{parent}/".startswith(f"{folder}/")


def name_for(task: str) -> str:
    """Escape a task id so that it can be used as one file name."""
    return quote(task, safe="").replace(".", "%2E", task.startswith("."))
