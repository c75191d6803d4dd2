"""Preparing a verifier for one commit, and clearing it again. Only caches survive from one use to the next.

Between uses a verifier is like a spare: it has the steps that can run ahead of time. The others, such as ports,
env files and `post_up`, are made for each commit and undone after it. Its `ready_ns` is when the first kind
ended, so every file that has changed since is debris.
"""

import os
import time
from collections.abc import Collection
from pathlib import Path

from commission.workspace import plugins
from commission.workspace.git import commit_checks, lookups, unsaved_work
from commission.workspace.job import Job
from commission.workspace.provision import chain, hook_output, seals, services, setup_cache
from commission.workspace.state import files, trash


class Spoilt(Exception):
    """The verifier cannot be cleared, and has to be replaced."""


def create(job: Job, *, with_setup: bool) -> None:
    """Check a new verifier out, so that commits can be built in it."""
    steps = [step for step in chain.plan(job) if step.ahead and (with_setup or step.name != "setup")]
    chain.prepare(job, steps, after_ahead=lambda: stamp(job))


def prepare(job: Job, commit: str) -> None:
    """Prepare a clean verifier for a commit, as `up` prepares a workspace. If this raises, it has to be replaced."""
    workspace = job.workspace
    # `.gitattributes` decides how other files are written, and git does not rewrite them when it changes.
    afresh = bool(workspace.born_ns) and bool(
        commit_checks.matching(job.main_git, workspace.commit, commit, [".gitattributes"])
    )
    job.update(commit=commit)
    chain.prepare(job, chain.plan(job), afresh=afresh, after_ahead=lambda: stamp(job))


def take_over_spare(job: Job) -> None:
    """Make a verifier of what was a spare until now. Raises `Spoilt` if someone has edited that."""
    if not seals.is_unbroken(job):
        raise Spoilt
    stamp(job)


def stamp(job: Job) -> None:
    """Note that all the files that are there now belong to the steps that run ahead of time."""
    job.update(ready_ns=unsaved_work.stamp(job.workspace))


def altered_since(job: Job, since_ns: int) -> list[str]:
    """What differs from the verifier's commit among the tracked files, and was changed after that time."""
    workspace = job.workspace
    if lookups.head(workspace.repository.git_dir, workspace.id) != workspace.commit:
        return ["HEAD"]
    listing = job.git.paths(
        "status", "--porcelain", "-z", "--no-renames", "-uno", "--ignore-submodules=untracked"
    )
    signatures = {line[3:]: files.signature(workspace.folder / line[3:]) for line in listing}
    return [path for path, signature in signatures.items() if not signature or signature[-1] >= since_ns]


def release(job: Job) -> None:
    """Undo what `prepare` made for one commit: stop its processes, run the teardown hooks and free its ports."""
    chain.unwind(job, keep=[step.name for step in chain.plan(job) if step.ahead])
    for name in job.workspace.services:
        services.stop(job, name)
    job.update(ports={}, env_files=(), env_keys=(), generated={}, pending_hooks=(), strays=())


def clear(job: Job) -> None:
    """Put back the tracked files, and remove all that has appeared or changed except caches. Raises `Spoilt`."""
    workspace = job.workspace
    if (
        not workspace.intact
        or any(Path(workspace.admin).glob("*.lock"))
        or lookups.target(workspace.admin, "HEAD")
    ):
        raise Spoilt
    # A compiled file that lies among the sources could stand in for a source that has been deleted.
    caches = [name for name in plugins.installed().disposables if not name.startswith("*.")]
    found = unsaved_work.find(job.git, workspace, caches)
    in_submodules = any(hook_output.lies_in(path, set(found.submodules)) for path in found.changed)
    if in_submodules or any("detached HEAD" not in each for each in found.pending):
        raise Spoilt
    by_setup = setup_cache.made(job)
    debris = [*found.untracked, *found.ignored]
    gone = [path for path in by_setup if not os.path.lexists(workspace.folder / path)]
    _require_replaceable(job, debris)
    if spoilt := hook_output.overlapping(by_setup, [*debris, *found.changed, *gone]):
        setup_cache.forget(job, spoilt)
    if found.changed:
        job.git.run("reset", "--quiet", "--hard", "--no-recurse-submodules")
    for path in debris:
        trash.discard(workspace.folder / path, trash.beside(workspace.path))
    # git lists no folder that is empty, but removes it.
    job.git.run("clean", "-ffdq")
    if debris:
        trash.empty(trash.beside(workspace.path))


def outwait_caches(job: Job) -> None:
    """Wait, if need be, until the second in which the verifier's files were checked out is over.

    A cache such as Python's takes a source for unchanged if its size and its time in whole seconds are.
    """
    wait = job.workspace.ready_ns // 10**9 + 1.02 - time.time()
    if 0 < wait <= 1.02:
        ignored = job.git.paths(
            "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"
        )
        if {path.rstrip("/") for path in ignored} - {*setup_cache.made(job), *_included(job)}:
            time.sleep(wait)


def _included(job: Job) -> list[str]:
    return list((job.recall("include") or {"files": ()})["files"])


def _require_replaceable(job: Job, debris: Collection[str]) -> None:
    """`setup` can make its files again, but a file that was copied from the main checkout needs a new worktree."""
    included = _included(job)
    missing = any(not os.path.lexists(job.workspace.folder / path) for path in included)
    if missing or hook_output.overlapping(included, debris):
        raise Spoilt
