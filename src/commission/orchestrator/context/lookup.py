"""Finding a task's workspace, or saying why it cannot be used."""

import hashlib
import os
import re
from dataclasses import replace

from commission import core
from commission.core.model.records import Task
from commission.orchestrator.context.session import Session
from commission.refusal import Code, Refusal, command
from commission.workspace.state.records import Phase, Repository, Workspace


def slug(task: Task) -> str:
    """Lower-case letters and digits only, which suits SQL and host names alike. Unique across stores."""
    letters = re.sub(r"[^a-z0-9]", "", task.id.lower())[-32:]
    digest = hashlib.sha256(f"{task.id} {task.created_at.isoformat()}".encode()).hexdigest()
    return f"{'' if letters[:1].isalpha() else 't'}{letters}x{digest[:6]}"


def find(session: Session, task_id: str | None) -> Workspace:
    """The task's workspace, with the claim that is live now. Its own hooks may ask while it comes up."""
    task = core.show(session, session.task_id(task_id))
    workspace = session.state.for_task(task.id)
    if workspace is None:
        raise no_workspace(task)
    return replace(workspace, claim=task.claim.id, actor=task.claim.actor) if task.claim else workspace


def standing(session: Session, task_id: str | None) -> Workspace:
    """The same, if it is ready."""
    workspace = find(session, task_id)
    if workspace.phase is not Phase.READY:
        raise no_workspace(core.show(session, workspace.task))
    return workspace


def usable(session: Session, task_id: str | None) -> Workspace:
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
        what, words = "was deleted; its commits are on its branch", ["up", workspace.task]
    else:
        what, words = "is out of reach, or git no longer knows it", ["down", workspace.task, "--force"]
    raise Refusal(Code.DAMAGED, f"{workspace.path} {what}", hint=command("workspace", *words))


def repository_gone(repository: Repository) -> Refusal:
    message = f"the repository {repository.root} is gone. If it has moved, run the hint in its new place"
    return Refusal(Code.NO_REPOSITORY, message, hint=command("doctor", "--fix"))


def no_workspace(task: Task) -> Refusal:
    hint = command("workspace", "list") if task.status.finished else command("workspace", "up", task.id)
    return Refusal(Code.NO_WORKSPACE, f"{task.id} has no workspace", hint=hint)
