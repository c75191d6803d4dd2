"""Settings of git that hold in one worktree alone.

git's own way to have those changes the repository's format. So the repository's config includes a file of ours,
which includes one more for each worktree that needs it.
"""

import os
from pathlib import Path

from commission.workspace.git.command import Git
from commission.workspace.state import files
from commission.workspace.state.records import Repository, Workspace

INCLUDED = "commission/config"
# In a worktree's admin folder: its own exclude file, and a link to its own folder of hooks.
EXCLUDE_FILE, HOOKS_LINK = "commission.exclude", "commission.hooks"


def update(git: Git, workspace: Workspace) -> None:
    """Have git use the worktree's own exclude file and hooks, as far as it has them."""
    _write(workspace.admin)
    with workspace.repository.lock():
        _write_includes(workspace.repository)
        if INCLUDED.encode() not in Path(workspace.repository.git_dir, "config").read_bytes():
            git.run("config", "--local", "--add", "include.path", INCLUDED)


def repair(workspace: Workspace) -> None:
    """Update the absolute paths in the worktree's settings, after the repository has moved."""
    if os.path.exists(f"{workspace.admin}/commission.config"):
        _write(workspace.admin)


def withdraw(repository: Repository) -> None:
    """Take our line out of the repository's config, unless another store's worktrees need it."""
    if not any(Path(repository.git_dir).glob("worktrees/*/commission.config")):
        Git().of(repository).attempt(
            "config", "--local", "--fixed-value", "--unset-all", "include.path", INCLUDED
        )
        Path(repository.git_dir, INCLUDED).unlink(missing_ok=True)


def _write(admin: str) -> None:
    lines = ["[core]\n"]
    for key, name in (("excludesFile", EXCLUDE_FILE), ("hooksPath", HOOKS_LINK)):
        if os.path.exists(f"{admin}/{name}"):
            quoted = os.path.realpath(f"{admin}/{name}").replace("\\", "\\\\").replace('"', '\\"')
            lines.append(f'\t{key} = "{quoted}"\n')
    files.publish(f"{admin}/commission.config", os.fsencode("".join(lines)))


def _write_includes(repository: Repository) -> None:
    """Rewrite our included config file, with a section for each worktree that has settings of its own."""
    names = [path.parent.name for path in Path(repository.git_dir).glob("worktrees/*/commission.config")]
    sections = (
        f'[includeIf "gitdir:**/worktrees/{name}"]\n\tpath = ../worktrees/{name}/commission.config\n'
        for name in names
    )
    path = Path(repository.git_dir, INCLUDED)
    files.publish(path, "".join(sections).encode())
    # git fails on an include that it cannot read, and others may share the repository.
    path.chmod(0o644)
