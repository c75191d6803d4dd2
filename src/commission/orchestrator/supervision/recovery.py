"""Finishing or undoing what a command left half done when it died."""

from collections.abc import Callable
from contextlib import ExitStack

from commission.orchestrator.context.session import Session
from commission.orchestrator.supervision import queue_recovery, teardown
from commission.refusal import Refusal
from commission.workspace import processes
from commission.workspace.state.records import Workspace


def recover(session: Session, only: Callable[[Workspace], bool] = lambda _: True) -> None:
    """Finish or undo what commands left half done when they died."""
    queue_recovery.recover(session)
    for workspace in [each for each in session.state.all().values() if each.unsettled]:
        try:
            if only(workspace):
                clear_up(session, workspace.id)
        except Refusal as refusal:
            # One stuck workspace must not stop the work in all the others.
            session.reporter.note(f"cannot yet clear away {workspace.path}: {refusal.message}")


def abandoned(session: Session, workspace: Workspace) -> bool:
    """Whether a command died while changing the workspace: its record is unsettled, and its lock is free."""
    with ExitStack() as stack:
        return workspace.unsettled and _lock_if_abandoned(session, workspace.id, stack) is not None


def _lock_if_abandoned(session: Session, workspace_id: str, stack: ExitStack) -> Workspace | None:
    # A spare is unlocked just before its record is saved as settled. Under the state file's lock, that is one step.
    with session.state.edit() as records:
        workspace, lock = records.get(workspace_id), session.state.lock(workspace_id)
        if workspace is None or not workspace.unsettled or not lock.acquire(wait=False):
            return None
        stack.enter_context(lock)
        return workspace


def clear_up(session: Session, workspace_id: str) -> None:
    """Finish or undo what a dead command left in one workspace. Do nothing if the workspace is locked."""
    with ExitStack() as stack:
        workspace = _lock_if_abandoned(session, workspace_id, stack)
        if workspace is None:
            return
        with session.reporter.step("recover", f"{workspace.label} was left half done"):
            if workspace.phase.settled:
                # A command died while it ran hooks, and before it had removed anything. The workspace stays.
                processes.stop(lambda: processes.family(processes.marked(f"{workspace.id}/{workspace.busy}")))
                session.state.update(workspace.id, busy="")
            else:
                teardown.finish(session, session.job(workspace))
