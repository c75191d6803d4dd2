"""A task's bundle, with its workspace."""

from commission.core.query import reads
from commission.core.views import agent_context
from commission.core.views.agent_context import Bundle, Place
from commission.orchestrator.context.session import Session
from commission.orchestrator.inspect import workspace_views
from commission.workspace.git import bases


def bundle(session: Session, task: str, *, last_step: str = "") -> Bundle:
    """All that an agent needs in order to start one task, its workspace included."""
    workspace = session.state.for_task(reads.show(session, task).id)
    if workspace is None:
        return agent_context.bundle(session, task)
    clashes = {each.other_than(task): each.files for each in workspace_views.conflicts(session, workspace)}
    place = Place(workspace.path, workspace.branch, bases.short(workspace.base), workspace.ports, clashes)
    return agent_context.bundle(session, task, place, last_step=last_step)
