"""Telling the files that hooks left in a workspace from someone's work."""

import os
from collections.abc import Collection, Iterator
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


def note_deletions(job: Job) -> None:
    """Note the tracked files that are missing as `up` ends. A file that is gone has no time that would tell."""
    if deleted := job.git.paths("ls-files", "--deleted", "-z"):
        job.remember("hook-output", {path: [] for path in deleted})


def find_work(job: Job) -> UnsavedWork:
    """What deleting the workspace would lose, apart from files that are still as its hooks left them."""
    workspace = job.workspace
    found = unsaved_work.find(job.git, workspace, plugins.installed().disposables, kept.OUTPUT_FOLDERS)
    if not workspace.intact:
        return found
    made = _among(job, [path for path in (*found.changed, *found.untracked) if path not in found.submodules])
    # Someone else may have written a file while a later hook ran. So it is kept, although it stops nothing.
    signatures = {path: files.signature(workspace.folder / path) for path in made}
    found.ignored.extend(path for path, each in signatures.items() if each and each[-1] >= workspace.ready_ns)
    return replace(
        found,
        changed=[path for path in found.changed if path not in made],
        untracked=[path for path in found.untracked if path not in made],
    )


def without(job: Job, paths: list[str]) -> list[str]:
    """A workspace's uncommitted paths, less those that are still as its hooks left them."""
    made = _among(job, paths)
    return [path for path in paths if path not in made]


def _among(job: Job, paths: Collection[str]) -> set[str]:
    if not paths:
        return set()
    workspace = job.workspace
    by_setup, by_later_hooks = set(setup_cache.made(job)), job.recall("hook-output") or {}

    def is_made(path: str) -> bool:
        full = f"{workspace.path}/{path}"
        signature = files.signature(full)
        if by_later_hooks.get(path) == signature:
            return True
        if not signature:
            return path in by_setup
        if not workspace.born_ns <= signature[-1] < workspace.ready_ns:
            return False
        # git lists a folder only if it is a repository. A submodule's commits are not in its folder.
        if os.path.isdir(full) and not os.path.islink(full):
            return os.path.isdir(f"{full}/.git") and not changes.any_below(full, workspace.ready_ns)
        return True

    return {path for path in paths if is_made(path.rstrip("/"))}


def lies_in(path: str, places: set[str]) -> bool:
    """Whether the path is one of these files or folders, or is inside one."""
    return path in places or not places.isdisjoint(map(str, PurePosixPath(path).parents))


def _uncommitted(job: Job) -> dict[str, files.Signature]:
    status = status_cache.fresh(job.workspace)
    paths = (path.rstrip("/") for path in (status.paths if status else ()))
    return {path: files.signature(job.workspace.folder / path) for path in paths}
