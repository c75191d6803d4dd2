"""Committing what an agent left uncommitted."""

from dataclasses import replace

from commission.text.wording import listed
from commission.workspace import plugins
from commission.workspace.git import status_cache, unsaved_work
from commission.workspace.job import Job
from commission.workspace.merge import secret_scan

_MOST_NAMED = 10


def commit(job: Job, fork: str, title: str) -> str | None:
    """Leave the workspace clean, with all its work on the branch. Returns why that cannot be done, if so."""
    workspace = job.workspace
    found = unsaved_work.find(job.git, workspace, plugins.installed().disposables)
    if found.pending:
        return f"the workspace was left in a state that cannot be merged: {'; '.join(found.pending)}"
    if files := secret_scan.files_with_secrets(job, fork, dirty=bool(found.unsaved)):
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
