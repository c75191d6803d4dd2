"""Committing what an agent left uncommitted, and nothing else."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from commission.refusal import Code, Refusal, task_command
from commission.text.wording import first_few, listed
from commission.workspace import plugins
from commission.workspace.config.known_secrets import KnownSecrets
from commission.workspace.git import hidden_output, merge_tree, unsaved_work
from commission.workspace.git.command import Git, nul_ended
from commission.workspace.job import Job
from commission.workspace.merge import authorship, secret_scan
from commission.workspace.merge.authorship import Leftovers

_MOST_NAMED = 50
_FROM_STDIN = ("--pathspec-from-file=-", "--pathspec-file-nul")


def commit(job: Job, known: KnownSecrets, fork: str, title: str, *, timeout: float) -> Leftovers:
    """Commit the agent's own uncommitted work, through git's hooks. Refuse work that could not be shipped."""
    workspace = job.workspace
    hidden_output.reveal_changed(workspace)
    found = unsaved_work.find(job.git, workspace, plugins.installed().disposables)
    if found.pending:
        raise _refusal(
            job, f"the workspace was left in a state that cannot be merged: {'; '.join(found.pending)}"
        )
    leftovers = authorship.sort(job) if found.unsaved else Leftovers()
    if nested := [path for path in leftovers.own if path.endswith("/")]:
        raise _refusal(
            job,
            f"{listed(nested, _MOST_NAMED)}: a git repository of its own, whose files would not be committed."
            " Make it a submodule, or remove its .git folder",
        )
    inside = tuple(f"{path}/" for path in found.submodules if path in leftovers.own)
    if unsaved := [path for path in (*found.changed, *found.untracked) if path.startswith(inside)]:
        raise _refusal(job, f"{listed(unsaved, _MOST_NAMED)}: not committed in a submodule")
    _require_no_secret(job, known, fork, leftovers)
    if leftovers.swept:
        _commit(job, leftovers, title, timeout)
        authorship.note_committed(workspace)
    return leftovers


def _stage(git: Git, leftovers: Leftovers) -> None:
    """Make `git`'s index differ from HEAD by just the agent's own work."""
    literal = git.setting(GIT_LITERAL_PATHSPECS="1")
    if leftovers.foreign:
        literal.run("reset", "--quiet", *_FROM_STDIN, feed=nul_ended(leftovers.foreign))
    merge_tree.stage(git, leftovers.own)
    _stage_separated(git, leftovers)


def _stage_separated(git: Git, leftovers: Leftovers) -> None:
    for path, content in leftovers.separated.items():
        mode = "100755" if os.access(f"{git.folder}/{path}", os.X_OK) else "100644"
        blob = git.text("hash-object", "-w", "--stdin", f"--path={path}", feed=content)
        git.run("update-index", "--add", "--cacheinfo", mode, blob, path)


@contextmanager
def _index_aside(job: Job, git: Git) -> Iterator[Git]:
    """Yield a `Git` with a copy of the workspace's index. What a person has staged in the real one stays staged."""
    aside = Path(job.workspace.admin, "commission-index")
    Path(f"{aside}.lock").unlink(missing_ok=True)
    shutil.copy2(f"{job.workspace.admin}/index", aside)
    try:
        yield git.setting(GIT_INDEX_FILE=str(aside))
    finally:
        aside.unlink(missing_ok=True)


def _require_no_secret(job: Job, known: KnownSecrets, fork: str, leftovers: Leftovers) -> None:
    if not known.names:
        return
    # Use a scratch object folder, so that the scan itself writes no secret into the repository's objects.
    with merge_tree.scratch_objects(job.git, job.workspace.repository.git_dir) as git:
        tip = "HEAD"
        if leftovers.swept:
            with _index_aside(job, git) as aside:
                _stage(aside, leftovers)
                tip = merge_tree.commit(git, aside.text("write-tree"), "HEAD")
        if leak := secret_scan.find(git, known, fork, tip):
            raise leak.refusal(task_command("workspace diff", job.workspace.task))


def _commit(job: Job, leftovers: Leftovers, title: str, timeout: float) -> None:
    paths = "\n".join(f"- {path}" for path in first_few(leftovers.swept, _MOST_NAMED))
    text = f"{' '.join(title.split())}\n\nLeft uncommitted by the agent of {job.workspace.task}:\n{paths}"
    with _index_aside(job, replace(job.git_with_hooks, hooks=False)) as git:
        _stage(git, leftovers)
        # A file can be listed as changed and yet be as it was committed, once git's filters have seen it.
        if git.attempt("diff-index", "--cached", "--quiet", "HEAD")[0] != 0:
            code, out, err = replace(git, hooks=True, timeout=timeout).attempt(
                "commit", "--quiet", "--cleanup=whitespace", "-m", job.mask(text)
            )
            if code != 0:
                raise _refusal(job, f"its uncommitted work could not be committed{job.quote(out + err)}")
            _take_back_foreign(git, leftovers)
    literal = job.git.setting(GIT_LITERAL_PATHSPECS="1")
    literal.run("reset", "--quiet", *_FROM_STDIN, feed=nul_ended(leftovers.swept))


def _take_back_foreign(git: Git, leftovers: Leftovers) -> None:
    """Amend the commit if one of git's hooks has staged more than the agent's own work, as `git add -A` does."""
    if leftovers.foreign:
        literal = git.setting(GIT_LITERAL_PATHSPECS="1")
        literal.run("reset", "--quiet", *_FROM_STDIN, "HEAD^", feed=nul_ended(leftovers.foreign))
    _stage_separated(git, leftovers)
    if (leftovers.foreign or leftovers.separated) and git.attempt(
        "diff-index", "--cached", "--quiet", "HEAD"
    )[0] != 0:
        git.run("commit", "--quiet", "--amend", "--no-edit", "--no-verify", "--allow-empty")


def _refusal(job: Job, message: str) -> Refusal:
    return Refusal(Code.UNSAVED_WORK, message, hint=task_command("workspace diff", job.workspace.task))
