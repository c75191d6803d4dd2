"""Telling the files that hooks left in a workspace from someone's work."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import PurePosixPath

from commission.text.wording import listed
from commission.workspace import excludes, plugins
from commission.workspace.git import hidden_output, status_cache, unsaved_work
from commission.workspace.git.unsaved_work import UnsavedWork
from commission.workspace.job import Job
from commission.workspace.provision import kept, setup_cache
from commission.workspace.state import changes, files, hook_contents, inventory, used_trees
from commission.workspace.state.checkouts import Checkout

_MOST_NAMED = 10


@contextmanager
def noted(job: Job) -> Iterator[None]:
    """Run hooks in a workspace that is in use, and note the files that they leave uncommitted."""
    hidden_output.reveal_changed(job.workspace)
    before = _paths(_find(job))
    others = set(before) - _of_later_hooks(job, before)
    try:
        yield
    finally:
        has_news = job.workspace.intact and (_paths(found := _find(job)) or before)
        if has_news and (hidden := _note(job, found, others)):
            # Someone else may have written one of them meanwhile.
            job.reporter.note(
                f"git now ignores what appeared while the hook ran: {listed(hidden, _MOST_NAMED)}"
            )


def _note(job: Job, found: UnsavedWork, others: set[str]) -> list[str]:
    """Note all that was found, apart from the `others`, as made by hooks. Return what git now ignores."""
    ended_ns = unsaved_work.stamp(job.workspace)
    untracked = sorted(set(found.untracked) - overlapping(found.untracked, others))
    excludes.hide_until_changed(job, untracked, others, ended_ns)
    if untracked:
        found = _find(job)
    made = set(_paths(found)) - overlapping(_paths(found), others)
    job.remember("hook-output", {path: files.signature(job.workspace.folder / path) for path in made})
    job.remember("hooks-ended", ended_ns)
    return untracked


def note_post_up(job: Job) -> None:
    """Hide the untracked files that `up` has left, and note the tracked ones that are missing."""
    lines = job.git.paths("ls-files", "-t", "--deleted", "--modified", "--others", "--exclude-standard", "-z")
    # A file that is gone has no time that would tell.
    if deleted := [line[2:] for line in lines if line.startswith("R")]:
        job.remember("hook-output", {path: [] for path in deleted})
    hook_contents.note(job.workspace, [*(line[2:] for line in lines if line.startswith("C")), *_staged(job)])
    if untracked := [line[2:] for line in lines if line.startswith("?")]:
        excludes.hide_until_changed(job, untracked)


def find_work(job: Job) -> UnsavedWork:
    """What deleting the workspace would lose, apart from files that are still as its hooks left them."""
    workspace = job.workspace
    hidden_output.reveal_changed(workspace)
    found = _find(job)
    if not workspace.intact:
        return found
    made = _among(job, [path for path in (*found.changed, *found.untracked) if path not in found.submodules])
    # Someone else may have written a file while a later hook ran. So it is kept for a time, but stops nothing.
    signatures = {path: files.signature(workspace.folder / path) for path in made}
    found.ignored.extend(path for path, each in signatures.items() if each and each[-1] >= workspace.ready_ns)
    by_hooks = _of_later_hooks(job, found.ignored)
    return replace(
        found,
        changed=[path for path in found.changed if path not in made],
        untracked=[path for path in found.untracked if path not in made],
        ignored=[path for path in found.ignored if path in by_hooks or not _is_as_up_left(job, path)],
        by_hooks=sorted(by_hooks),
    )


def note_restored(job: Job, paths: Collection[str]) -> None:
    """Note that these files, which `restore` has just put back, were hooks' when they were kept."""
    found = _find(job)
    _note(job, found, set(_paths(found)) - overlapping(_paths(found), paths))


def _is_as_up_left(job: Job, path: str) -> bool:
    return hook_contents.are_unchanged(job.workspace, path) and path not in (job.recall("hook-output") or {})


