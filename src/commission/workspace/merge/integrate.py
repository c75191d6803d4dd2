"""The git side of a landing: putting a branch on top of its base, and moving the base there."""

import os
import shlex
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from commission.host.locks import Lock
from commission.refusal import Code, Refusal, task_command
from commission.workspace import processes
from commission.workspace.git import bases, lookups, merge_detection, merge_tree, status_cache
from commission.workspace.git.command import Git
from commission.workspace.job import Job
from commission.workspace.provision import setup_cache
from commission.workspace.state import files
from commission.workspace.state.records import OWNER_VARIABLE, Process, Workspace

_MOST_SUBJECTS = 50
# Seconds to let git finish after the `land` that started it has died. Stopping git could leave a checkout
# half updated.
_GIT_EXIT_WAIT = 30.0


@contextmanager
def base_lock(job: Job, ref: str) -> Iterator[None]:
    """Lock a base branch, so that only one task lands on it at a time."""
    lock = Lock(str(job.workspace.repository.own(f"landing-{files.name_for(ref)[-200:]}")))
    if not lock.acquire(wait=False):
        with job.reporter.step("queue", f"another task is landing on {bases.short(ref)}"):
            while not lock.acquire(wait=False):
                time.sleep(0.01)
                job.beat()
    with lock:
        yield


def combine(job: Job, git: Git, ref: str, onto: str, tip: str, title: str) -> str:
    """Check out in the workspace the commit that the base would move to, and return it.

    A rebase moves the branch. A squash or a merge is made on a detached HEAD, and leaves the branch alone.
    """
    workspace, how = job.workspace, job.config.land
    git_dir, name = workspace.repository.git_dir, bases.short(ref)
    with job.reporter.step(how, f"onto {name} at {onto[:10]}") as step:
        if how == "rebase" and merge_detection.contains(git_dir, tip, onto):
            step.detail = f"on top of {name} already"
            return tip
        if how == "rebase":
            plain = ("--no-autostash", "--no-autosquash", "--no-update-refs", "--no-fork-point")
            steps: list[tuple[str, ...]] = [("rebase", "--quiet", *plain, onto)]
        else:
            job.git.run("switch", "--quiet", "--detach", "--no-overwrite-ignore", onto)
            merge = ("merge", "--quiet", "--no-autostash", "--no-overwrite-ignore")
            subject = " ".join(title.split())
            if how == "merge":
                steps = [(*merge, "--no-ff", "--no-edit", "-m", f"Merge {workspace.task}: {subject}", tip)]
            else:
                message = f"{subject}\n\n{_subjects(job, onto, tip)}\n\nTask: {workspace.task}"
                steps = [
                    (*merge, "--squash", "--ff", tip),
                    ("commit", "--quiet", "--cleanup=whitespace", "-m", message),
                ]
        for words in steps:
            code, out, err = git.attempt(*words)
            if code != 0:
                raise _failure(job, words[0], ref, onto, out + err)
    result = lookups.head(git_dir, workspace.id)
    assert result
    return result


def refresh(job: Job, old: str, new: str) -> None:
    """Update submodules and rerun `setup` hooks, if their inputs changed between `old` and `new`.

    Commits from the base may name other submodule commits or dependencies than those installed.
    """
    if old != new:
        if (job.workspace.folder / ".gitmodules").exists():
            job.git.run("submodule", "--quiet", "update", "--init", "--recursive")
        setup_cache.catch_up(job, old, new)


def back_to_branch(job: Job) -> None:
    """Undo whatever `combine` has left half done or detached. Edits that were made meanwhile stay."""
    workspace = job.workspace
    if not workspace.intact:
        return
    rebasing = any(os.path.isdir(f"{workspace.admin}/rebase-{kind}") for kind in ("merge", "apply"))
    if rebasing:
        job.git.attempt("rebase", "--abort")
    if not lookups.target(workspace.admin, "HEAD"):
        job.git.attempt("reset", "--quiet", "--merge")
        if job.git.maybe("switch", "--quiet", "--no-guess", workspace.branch) is None:
            job.reporter.note(f"{workspace.path} is left detached, since files there have been changed")
    elif not rebasing:
        return
    if (workspace.folder / ".gitmodules").exists():
        job.git.attempt("submodule", "--quiet", "update", "--recursive")


