"""Committing what an agent left uncommitted, and making sure that its work holds no known secret."""

import os
import re
from dataclasses import replace

from commission.text.wording import listed
from commission.workspace import plugins
from commission.workspace.git import merge_tree, status_cache, unsaved_work
from commission.workspace.git.command import Git
from commission.workspace.job import Job
from commission.workspace.output.masking import Masker

_ADDED = (
    "-p",
    "-U0",
    "--text",
    "--no-renames",
    "--no-ext-diff",
    "--no-textconv",
    "--no-color",
    "--dst-prefix=b/",
)
_MOST_NAMED = 10


def commit(job: Job, fork: str, title: str) -> str | None:
    """Leave the workspace clean, with all its work on the branch. Returns why that cannot be done, if so."""
    workspace = job.workspace
    found = unsaved_work.take(job.git, workspace, plugins.installed().disposables)
    if found.pending:
        return f"the workspace was left in a state that cannot be merged: {'; '.join(found.pending)}"
    if files := _with_secrets(job, fork, dirty=bool(found.unsaved)):
        return (
            f"{listed(files, _MOST_NAMED)}: a value from an env file, or another secret, stands there or stood"
            " there in a commit of this branch. Take it out, also from those commits, and read it from the environment"
        )
    if found.unsaved:
        job.git.run("add", "--all")
        message = f"{' '.join(title.split())}\n\nLeft uncommitted by the agent of {workspace.task}."
        code, out, err = replace(job.git, hooks=True).attempt(
            "commit", "--quiet", "--cleanup=whitespace", "-m", message
        )
        if code != 0 and status_cache.fresh(workspace) and job.git.run("status", "--porcelain"):
            return f"its uncommitted work could not be committed{job.quote(out + err)}"
    return None


def _with_secrets(job: Job, fork: str, *, dirty: bool) -> list[str]:
    """The files to which a commit, or the uncommitted work, adds a secret that the base does not have anyway."""
    secrets = job.secrets()
    if not secrets:
        return []
    workspace = job.workspace
    patch = job.git.run("log", "--no-show-signature", "--format=", "--cc", *_ADDED, f"{fork}..HEAD")
    # In a scratch store, so that a secret does not reach the repository's objects by being looked for.
    with merge_tree.scratch_objects(job.git, workspace.repository.git_dir) as trial:
        if dirty and (status := status_cache.fresh(workspace)):
            patch += trial.run(
                "diff-tree", "-r", *_ADDED, "HEAD", merge_tree.snapshot(trial, workspace.admin, status.paths)
            )
    masker = Masker(secrets)
    suspects: dict[bytes, list[str]] = {}
    for section in re.split(rb"^diff --(?:git|cc) ", patch, flags=re.M)[1:]:
        added = b"\n".join(re.findall(rb"^ ?\+(.*)$", section, re.M))
        name = re.search(rb"^\+\+\+ \"?b/(.*?)\"?\t?$", section, re.M)
        for start, end in masker.spans(added):
            suspects.setdefault(added[start:end], []).append(os.fsdecode(name[1]) if name else "a file")
    return sorted(
        {name for value, names in suspects.items() if not _in_tree(job.git, fork, value) for name in names}
    )


def _in_tree(git: Git, commit: str, value: bytes) -> bool:
    """Such a value is no secret: an application's name, say, that its env file also holds."""
    return git.attempt("grep", "--quiet", "--fixed-strings", "-f", "-", commit, feed=value + b"\n")[0] == 0