def without(job: Job, paths: list[str]) -> list[str]:
    """A workspace's uncommitted paths, less those that are still as its hooks left them."""
    if hidden_output.reveal_changed(job.workspace) and (status := status_cache.fresh(job.workspace)):
        paths = status.paths
    made = _among(job, paths)
    return [path for path in paths if path not in made]


def _among(job: Job, paths: Collection[str]) -> set[str]:
    if not paths:
        return set()
    workspace = job.workspace
    by_setup, by_later_hooks = set(setup_cache.made(job)), _of_later_hooks(job, paths)

    read_checkout = cache(lambda: Checkout.read(used_trees.in_admin(workspace, used_trees.CHECKOUT)))

    def was_moved_in(path: str, changed_ns: int) -> bool:
        """Whether a file with an old time may have come here since, inside a folder that was moved."""
        above = {
            str(each): files.signature(workspace.folder / each) for each in PurePosixPath(path).parents[:-1]
        }
        changed = {
            folder: each[0] for folder, each in above.items() if each and each[-1] >= workspace.ready_ns
        }
        if not changed:
            return False
        if (checkout := read_checkout()) is None:
            return changed_ns < workspace.born_ns
        known = {folder: inventory.inode_of(checkout.inventory, folder) for folder in changed}
        return known != changed and not (changed_ns >= workspace.born_ns and path in by_setup)

    def is_made(path: str) -> bool:
        full = f"{workspace.path}/{path}"
        signature = files.signature(full)
        if not signature:
            return path in by_setup
        if signature[-1] >= workspace.ready_ns or was_moved_in(path, signature[-1]):
            return hook_contents.are_unchanged(workspace, path)
        # git lists a folder only if it is a repository. A submodule's commits are not in its folder.
        if os.path.isdir(full) and not os.path.islink(full):
            return os.path.isdir(f"{full}/.git") and not changes.any_below(full, workspace.ready_ns)
        return True

    made = {path for path in paths if is_made(path.rstrip("/"))}
    # A change to the index alone, as by `git rm --cached`, leaves the file's time as it was.
    for path in made.intersection(_staged(job) if made else ()):
        if path not in by_setup and not hook_contents.are_unchanged(workspace, path):
            made.remove(path)
    return by_later_hooks | made


def _staged(job: Job) -> list[str]:
    return job.git.paths("diff-index", "--cached", "--name-only", "-z", "HEAD", accept=(0, 128))


def _of_later_hooks(job: Job, paths: Collection[str]) -> set[str]:
    """Those of the paths that are still as a hook left them after `setup`."""
    made: dict[str, files.Signature] = (job.recall("hook-output") or {}) if paths else {}
    ended_ns = (job.recall("hooks-ended") or 0) if made else 0

    def is_as_left(path: str) -> bool:
        full = f"{job.workspace.path}/{path}"
        if path not in made or made[path] != files.signature(full):
            return False
        return os.path.islink(full) or not os.path.isdir(full) or not changes.any_below(full, ended_ns)

    return {path for path in paths if is_as_left(path.rstrip("/"))}


def lies_in(path: str, places: set[str]) -> bool:
    """Whether the path is one of these files or folders, or is inside one."""
    return path in places or not places.isdisjoint(map(str, PurePosixPath(path).parents))


def overlapping(paths: Collection[str], others: Collection[str]) -> set[str]:
    """Those of `paths` that are one of `others`, hold one, or lie in one."""
    places = set(others)
    above = {str(parent) for other in places for parent in PurePosixPath(other).parents}
    return {path for path in paths if path in above or lies_in(path, places)}


def _find(job: Job) -> UnsavedWork:
    return unsaved_work.find(job.git, job.workspace, plugins.installed().disposables, kept.OUTPUT_FOLDERS)


def _paths(found: UnsavedWork) -> list[str]:
    return [*found.changed, *found.untracked, *found.ignored]
