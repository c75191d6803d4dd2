"""The untracked files of hooks, which git ignores in one worktree until someone changes them.

Their patterns form a section at the start of the worktree's exclude file. git cannot let a pattern lapse, so
whoever looks for uncommitted work calls `reveal_changed` first.
"""

import json
import os
import re
import stat
from collections.abc import Collection, Iterator
from pathlib import Path

from commission.workspace.git import worktree_config
from commission.workspace.state import changes, files, hook_contents
from commission.workspace.state.records import Workspace

_RECORD = "commission-hidden.json"
_END = b"# The lines above are what hooks made.\n"


def listed(workspace: Workspace) -> list[str]:
    """The hidden paths. A folder ends with a slash."""
    return _read(workspace)[0]


def add(workspace: Workspace, paths: Collection[str], since_ns: int) -> None:
    """Hide these too. A change counts from that time on, or from the end of `up` if that is later."""
    with workspace.repository.lock():
        present = [path for path in listed(workspace) if os.path.lexists(workspace.folder / path)]
        _write(workspace, sorted({*present, *paths}), since_ns)
    hook_contents.note(workspace, paths)


def reveal_all(workspace: Workspace) -> None:
    if listed(workspace):
        with workspace.repository.lock():
            _write(workspace, [], 0)


def reveal_changed(workspace: Workspace) -> bool:
    """Let git see the hidden files that have changed, and new ones among them. Return whether there may be any."""
    if not workspace.ready_ns or not listed(workspace):
        return False
    with workspace.repository.lock():
        hidden, since_ns = _read(workspace)
        since_ns = max(since_ns, workspace.ready_ns)
        unchanged = [each for path in hidden for each in _unchanged(workspace, path.rstrip("/"), since_ns)]
        if unchanged != hidden:
            _write(workspace, unchanged, since_ns)
    return unchanged != hidden


def pattern(path: str) -> bytes:
    """The line of an exclude file that matches this path."""
    return os.fsencode("/" + re.sub(r"([\\*?\[ ])", r"\\\1", path).replace("\n", "?") + "\n")


def _unchanged(workspace: Workspace, path: str, since_ns: int) -> Iterator[str]:
    """Yield the largest parts of a file or folder in which nothing has changed."""
    full = f"{workspace.path}/{path}"
    try:
        status = os.lstat(full)
        # What is older than the workspace was moved in.
        if status.st_ctime_ns < workspace.born_ns:
            return
        if not stat.S_ISDIR(status.st_mode):
            is_changed = changes.is_since(status, since_ns) and not hook_contents.are_unchanged(
                workspace, path
            )
            yield from [] if is_changed else [path]
        elif not changes.any_below(full, since_ns):
            yield f"{path}/"
        else:
            names = sorted(os.listdir(full))
            was_moved_here = status.st_mtime_ns < since_ns <= status.st_ctime_ns
            # Part of a repository is of no use without the rest.
            for name in [] if was_moved_here or ".git" in names else names:
                yield from _unchanged(workspace, f"{path}/{name}", since_ns)
    except OSError:
        return


def _read(workspace: Workspace) -> tuple[list[str], int]:
    try:
        with open(f"{workspace.admin}/{_RECORD}", "rb") as file:
            paths, since_ns = json.load(file)
    except (FileNotFoundError, NotADirectoryError):
        return [], 0
    return paths, since_ns


def _write(workspace: Workspace, paths: list[str], since_ns: int) -> None:
    exclude = Path(workspace.admin, worktree_config.EXCLUDE_FILE)
    rest = exclude.read_bytes().rpartition(_END)[2]
    record = Path(workspace.admin, _RECORD)
    # Wherever a crash comes, no path is hidden that the record lacks.
    if new := set(paths).difference(before := listed(workspace)):
        files.publish(record, json.dumps([[*before, *new], since_ns]).encode())
    files.publish(exclude, b"".join(map(pattern, paths)) + _END + rest)
    files.publish(record, json.dumps([paths, since_ns]).encode())
