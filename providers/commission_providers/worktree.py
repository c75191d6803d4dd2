"""The git worktree, and its branch.

A worktree starts detached and with git's hooks off, whether it is built for a task or as a spare. Putting it
on its branch is a later step, the same for both.
"""

import os
from dataclasses import replace
from pathlib import Path

from commission import daemon_socket
from commission.workspace.contract import Provider, Result, Stale, hookimpl
from commission.workspace.git import bases, branches, lookups, unsaved_work
from commission.workspace.job import Job
from commission.workspace.state import files, trash, used_trees
from commission.workspace.state.records import FOLDER_PREFIX, Phase
from commission_providers import moving, recycling

# Seconds to wait for a deletion: long enough for most trees, short enough that Ctrl-C feels immediate.
_DELETE_WAIT = 1.0


@hookimpl
def commission_providers() -> list[Provider]:
    return [
        Provider(
            name="worktree", prepare=check_out, undo=remove, provides=["worktree"], ahead=True, order=10
        ),
        Provider(
            name="branch",
            prepare=switch,
            undo=drop_link,
            provides=["branch"],
            requires=["worktree"],
            order=10,
        ),
    ]


def check_out(job: Job) -> Result:
    workspace = job.workspace
    where = f"{bases.short(workspace.base)} at {workspace.commit[:10]}"
    if not workspace.born_ns:
        _create(job)
        return Result(detail=f"checked out {where}")
    head = lookups.head(workspace.repository.git_dir, workspace.id) if workspace.intact else None
    if head is None or job.recall("shape") != _checkout_settings(job):
        raise Stale
    if head != workspace.commit:
        _move(job, head)
    return Result(detail=f"warm, {where}")


def remove(job: Job) -> None:
    workspace = job.workspace
    trash_folders = [trash.beside(workspace.path)]
    removing = workspace.phase is Phase.REMOVING
    order = removing and job.recall("sweep")
    is_set_aside = bool(order and workspace.successor) and used_trees.set_aside(workspace, order)
    if order:
        trash.sweep(workspace.path, order, trash_folders[0])
    else:
        trash.discard(workspace.path, trash_folders[0])
    # After a failed `up`, people expect to find nothing left, and the disk may need the room.
    patience = _DELETE_WAIT if removing and not workspace.ready_ns else 0.0
    if patience:
        trash.empty(*trash_folders, patience=patience)
    if os.path.isdir(workspace.repository.git_dir):
        trash_folders.append(workspace.repository.own(".trash"))
        with workspace.repository.lock():
            trash.discard(workspace.admin, trash_folders[1])
        if workspace.branch and removing:
            branches.retire(job.main_git, workspace)
    # Recycling empties the trash too.
    if not is_set_aside:
        trash.empty(*trash_folders, patience=patience)
    job.update(born_ns=0)


def switch(job: Job) -> Result:
    workspace = job.workspace
    if workspace.verifier:
        _post_checkout(job)
        return Result(quiet=True)
    if branches.tip(workspace.repository, workspace.branch):
        job.git.run("switch", "--quiet", "--no-guess", workspace.branch)
    else:
        # With a start point, even HEAD, git would look at every file.
        job.git.run("switch", "--quiet", "--no-track", "-c", workspace.branch)
    if workspace.follows:
        with workspace.repository.lock():
            job.git.run("branch", "--quiet", f"--set-upstream-to={workspace.follows}")
    _post_checkout(job)
    link = _link(job)
    # A link that is there already leads nowhere, or to the workspace of another store's task.
    if link.is_symlink() and (not link.exists() or os.readlink(link).startswith(FOLDER_PREFIX)):
        link.unlink()
    if not link.exists():
        link.symlink_to(workspace.id)
    return Result(detail=workspace.branch)


def drop_link(job: Job) -> None:
    link = _link(job)
    if job.workspace.task and link.is_symlink() and os.readlink(link) == job.workspace.id:
        link.unlink()


