"""A task's bundle, with its workspace."""

from commission.core.interface import Bundle, Place
from commission.orchestrator.context.session import Session
from commission.orchestrator.inspect import workspace_views
from commission.workspace.git import bases


def bundle(session: Session, task: str, *, last_step: str = "", untouched: bool = False) -> Bundle:
    """All that an agent needs in order to start one task, its workspace included.

    `untouched` says that the workspace holds no work yet, so that git need not be asked for conflicts.
    """
    workspace = session.state.for_task(session.tasks.show(task).id)
    if workspace is None:
        return session.tasks.bundle(task)
    conflicts = [] if untouched else workspace_views.conflicts(session, workspace)
    clashes = {each.other_than(task): each.files for each in conflicts}
    place = Place(workspace.path, workspace.branch, bases.short(workspace.base), workspace.ports, clashes)
    return session.tasks.bundle(task, place, last_step=last_step)
