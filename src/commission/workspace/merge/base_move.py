"""Moving a base branch forward, wherever it is checked out."""

import os
import shlex

from commission.host.locks import Lock
from commission.refusal import Code, Refusal
from commission.workspace import processes
from commission.workspace.git import bases, lookups, merge_detection
from commission.workspace.git.command import Git
from commission.workspace.job import Job
from commission.workspace.state import files
from commission.workspace.state.records import OWNER_VARIABLE, Process, Repository

# Seconds to let git finish after the command that started it has died. Stopping git could leave a checkout
# half updated.
_GIT_EXIT_WAIT = 30.0


def lock(repository: Repository, ref: str) -> Lock:
    """The lock of a base. Whoever has it drives that base's queue."""
    return Lock(str(repository.own(f"landing-{files.name_for(ref)[-200:]}")))


def fast_forward(job: Job, ref: str, old: str, new: str) -> bool:
    """Move the base from `old` to `new`. False if it is no longer at `old`. `job` is any job of the repository."""
    repository = job.workspace.repository
    checkout = _checkout_of(job, ref)
    # This git does not get a workspace's owner marker: what a git hook starts in the user's checkout must
    # outlive `down`.
    git = Git(mask=job.mask, on_tick=job.reporter.tick, hooks=True, timeout=job.config.timeout)
    git = git.setting(**{OWNER_VARIABLE: _marker(new)})
    if lookups.resolve(repository.git_dir, ref) != old:
        return False
    if old == new:
        return True
    if checkout:
        careful = ("--ff-only", "--no-squash", "--no-autostash", "--no-overwrite-ignore")
        # git's upkeep is left to the next commit, since it would keep the base's lock for as long as it takes.
        _, out, err = git.at(checkout).attempt(
            "-c", "maintenance.auto=false", "merge", "--quiet", *careful, new
        )
    else:
        # Unlike `update-ref`, this declines while some worktree is rebasing or bisecting the base.
        quiet = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--no-auto-gc")
        _, out, err = git.of(repository).attempt(
            "-c", "protocol.file.allow=always", "fetch", *quiet, ".", f"{new}:{ref}"
        )
    now = lookups.resolve(repository.git_dir, ref)
    if now != old:
        return bool(now and merge_detection.contains(repository.git_dir, now, new))
    where = (
        ["git", "-C", checkout, "status"] if checkout else ["git", "-C", repository.root, "worktree", "list"]
    )
    raise Refusal(
        Code.CHECKOUT_IN_THE_WAY,
        f"git would not move {bases.short(ref)} in {checkout or repository.root}. Commit or move what is in the"
        f" way there, and land again{job.quote(out + err)}",
        hint=shlex.join(where),
    )


def await_orphan(new: str) -> None:
    """Wait for the git that a dead command had started to move a base to `new`. Stop it if it takes too long."""
    gits = [pid for pid in processes.marked(_marker(new)) if processes.is_named(pid, "git")]
    if not processes.wait(map(Process.of, gits), _GIT_EXIT_WAIT):
        processes.stop(lambda: processes.family(gits))


def _marker(commit: str) -> str:
    return f"landing/{commit}"


def _checkout_of(job: Job, ref: str) -> str | None:
    repository = job.workspace.repository
    if repository.registered_root != repository.git_dir and lookups.target(repository.git_dir, "HEAD") == ref:
        return repository.root
    listed = job.main_git.text("for-each-ref", "--format=%(worktreepath)", ref)
    return listed if listed and os.path.lexists(f"{listed}/.git") else None