def _create(job: Job) -> None:
    workspace = job.workspace
    parent = workspace.folder.parent
    if not parent.exists():
        parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # The workspaces' folder may be inside a checkout, where git should ignore it.
        (parent / ".gitignore").write_text("*\n")
    with workspace.repository.lock():
        job.main_git.run(
            "worktree", "add", "--quiet", "--no-checkout", "--detach", workspace.path, workspace.commit
        )
    job.update(born_ns=unsaved_work.stamp(workspace))
    job.state.mirror(job.workspace)
    job.remember("shape", _checkout_settings(job))
    # git-crypt looks for its keys in the worktree's own git folder, and `git-crypt lock` deletes them there.
    for key in Path(workspace.repository.git_dir).glob("git-crypt/keys/*"):
        link = Path(workspace.admin, "git-crypt", "keys", key.name)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(os.path.relpath(key, link.parent))
    if job.config.sparse is not None:
        # The first sparse checkout in a repository changes the shared config, so take the lock.
        with workspace.repository.lock():
            job.git.run("sparse-checkout", "set", "--cone", "--", *job.config.sparse)
    settings = recycling.settings(job, _checkout_settings(job)) if job.config.pool else None
    if not (workspace.recycled and recycling.reuse(job, settings)):
        # One worker for each core.
        job.git.run(
            "-c", "checkout.workers=0", "read-tree", "--no-recurse-submodules", "--reset", "-u", "HEAD"
        )
        job.remember("racy", True)
        if settings and not workspace.verifier and not recycling.uses_unknown_filter(job, settings):
            recycling.record(job, settings)


def _checkout_settings(job: Job) -> list[object]:
    """Return the settings that decide, apart from the commit, which files are checked out and how."""
    git_dir = job.workspace.repository.git_dir
    # Unless the config says otherwise, git copies the main checkout's sparseness.
    inherited = [files.signature(f"{git_dir}/{name}") for name in ("info/sparse-checkout", "config.worktree")]
    unlocked = [key.name for key in sorted(Path(git_dir).glob("git-crypt/keys/*"))]
    sparse = inherited if job.config.sparse is None else job.config.sparse
    return [job.config.lfs, sparse, daemon_socket.own_umask(), *unlocked]


def _move(job: Job, head: str) -> None:
    """Move a spare from the commit `head` to the workspace's commit, or raise `Stale`."""
    moved = moving.differing(job, head)
    moving.write(job, head, moved)
    job.git.run("update-ref", "--no-deref", "HEAD", job.workspace.commit)
    job.remember("moved", moved)


def _post_checkout(job: Job) -> None:
    """Run git's post-checkout hook, if there is one, with the arguments that `git worktree add` gives it."""
    commit = job.workspace.commit
    if _has_post_checkout(job):
        argv = [
            "git",
            "hook",
            "run",
            "--ignore-missing",
            "post-checkout",
            "--",
            "0" * len(commit),
            commit,
            "1",
        ]
        job.run("post-checkout", argv, label="git's own hook")


def _has_post_checkout(job: Job) -> bool:
    """Whether the repository has a post-checkout hook, as a file or (since git 2.54) in the config."""
    query = ("config", "-z", "--type=path", "--get-regexp", r"^(core\.hookspath|hook\..*\.event)$")
    settings = [
        line.partition("\n")[::2] for line in replace(job.git, hooks=True).paths(*query, accept=(0, 1))
    ]
    folder = dict(settings).get("core.hookspath", f"{job.workspace.repository.git_dir}/hooks")
    configured = any(value == "post-checkout" for _, value in settings)
    return configured or os.access(job.workspace.folder / folder / "post-checkout", os.X_OK)


def _link(job: Job) -> Path:
    """Return the path of the symlink to the workspace that is named after its task."""
    return job.workspace.folder.with_name(files.name_for(job.workspace.name))