def after_crash(job: Job) -> None:
    """Clean up after a `land` that died: wait for its git processes, and stop those that take too long.

    If it left HEAD detached, changed files are saved under `refs/commission/interrupted/`, since a person may
    have resolved conflicts in them meanwhile.
    """
    workspace = job.workspace

    def running() -> list[int]:
        return processes.marked(f"{workspace.id}/git") + processes.marked(_marker(workspace))

    gits = [pid for pid in running() if processes.is_named(pid, "git")]
    if not processes.wait(map(Process.of, gits), _GIT_EXIT_WAIT):
        processes.stop(lambda: processes.family(gits))
    if not workspace.intact or lookups.target(workspace.admin, "HEAD"):
        return
    for name in ("index.lock", "HEAD.lock"):
        Path(workspace.admin, name).unlink(missing_ok=True)
    status, head = status_cache.fresh(workspace), lookups.head(workspace.repository.git_dir, workspace.id)
    if head and status and (tracked := [line[3:] for line in status.lines if line[0] != "?"]):
        saved = merge_tree.commit(job.git, merge_tree.snapshot(job.git, workspace.admin, tracked), head)
        job.git.run("update-ref", ref := f"refs/commission/interrupted/{workspace.slug}", saved)
        job.reporter.note(
            f"a landing of {workspace.task} was cut off. Its files, as they stood, are in {ref}"
        )


def fast_forward(job: Job, ref: str, old: str, new: str) -> bool:
    """Move the base from `old` to `new`. False if it is no longer at `old`."""
    workspace = job.workspace
    repository = workspace.repository
    checkout = _checkout_of(job, ref)
    # This git does not get the workspace's owner marker: what a git hook starts in the user's checkout must
    # outlive `down`.
    git = Git(mask=job.mask, on_tick=job.reporter.tick, hooks=True).setting(
        **{OWNER_VARIABLE: _marker(workspace)}
    )
    if lookups.resolve(repository.git_dir, ref) != old:
        return False
    if checkout:
        careful = ("--ff-only", "--no-squash", "--no-autostash", "--no-overwrite-ignore")
        _, out, err = git.at(checkout).attempt("merge", "--quiet", *careful, new)
    else:
        # Unlike `update-ref`, this declines while some worktree is rebasing or bisecting the base.
        quiet = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--no-auto-gc")
        _, out, err = git.of(repository).attempt(
            "-c", "protocol.file.allow=always", "fetch", *quiet, ".", f"{new}:{ref}"
        )
    now = lookups.resolve(repository.git_dir, ref)
    if now != old:
        return bool(now and merge_detection.contains(repository.git_dir, now, new))
    raise Refusal(
        Code.CHECKOUT_IN_THE_WAY,
        f"git would not move {bases.short(ref)} in {checkout or repository.root}. Commit or move what is in the"
        f" way there, and land again{job.quote(out + err)}",
        hint=shlex.join(
            ["git", "-C", checkout, "status"]
            if checkout
            else ["git", "-C", repository.root, "worktree", "list"]
        ),
    )


def _marker(workspace: Workspace) -> str:
    return f"landing/{workspace.id}"


def _checkout_of(job: Job, ref: str) -> str | None:
    repository = job.workspace.repository
    if not repository.bare and lookups.target(repository.git_dir, "HEAD") == ref:
        return repository.root
    listed = job.main_git.text("for-each-ref", "--format=%(worktreepath)", ref)
    return listed if listed and os.path.lexists(f"{listed}/.git") else None


def _subjects(job: Job, onto: str, tip: str) -> str:
    options = ("--no-show-signature", "--no-merges", "--reverse", f"--max-count={_MOST_SUBJECTS}")
    listed = job.git.text("log", *options, "--format=* %<(200,trunc)%s", f"{onto}..{tip}")
    return "\n".join(line.rstrip() for line in listed.splitlines())


def _failure(job: Job, verb: str, ref: str, onto: str, output: bytes) -> Refusal:
    workspace, name = job.workspace, bases.short(ref)
    if conflicted := job.git.paths("diff", "-z", "--name-only", "--diff-filter=U"):
        at_tip = lookups.resolve(workspace.repository.git_dir, ref) == onto
        return Refusal(
            Code.CONFLICT,
            f"{workspace.task} conflicts with {name}, and nothing was changed. Run the hint, resolve the conflicts"
            " in the workspace, and land again",
            missing=conflicted[:100],
            hint=shlex.join(["git", "-C", workspace.path, verb, name if at_tip else onto]),
        )
    return Refusal(
        Code.GIT_FAILED,
        f"git {verb} failed{job.quote(output)}",
        hint=task_command("workspace diff", workspace.task),
    )
