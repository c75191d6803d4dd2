"""A task's bundle, with its workspace."""

from commission.core.interface import Bundle, Place
from commission.orchestrator.context.session import Session
from commission.orchestrator.inspect import workspace_views
from commission.workspace.git import bases


def bundle(session: Session, task: str, *, last_step: str = "") -> Bundle:
    """All that an agent needs in order to start one task, its workspace included."""
    workspace = session.state.for_task(session.tasks.show(task).id)
    if workspace is None:
        return session.tasks.bundle(task)
    clashes = {each.other_than(task): each.files for each in workspace_views.conflicts(session, workspace)}
    place = Place(workspace.path, workspace.branch, bases.short(workspace.base), workspace.ports, clashes)
    return session.tasks.bundle(task, place, last_step=last_step)
