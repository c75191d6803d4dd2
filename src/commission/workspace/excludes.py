"""Making git ignore what providers write, in one worktree alone.

`info/exclude` would hide the same paths in the main checkout. So the repository's config includes a file
of ours, which gives each worktree that needs it an exclude file of its own.
"""

import os
import re
import shlex
from collections.abc import Collection
from pathlib import Path

from commission.refusal import Code, Refusal
from commission.workspace.git.command import Git
from commission.workspace.job import Job
from commission.workspace.state import files
from commission.workspace.state.records import Repository, Workspace

INCLUDED = "commission/config"


def hide(job: Job, paths: Collection[str]) -> None:
    """Make sure that `git add -A` in the workspace stages none of these."""
    visible = _not_ignored(job, paths)
    if not visible:
        return
    workspace = job.workspace
    exclude = Path(workspace.admin, "commission.exclude")
    # In this worktree our exclude file replaces the user's own, so it starts as a copy of the user's.
    start = exclude if exclude.exists() else _users_exclude_file(job)
    patterns = "".join("\n/" + re.sub(r"([\\*?\[ ])", r"\\\1", path).replace("\n", "?") for path in visible)
    files.publish(exclude, (start.read_bytes() if start.is_file() else b"") + os.fsencode(patterns) + b"\n")
    _write_worktree_config(workspace.admin)
    with workspace.repository.lock():
        _write_includes(workspace.repository)
        if INCLUDED.encode() not in Path(workspace.repository.git_dir, "config").read_bytes():
            job.main_git.run("config", "--local", "--add", "include.path", INCLUDED)
    if exposed := _not_ignored(job, visible):
        raise Refusal(
            Code.BAD_ENV_FILE,
            f"the repository's ignore rules insist on {exposed[0]}, so `git add -A` would stage its values",
            missing=exposed[1:20],
            hint=shlex.join(["git", "-C", workspace.repository.root, "check-ignore", "-vn", exposed[0]]),
        )


def repair(workspace: Workspace) -> None:
    """Update the absolute path of the worktree's exclude file, after the repository has moved."""
    if os.path.exists(f"{workspace.admin}/commission.config"):
        _write_worktree_config(workspace.admin)


def withdraw(repository: Repository) -> None:
    """Take our line out of the repository's config, unless another store's worktrees need it."""
    if not any(Path(repository.git_dir).glob("worktrees/*/commission.config")):
        Git().of(repository).attempt(
            "config", "--local", "--fixed-value", "--unset-all", "include.path", INCLUDED
        )
        Path(repository.git_dir, INCLUDED).unlink(missing_ok=True)


def _write_worktree_config(admin: str) -> None:
    quoted = f"{admin}/commission.exclude".replace("\\", "\\\\").replace('"', '\\"')
    files.publish(f"{admin}/commission.config", os.fsencode(f'[core]\n\texcludesFile = "{quoted}"\n'))


def _not_ignored(job: Job, paths: Collection[str]) -> list[str]:
    if not paths:
        return []
    asked = [f"./{path}" for path in paths]
    ignored = set(job.git.paths("check-ignore", "--no-index", "--stdin", "-z", feed=asked, accept=(0, 1)))
    return [path for path in paths if f"./{path}" not in ignored]


def _users_exclude_file(job: Job) -> Path:
    usual = Path(job.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git", "ignore")
    return job.workspace.folder / (job.git.maybe("config", "--path", "core.excludesFile") or usual)


def _write_includes(repository: Repository) -> None:
    """Rewrite our included config file, with a section for each worktree that has its own exclude file."""
    names = [path.parent.name for path in Path(repository.git_dir).glob("worktrees/*/commission.config")]
    sections = (
        f'[includeIf "gitdir:**/worktrees/{name}"]\n\tpath = ../worktrees/{name}/commission.config\n'
        for name in names
    )
    path = Path(repository.git_dir, INCLUDED)
    files.publish(path, "".join(sections).encode())
    # git fails on an include that it cannot read, and others may share the repository.
    path.chmod(0o644)
