"""Passing what a recipe has installed on to the spare that its workspace becomes, so that it need not run again.

Most of what `setup` makes has the workspace's path written into it, and a recycled tree has a new path. So only a
recipe that calls itself movable qualifies, and only if its folders are untouched and nowhere name the workspace.
"""

import marshal
import os
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from commission.workspace import plugins
from commission.workspace.git import worktree_config
from commission.workspace.job import Job
from commission.workspace.state import files, inventory, name_patterns, trash, used_trees
from commission.workspace.state.inventory import Inventory

# Seconds after which it is installed anew, since something on the machine may have changed that no recipe knows of.
_LIFETIME = 24 * 3600.0
_CHUNK = 1 << 22


@dataclass
class _Installed:
    at: float
    # The id of the workspace in which the recipe ran, until its output is known not to name that.
    origin: str
    # By each folder's path in the workspace.
    folders: dict[str, Inventory]


def note(job: Job, key: str, made: list[str]) -> None:
    """Note what a movable recipe has just made. `key` changes whenever it might make something else."""
    workspace = job.workspace
    is_cache = name_patterns.matcher(plugins.installed().disposables)
    are_caches = all(line[:2] == "!!" and line[-1] == "/" and is_cache(Path(line[3:]).name) for line in made)
    # An install may also have given the workspace git hooks of its own.
    if made and are_caches and not os.path.lexists(f"{workspace.admin}/{worktree_config.HOOKS_LINK}"):
        with suppress(OSError):
            folders = {line[3:-1]: inventory.take(f"{workspace.path}/{line[3:-1]}") for line in made}
            _add(_in_admin(job), key, _Installed(time.time(), workspace.id, folders))


def rescue(job: Job) -> None:
    """Take out of the spare's used tree whatever can be passed on, before the rest of it is cleared."""
    used, waiting = used_trees.path_for(job.workspace), Path(used_trees.output_for(job.workspace))
    for key, installed in _read(used_trees.beside(job.workspace, used_trees.INSTALLED)).items():
        with suppress(OSError):
            if time.time() - installed.at < _LIFETIME and all(
                files.stays_inside(used, path) and _clear(job, f"{used}/{path}", listed, installed.origin)
                for path, listed in installed.folders.items()
            ):
                waiting.mkdir(exist_ok=True)
                for number, path in enumerate(installed.folders):
                    os.rename(f"{used}/{path}", waiting / f"{key}-{number}")
                _add(waiting / used_trees.INSTALLED, key, _Installed(installed.at, "", installed.folders))


def put_back(job: Job, key: str) -> bool:
    """Put rescued folders into the workspace, in place of running their recipe. Return whether there were any."""
    waiting, top = Path(used_trees.output_for(job.workspace)), job.workspace.folder
    installed = _read(waiting / used_trees.INSTALLED).get(key)
    if not installed or not all(
        (top / path).parent.is_dir()
        and files.stays_inside(str(top), path)
        and not os.path.lexists(top / path)
        for path in installed.folders
    ):
        return False
    for number, path in enumerate(installed.folders):
        os.rename(waiting / f"{key}-{number}", top / path)
    _add(_in_admin(job), key, installed)
    return True


def _clear(job: Job, folder: str, listed: Inventory, origin: str) -> bool:
    """Remove what has been added to a folder, such as a tool's cache. Return whether it is now fit to pass on."""
    found = inventory.compare(listed, folder)
    if found is None or found.missing or (origin and _names(folder, listed, origin.encode())):
        return False
    for path in found.stray:
        trash.discard(f"{folder}/{path}", trash.beside(job.workspace.path))
    return True


def _names(top: str, listed: Inventory, word: bytes) -> bool:
    """Whether the word is in the content of one of the files, or in the target of a link."""
    for path in (f"{top}/{each}" for each in inventory.files_below(listed, "")):
        if os.path.islink(path):
            if word in os.fsencode(os.readlink(path)):
                return True
        elif os.path.isfile(path):
            with open(path, "rb", buffering=0) as file:
                tail = b""
                while chunk := file.read(_CHUNK):
                    if word in tail + chunk:
                        return True
                    tail = chunk[-len(word) :]
    return False


def _in_admin(job: Job) -> Path:
    return used_trees.in_admin(job.workspace, used_trees.INSTALLED)


def _read(path: Path) -> dict[str, _Installed]:
    try:
        return {key: _Installed(*each) for key, each in marshal.loads(path.read_bytes()).items()}
    except (OSError, EOFError, ValueError, TypeError):
        return {}


def _add(path: Path, key: str, installed: _Installed) -> None:
    """Add to the notes in a file, in place of any on the same folders."""
    others = {
        name: each for name, each in _read(path).items() if each.folders.keys().isdisjoint(installed.folders)
    }
    notes = {name: (each.at, each.origin, each.folders) for name, each in (others | {key: installed}).items()}
    files.publish(path, marshal.dumps(notes))
