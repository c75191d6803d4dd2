"""Following a repository that has been moved. Each entry point does this once, before anything else."""

import os
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from commission.core.model.records import Project
from commission.host import client_process
from commission.orchestrator.context.session import Session
from commission.orchestrator.context.storage import repository_of
from commission.refusal import Refusal
from commission.workspace.git import lookups, places
from commission.workspace.state.records import FOLDER_PREFIX


def follow(session: Session) -> None:
    """If the caller's repository has been moved, point its project and workspaces at the new place.

    A copy of a repository does not count as a move.
    """
    try:
        project = _moved_project(session)
    except Refusal:
        return  # The store cannot be used. A command that needs it says so itself, and `doctor` reports it.
    if project:
        _move(session, project)


def _moved_project(session: Session) -> Project | None:
    if not os.path.exists(session.home.db):
        return None
    # Outside the daemon, finding the caller's repository takes a call to git, which a command such as `show`
    # does not otherwise need.
    if not client_process.served() and all(map(places.is_in_place, session.context.storage.git_dirs())):
        return None
    location = session.here.location
    if location is None or session.context.registered():
        return None

    for place in places.former_places(location.git_dir):
        if project := session.tasks.find_project(place):
            return project
    return None


def _move(session: Session, project: Project) -> None:
    # These are imported here because every command loads this module, and hardly any needs them.
    from commission.workspace.config import trust
    from commission.workspace.git import worktree_config
    from commission.workspace.git.command import Git

    old, new = repository_of(project), session.here.repository
    with session.state.edit() as records:
        for each in list(records.values()):
            if each.repository in (old, new):
                inside = f"{each.path}/".startswith(f"{old.root}/") and not os.path.exists(each.path)
                path = new.root + each.path.removeprefix(old.root) if inside else each.path
                records[each.id] = replace(each, repository=new, path=path)
        moved = [each for each in records.values() if each.repository == new and each.folder.is_dir()]
    # The store is updated last, so that after a crash the next command finds the move and repeats these
    # steps.
    for each in moved:
        Git().of(new).attempt("worktree", "repair", each.path)
        worktree_config.repair(each)
    _forget_lost_spares(session, new.git_dir)
    trust.move(session.home, old, new)
    places.mark_place(new.git_dir)
    session.reporter.note(f"the repository has moved from {old.root}; its tasks and workspaces follow it")
    session.tasks.move_project(project, new.git_dir, new.registered_root)


def _forget_lost_spares(session: Session, git_dir: str) -> None:
    """Remove git's entries of the spares that were given up while the repository was nowhere to be found."""
    ours = tuple(f"{os.path.realpath(folder)}/" for folder in session.home.worktree_folders())
    for admin in Path(git_dir).glob(f"worktrees/{FOLDER_PREFIX}*"):
        with suppress(OSError):
            link = os.fsdecode((admin / "gitdir").read_bytes()).removesuffix("\n")
            is_gone = link.startswith(ours) and not os.path.lexists(os.path.dirname(link))
            if is_gone and admin.name not in session.state.all() and not lookups.target(str(admin), "HEAD"):
                shutil.rmtree(admin)
