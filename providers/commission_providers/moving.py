"""Moving a worktree's files from one commit to the workspace's, by writing only those that differ."""

from commission.workspace.contract import Stale
from commission.workspace.job import Job

# git reads a file again until the index is newer by a second. For this many files, that costs nothing to speak of.
_FEW_FILES = 200


def differing(job: Job, old: str) -> list[str]:
    """Return the files that differ between a commit and the workspace's, or raise `Stale`."""
    new = job.workspace.commit
    moved = job.git.paths("diff-tree", "-r", "--name-only", "-z", old, new) if old != new else []
    # `.gitattributes` decides how other files are written, and git does not rewrite them when it changes.
    if any(path.endswith(".gitattributes") for path in moved):
        raise Stale
    return moved


def write(job: Job, old: str, moved: list[str]) -> None:
    # Unlike `checkout`, this looks only at the files that differ.
    if job.git.maybe("read-tree", "--no-recurse-submodules", "-m", "-u", old, job.workspace.commit) is None:
        raise Stale
    if len(moved) > _FEW_FILES:
        job.remember("racy", True)
