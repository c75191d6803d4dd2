"""A task's bundle, with its workspace."""

from commission.core import briefings, reads
from commission.core.briefings import Bundle, Place
from commission.orchestrator import views
from commission.orchestrator.session import Session
from commission.workspace import bases


def bundle(session: Session, task: str, *, last_step: str = "") -> Bundle:
    """All that an agent needs in order to start one task, its workspace included."""
    workspace = session.state.for_task(reads.show(session, task).id)
    if workspace is None:
        return briefings.bundle(session, task)
    clashes = {each.other_than(task): each.files for each in views.conflicts(session, workspace)}
    place = Place(workspace.path, workspace.branch, bases.short(workspace.base), workspace.ports, clashes)
    return briefings.bundle(session, task, place, last_step=last_step)
