"""What a task's workspace starts from: a base, or a branch that exists."""

import os
import time
from dataclasses import replace
from pathlib import Path

from commission import core
from commission.core import Project, Task
from commission.orchestrator import views
from commission.orchestrator.session import Session, repository_of
from commission.refusal import Code, Refusal, command
from commission.workspace import bases, branches, records
from commission.workspace.bases import Base
from commission.workspace.branches import Branch
from commission.workspace.git import Git
from commission.workspace.records import Phase, Workspace


def draft(session: Session, project: Project, base: str | None = None) -> Workspace:
    """The record of a workspace that could be made now, at the given base or the default one."""
    repository = repository_of(project)
    if not os.path.isdir(repository.git_dir):
        raise Refusal(Code.NO_REPOSITORY, f"the repository {repository.root} is gone", hint=command("list"))
    config = session.config(repository).workspace
    if base is None:
        start = bases.default(repository, config.base)
    else:
        # `HEAD` means the caller's, which may be in another worktree.
        here = session.location and session.location.git_dir == repository.git_dir and not repository.bare
        start = bases.named(Git(session.folder) if here else Git().of(repository), base)
    parent = session.home.path("worktrees", project.prefix)
    if config.root is not None:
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
    )


def on_branch(workspace: Workspace, branch: Branch) -> Workspace:
    return replace(
        workspace,
        branch=branch.name,
        commit=branch.commit,
        made_branch=branch.made,
        follows=branch.follows,
        base=branch.base or workspace.base,
    )


def missing_work(session: Session, task: Task, workspace: Workspace) -> dict[str, str]:
    """The task's done blockers whose commits the base lacks, with their branches."""
    repository = workspace.repository
    missing = {}
    for blocker in core.finished_blockers(session, task.id):
        standing = session.state.for_task(blocker)
        left = None if standing else branches.left_by(repository, views.slug(core.show(session, blocker)))
        name = standing.branch if standing else left and left.name
        commit = name and branches.tip(repository, name)
        if (
            name
            and commit
            and not bases.has_changes(Git().of(repository), repository.git_dir, workspace.commit, commit)
        ):
            missing[blocker] = name
    return missing


def lacks_blockers(task: Task, base: Base, missing: dict[str, str]) -> Refusal:
    return Refusal(
        Code.BASE_LACKS_BLOCKERS,
        f"{task.id} builds on work that is not in {bases.short(base.name)} yet. Merge that, or start from it",
        missing=[f"{blocker} on {branch}" for blocker, branch in missing.items()],
        hint=command("workspace", "up", task.id, "--base", next(iter(missing.values()))),
    )
