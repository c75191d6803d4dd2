"""Following a repository that has been moved."""

import os
from dataclasses import replace

from commission import core
from commission.core.model.records import Project
from commission.orchestrator.context.session import Session, repository_of
from commission.workspace import excludes
from commission.workspace.config import trust
from commission.workspace.git import repositories
from commission.workspace.git.command import Git
from commission.workspace.git.lookups import Location


def follow(session: Session, location: Location) -> Project | None:
    """If this is a project's repository in a new place, and no copy of it, move the project here."""
    places = repositories.former_places(location.git_dir)
    project = next((found for place in places if (found := core.find_project(session, place))), None)
    if project is None:
        return None
    old, new = repository_of(project), repositories.describe(location, session.folder)
    with session.state.edit() as records:
        for each in list(records.values()):
            if each.repository in (old, new):
                inside = f"{each.path}/".startswith(f"{old.root}/") and not os.path.exists(each.path)
                path = new.root + each.path.removeprefix(old.root) if inside else each.path
                records[each.id] = replace(each, repository=new, path=path)
        moved = [each for each in records.values() if each.repository == new and each.folder.is_dir()]
    # The store comes last, so that a crash on the way leads here again.
    for each in moved:
        Git().of(new).attempt("worktree", "repair", each.path)
        excludes.repair(each)
    trust.move(session.home, old, new)
    repositories.mark_place(new.git_dir)
    session.reporter.note(f"the repository has moved from {old.root}; its tasks and workspaces follow it")
    return core.move_project(session, project, new.git_dir, new.root)
