"""Telling the files that hooks left in a workspace from someone's work."""

import os
import stat
from dataclasses import replace
from pathlib import PurePosixPath

from commission.workspace import plugins
from commission.workspace.git import unsaved_work
from commission.workspace.git.unsaved_work import UnsavedWork
from commission.workspace.job import Job
from commission.workspace.provision import setup_cache


def note_post_up(job: Job) -> None:
    """Record when the `post_up` hooks start. What is written from then until the workspace is ready is theirs."""
    job.remember("post-up", unsaved_work.stamp(job.workspace))


def find_work(job: Job) -> UnsavedWork:
    """What deleting the workspace would lose, apart from files that are still as its hooks left them."""
    workspace = job.workspace
    found = unsaved_work.find(job.git, workspace, plugins.installed().disposables)
    if not (found.changed or found.untracked) or not workspace.intact:
        return found
    by_setup, post_up_ns = set(setup_cache.made(job)), job.recall("post-up") or workspace.ready_ns

    def is_work(path: str) -> bool:
        try:
            status = os.lstat(workspace.folder / path)
        except OSError:
            return True
        since = workspace.born_ns if lies_in(path, by_setup) else post_up_ns
        # A folder's time says nothing of what is in it.
        return stat.S_ISDIR(status.st_mode) or not since <= status.st_ctime_ns < workspace.ready_ns

    return replace(
        found, changed=list(filter(is_work, found.changed)), untracked=list(filter(is_work, found.untracked))
    )


def lies_in(path: str, places: set[str]) -> bool:
    """Whether the path is one of these files or folders, or is inside one."""
    return path in places or not places.isdisjoint(map(str, PurePosixPath(path).parents))
