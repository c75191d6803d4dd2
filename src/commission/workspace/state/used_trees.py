"""Used trees: the folders of workspaces that have gone down, while they wait to be recycled.

.used/ID            the folder, named after the spare that it is to become
.used/ID.json       the `sweeper`'s order for it
.used/ID.checkout   what its provider knows of how it was checked out
.used/ID.installed  what movable recipes have installed in it
.used/ID.output/    the folders of those, from when they are rescued until `setup` runs
"""

import json
import os
import shutil
from contextlib import suppress
from pathlib import Path

from commission.workspace.state import files, trash
from commission.workspace.state.records import Workspace

FOLDER, _OUTPUT = ".used", ".output"
CHECKOUT, INSTALLED, _ORDER = "checkout", "installed", "json"


def path_for(workspace: Workspace) -> str:
    """Where the used tree lies that a workspace leaves to its successor, or that a spare is to be made of."""
    return f"{os.path.dirname(workspace.path)}/{FOLDER}/{workspace.successor or workspace.id}"


def output_for(workspace: Workspace) -> str:
    return f"{os.path.dirname(workspace.path)}/{FOLDER}/{workspace.id}{_OUTPUT}"


def beside(workspace: Workspace, note: str) -> Path:
    return Path(f"{path_for(workspace)}.{note}")


def in_admin(workspace: Workspace, note: str) -> Path:
    """Where one of the notes beside a used tree lies while the tree is still a worktree."""
    return Path(workspace.admin, f"commission.{note}")


def exists(workspace: Workspace) -> bool:
    return os.path.isdir(path_for(workspace))


def checked_out_at(workspace: Workspace) -> float:
    """When the used tree was checked out, in seconds since 1970, or 0 if that is not known."""
    signature = files.signature(beside(workspace, CHECKOUT))
    return signature[2] / 1e9 if signature else 0.0


def set_aside(workspace: Workspace, order: object) -> bool:
    """Make a used tree of a workspace's folder, and return whether that worked. A second call does no harm."""
    used = path_for(workspace)
    if not os.path.isdir(used):
        try:
            os.makedirs(os.path.dirname(used), 0o700, exist_ok=True)
            shutil.move(in_admin(workspace, CHECKOUT), beside(workspace, CHECKOUT))
            with suppress(FileNotFoundError):
                shutil.move(in_admin(workspace, INSTALLED), beside(workspace, INSTALLED))
            beside(workspace, _ORDER).write_text(json.dumps(order))
            os.rename(workspace.path, used)
        except OSError:
            discard(workspace)
            return False
    return True


def listed(parent: Path) -> set[Path]:
    """The paths of the used trees of which anything is left in a folder of workspaces."""
    return {each.with_suffix("") for each in (parent / FOLDER).glob("*")}


def discard(workspace: Workspace) -> None:
    """Hand the used tree, if there still is one, to the sweeper, and remove the notes beside it."""
    _discard_tree(Path(path_for(workspace)))


def discard_output(workspace: Workspace) -> None:
    _discard_output(Path(output_for(workspace)))


def discard_at(used: Path) -> None:
    _discard_tree(used)
    _discard_output(used.with_suffix(_OUTPUT))


def _discard_tree(used: Path) -> None:
    if used.is_dir():
        trash_folder = trash.beside(used.parent)
        try:
            trash.sweep(str(used), json.loads(Path(f"{used}.{_ORDER}").read_bytes()), trash_folder)
        except (OSError, ValueError):
            trash.discard(used, trash_folder)
        trash.empty(trash_folder)
    for note in (_ORDER, CHECKOUT, INSTALLED):
        with suppress(FileNotFoundError, NotADirectoryError):
            os.unlink(f"{used}.{note}")


def _discard_output(output: Path) -> None:
    if os.path.lexists(output):
        trash.discard(output, trash.beside(output.parent))
        trash.empty(trash.beside(output.parent))
