"""Making git ignore what providers write, in one worktree alone.

`info/exclude` would hide the same paths in the main checkout, so the worktree gets an exclude file of its own.
"""

import os
import re
import shlex
from collections.abc import Collection
from pathlib import Path

from commission.refusal import Code, Refusal
from commission.workspace.git import worktree_config
from commission.workspace.job import Job
from commission.workspace.state import files


def hide(job: Job, paths: Collection[str]) -> None:
    """Make sure that `git add -A` in the workspace stages none of these."""
    visible = _not_ignored(job, paths)
    if not visible:
        return
    workspace = job.workspace
    exclude = Path(workspace.admin, worktree_config.EXCLUDE_FILE)
    # In this worktree our exclude file replaces the user's own, so it starts as a copy of the user's.
    start = exclude if exclude.exists() else _users_exclude_file(job)
    patterns = "".join("\n/" + re.sub(r"([\\*?\[ ])", r"\\\1", path).replace("\n", "?") for path in visible)
    files.publish(exclude, (start.read_bytes() if start.is_file() else b"") + os.fsencode(patterns) + b"\n")
    worktree_config.update(job.main_git, workspace)
    if exposed := _not_ignored(job, visible):
        raise Refusal(
            Code.BAD_ENV_FILE,
            f"the repository's ignore rules insist on {exposed[0]}, so `git add -A` would stage its values",
            missing=exposed[1:20],
            hint=shlex.join(["git", "-C", workspace.repository.root, "check-ignore", "-vn", exposed[0]]),
        )


def _not_ignored(job: Job, paths: Collection[str]) -> list[str]:
    if not paths:
        return []
    asked = [f"./{path}" for path in paths]
    ignored = set(job.git.paths("check-ignore", "--no-index", "--stdin", "-z", feed=asked, accept=(0, 1)))
    return [path for path in paths if f"./{path}" not in ignored]


def _users_exclude_file(job: Job) -> Path:
    usual = Path(job.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git", "ignore")
    return job.workspace.folder / (job.git.maybe("config", "--path", "core.excludesFile") or usual)
