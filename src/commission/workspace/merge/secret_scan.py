"""Finding known secrets in a workspace's commits and uncommitted work."""

import os
import re

from commission.workspace.git import merge_tree, status_cache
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


def files_with_secrets(job: Job, fork: str, *, dirty: bool) -> list[str]:
    """The files to which a commit, or the uncommitted work, adds a secret that the base does not have anyway."""
    secrets = job.secrets()
    if not secrets:
        return []
    workspace = job.workspace
    patch = job.git.run("log", "--no-show-signature", "--format=", "--cc", *_ADDED, f"{fork}..HEAD")
    # Use a scratch object folder, so that the scan itself writes no secret into the repository's objects.
    with merge_tree.scratch_objects(job.git, workspace.repository.git_dir) as scratch_git:
        if dirty and (status := status_cache.fresh(workspace)):
            patch += scratch_git.run(
                "diff-tree",
                "-r",
                *_ADDED,
                "HEAD",
                merge_tree.snapshot(scratch_git, workspace.admin, status.paths),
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
    """Whether `value` appears in a file of `commit`.

    Such a value is not a secret. It may be an application's name, say, that the env file also holds.
    """
    return git.attempt("grep", "--quiet", "--fixed-strings", "-f", "-", commit, feed=value + b"\n")[0] == 0
