"""Two more steps for the chain, which put kept work back into a new worktree at the old path."""

import os
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

from commission.text.wording import counted
from commission.workspace import envwriter
from commission.workspace.config import envfiles
from commission.workspace.contract import Provider, Result
from commission.workspace.git import lookups, unsaved_work
from commission.workspace.git.command import nul_ended
from commission.workspace.job import Job
from commission.workspace.provision import hook_output
from commission.workspace.provision.kept import BY_HOOKS, Kept
from commission.workspace.state import files

STEP = "restore"

# In an admin folder, what belongs to the new worktree rather than to the work.
_NOT_WORK = ("gitdir", "commondir", "locked", "commission")


def with_restore_steps(steps: list[Provider], kept: Kept) -> list[Provider]:
    """Return `steps` with the restore steps added.

    Files are restored just before services start, or else last. Kept submodules replace the submodules step.
    """
    last = Provider(name=STEP, prepare=partial(_put_back, kept))
    early = replace(last, prepare=partial(_put_back_submodules, kept), ahead=True)
    woven = []
    for step in steps:
        if "services" in step.provides:
            woven.append(last)
        # A submodule may be at a commit that only the kept copy has.
        woven.append(early if "submodules" in step.provides and kept.submodules else step)
    return woven if last in woven else [*woven, last]


def _put_back_submodules(kept: Kept, job: Job) -> Result:
    source = kept.folder(job.home)
    if (source / "git/modules").exists():
        _replace(source / "git", Path(job.workspace.admin), "modules")
    for path in kept.submodules:
        _replace(source / "files", job.workspace.folder, path)
    return Result(detail="submodules")


def _put_back(kept: Kept, job: Job) -> Result:
    source, folder = kept.folder(job.home), job.workspace.folder
    # From here on files count as the user's, so the next `down` keeps them again.
    job.update(ready_ns=unsaved_work.stamp(job.workspace))
    if (source / "git").exists():
        _put_back_git(kept, job, source / "git")
    for path in kept.listed(job.home, "deleted"):
        if files.stays_inside(job.workspace.path, path):
            _remove(folder / path)
    # Output may have been evicted.
    paths = [path for path in kept.listed(job.home, "paths") if os.path.lexists(source / "files" / path)]
    values = {path: _values_set_in(job, path) for path in job.workspace.env_files if path in paths}
    for path in paths:
        _replace(source / "files", folder, path)
    # The kept copy has the ports and the database that the workspace had then.
    for path in (path for path, set_here in values.items() if set_here):
        envwriter.copy(job, path, values[path])
    if (source / BY_HOOKS).exists():
        hook_output.note_restored(job, kept.listed(job.home, BY_HOOKS))
    return Result(detail=f"{counted(len(paths), 'path')} from {kept.name}")


def _values_set_in(job: Job, path: str) -> dict[str, str]:
    """The variables of one of the workspace's env files that commission has set."""
    names = {
        *job.workspace.generated,
        *job.plugin_variables,
        *(name for name, _ in job.config.env.settings()),
    }
    written = envfiles.entries(envfiles.read(job.workspace.folder / path))
    return {entry.name: entry.value for entry in written if entry.name in names and entry.is_understood}


def _put_back_git(kept: Kept, job: Job, source: Path) -> None:
    git, workspace = job.git, job.workspace
    if kept.head and kept.head != workspace.commit:
        git.run("read-tree", "--no-recurse-submodules", "--reset", "-u", kept.head)
    for name in os.listdir(source):
        if not name.startswith(_NOT_WORK) and not name.endswith(".lock"):
            _replace(source, Path(workspace.admin), name)
    # HEAD names a branch as it did, but that branch may have moved on, or be in use elsewhere.
    branch = lookups.target(workspace.admin, "HEAD")
    if branch == f"refs/heads/{kept.workspace.branch}":
        git.run("symbolic-ref", "HEAD", f"refs/heads/{workspace.branch}")
    elif branch and kept.head:
        listing = git.paths("worktree", "list", "--porcelain", "-z")
        moved = lookups.resolve(workspace.repository.git_dir, branch) != kept.head
        if moved or listing.count(f"branch {branch}") > 1:
            git.run("update-ref", "--no-deref", "HEAD", kept.head)
            job.reporter.note(f"{branch} has moved or is checked out elsewhere, so HEAD is detached")
    # A sparse checkout may have been wider than it is made now.
    if missing := git.paths("ls-files", "--deleted", "-z"):
        git.attempt("checkout-index", "-z", "--stdin", feed=nul_ended(missing))


def _replace(source: Path, target: Path, path: str) -> None:
    """Make `target/path` a copy of `source/path`, replacing whatever exists there or blocks a parent folder."""
    for parent in reversed(Path(path).parents[:-1]):
        if (target / parent).is_symlink() or (target / parent).is_file():
            (target / parent).unlink()
        (target / parent).mkdir(exist_ok=True)
    _remove(target / path)
    if (source / path).is_dir() and not (source / path).is_symlink():
        shutil.copytree(source / path, target / path, symlinks=True, copy_function=files.copy)
    elif os.path.lexists(source / path):
        files.copy(source / path, target / path)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    elif os.path.lexists(path):
        path.unlink()
