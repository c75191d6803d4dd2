"""Drafts: records of workspaces that do not exist yet."""

import os
import time
from contextlib import suppress
from pathlib import Path

from commission.core.model.records import Project
from commission.home import Home
from commission.orchestrator.context import lookup
from commission.orchestrator.context.session import Session
from commission.orchestrator.context.storage import repository_of
from commission.workspace.git import bases
from commission.workspace.git.command import Git
from commission.workspace.state import records
from commission.workspace.state.records import Phase, Workspace


def new(session: Session, project: Project, base: str | None = None) -> Workspace:
    """The record of a workspace that could be made now, at the given base or the default one."""
    repository = repository_of(project)
    if not os.path.isdir(repository.git_dir):
        raise lookup.repository_gone(repository)
    config = session.configs.of(repository).workspace
    if base is None:
        start = bases.default(repository, config.base)
    else:
        # Resolve the base in the caller's folder: `HEAD` means the caller's, which may be another worktree's.
        here = (
            session.here.location
            and session.here.location.git_dir == repository.git_dir
            and not repository.bare
        )
        start = bases.named(Git(session.here.path) if here else Git().of(repository), base)
    if config.root is None:
        parent = os.path.join(_own_folder(session.home), project.prefix)
    else:
        parent = os.path.realpath(Path(repository.root, os.path.expanduser(config.root)))
    name = records.new_id()
    return Workspace(
        id=name,
        path=f"{os.path.realpath(parent)}/{name}",
        repository=repository,
        project=project.prefix,
        phase=Phase.BUILDING,
        base=start.name,
        commit=start.commit,
        since=time.time(),
        in_home=config.root is None,
    )


def _own_folder(home: Home) -> str:
    """Return the folder for new worktrees. It is the one beside the store if no other can be written to."""
    *elsewhere, beside = home.worktree_folders()
    for folder in elsewhere:
        with suppress(OSError):
            # Worktrees hold env files, so this folder is as private as the store's.
            os.makedirs(folder, 0o700, exist_ok=True)
            if os.access(folder, os.W_OK):
                return folder
    return beside
