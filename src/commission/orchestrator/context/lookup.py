"""Finding a task's workspace and branch, or saying why the workspace cannot be used."""

import os
from dataclasses import replace

from commission.core.model.git_facts import BranchOwner
from commission.core.model.records import Task
from commission.orchestrator.context import task_branch
from commission.orchestrator.context.session import Session
from commission.orchestrator.context.task_branch import TaskBranch
from commission.refusal import Code, Refusal, command, task_command
from commission.workspace.state.records import Phase, Repository, Workspace


def branch(session: Session, task: Task) -> TaskBranch | None:
    """The task's branch. None if it has none, or its repository is not here."""
    owner = BranchOwner(task.id, task.created_at, session.tasks.project_of(task.id))
    return task_branch.find(session.context.storage, owner)


def find(session: Session, task_id: str | None) -> Workspace:
    """Return the task's workspace, with the task's live claim filled in. Refuse if it has no workspace.

    The workspace may be in any phase, since its own hooks may ask for it while it comes up.
    """
    task = session.tasks.show(session.here.task_id(task_id))
    workspace = session.state.for_task(task.id)
    if workspace is None:
        raise no_workspace(task)
    workspace = session.current(workspace)
    return replace(workspace, claim=task.claim.id, actor=task.claim.actor) if task.claim else workspace


def prepared(session: Session, task_id: str | None) -> Workspace:
    """Return the task's workspace. Refuse if it has none, or if the workspace is not in the phase `READY`."""
    workspace = find(session, task_id)
    if workspace.phase is not Phase.READY:
        raise no_workspace(session.tasks.show(workspace.task))
    return workspace


def usable(session: Session, task_id: str | None) -> Workspace:
    """Return the task's workspace, in any phase. Refuse one that is ready but no longer intact."""
    workspace = find(session, task_id)
    if workspace.phase is Phase.READY:
        require_intact(workspace)
    return workspace


def require_intact(workspace: Workspace) -> None:
    if workspace.intact:
        return
    if not os.path.isdir(workspace.repository.git_dir):
        raise repository_gone(workspace.repository)
    if workspace.deleted:
        what = "was deleted; its commits are on its branch"
        hint = task_command("workspace up", workspace.task)
    else:
        what = "is out of reach, or git no longer knows it"
        hint = task_command("workspace down", workspace.task, force=True)
    raise Refusal(Code.DAMAGED, f"{workspace.path} {what}", hint=hint)


def repository_gone(repository: Repository) -> Refusal:
    message = f"the repository {repository.root} is gone. If it has moved, run the hint in its new place"
    return Refusal(Code.NO_REPOSITORY, message, hint=command("doctor", "--fix"))


def no_workspace(task: Task) -> Refusal:
    hint = command("workspace list") if task.status.finished else task_command("workspace up", task.id)
    return Refusal(Code.NO_WORKSPACE, f"{task.id} has no workspace", hint=hint)
