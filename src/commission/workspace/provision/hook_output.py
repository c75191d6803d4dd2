"""Telling the files that hooks left in a workspace from someone's work."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import PurePosixPath

from commission.workspace import plugins
from commission.workspace.git import status_cache, unsaved_work
from commission.workspace.git.unsaved_work import UnsavedWork
from commission.workspace.job import Job
from commission.workspace.provision import kept, setup_cache
from commission.workspace.state import changes, files


@contextmanager
def noted(job: Job) -> Iterator[None]:
    """Run hooks in a workspace that is in use, and note the files that they leave uncommitted."""
    before = _uncommitted(job)
    made: dict[str, files.Signature] = job.recall("hook-output") or {}
    others = {path for path, signature in before.items() if made.get(path) != signature}
    try:
        yield
    finally:
        after = _uncommitted(job)
        if (made or after) and job.workspace.intact:
            job.remember("hook-output", {path: after[path] for path in after.keys() - others})


def find_work(job: Job) -> UnsavedWork:
    """What deleting the workspace would lose, apart from files that are still as its hooks left them."""
    workspace = job.workspace
    found = unsaved_work.find(job.git, workspace, plugins.installed().disposables, kept.OUTPUT_FOLDERS)
    if not (found.changed or found.untracked) or not workspace.intact:
        return found
    by_setup, by_later_hooks = set(setup_cache.made(job)), job.recall("hook-output") or {}

    def is_work(path: str) -> bool:
        full = f"{workspace.path}/{path}"
        if by_later_hooks.get(path) == files.signature(full):
            # Someone may have written it while the hook ran. So it is kept, although it stops nothing.
            found.ignored.extend([path] if os.path.lexists(full) else [])
            return False
        try:
            status = os.lstat(full)
        except OSError:
            return path not in by_setup
        if not workspace.born_ns <= status.st_ctime_ns < workspace.ready_ns:
            return True
        # git lists a folder only if it is a repository. A submodule's commits are not in its folder.
        if stat.S_ISDIR(status.st_mode):
            return path in found.submodules or changes.any_below(full, workspace.ready_ns)
        return False

    return replace(
        found, changed=list(filter(is_work, found.changed)), untracked=list(filter(is_work, found.untracked))
    )


def lies_in(path: str, places: set[str]) -> bool:
    """Whether the path is one of these files or folders, or is inside one."""
    return path in places or not places.isdisjoint(map(str, PurePosixPath(path).parents))


def _uncommitted(job: Job) -> dict[str, files.Signature]:
    status = status_cache.fresh(job.workspace)
    paths = (path.rstrip("/") for path in (status.paths if status else ()))
    return {path: files.signature(job.workspace.folder / path) for path in paths}
