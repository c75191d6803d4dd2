"""Taking away the workspace and the branch of a task whose work has landed."""

from contextlib import suppress

from commission.core.model.records import Task
from commission.core.model.shipping import QueueEntry
from commission.orchestrator.context import slugs
from commission.orchestrator.context.session import Session
from commission.orchestrator.context.storage import repository_of
from commission.orchestrator.lifecycle import cleanup, down
from commission.orchestrator.shipping import local_checks
from commission.refusal import Refusal
from commission.workspace.git import branches
from commission.workspace.git.command import Git
from commission.workspace.state.records import Phase


def now(session: Session, task: Task, tip: str, base: str) -> bool:
    """Take the task's workspace down, keeping whatever in it has not landed. Returns whether it is gone."""
    if found := session.state.for_task(task.id):
        with session.state.lock(found.id):
            workspace = session.state.all().get(found.id)
            if workspace and workspace.phase is Phase.READY:
                if local_checks.other_agent(workspace):
                    return False
                job = session.job(workspace)
                job.update(base=base, landed=tip)
                return down.after_merge(session, job)
    _drop_left_branch(session, task, tip)
    return True


def if_unused(session: Session, entry: QueueEntry) -> None:
    """The same for a landing that nobody waits for. A workspace in which anything goes on, or is unsaved, stays."""
    with suppress(Refusal), session.acting_as(entry.requester):
        if workspace := session.state.for_task(entry.task):
            cleanup.take_down_if_safe(session, workspace)
        else:
            _drop_left_branch(session, session.tasks.show(entry.task), entry.tip)


def _drop_left_branch(session: Session, task: Task, tip: str) -> None:
    repository, slug = (
        repository_of(session.tasks.project_of(task.id)),
        slugs.of(task.id, task.created_at),
    )
    left = branches.left_by(repository, slug)
    if left and left.commit == tip:
        branches.drop_left(Git().of(repository), repository, slug, left)
