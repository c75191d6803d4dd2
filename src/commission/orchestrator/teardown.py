"""The end of every workspace, whether it was taken down, failed to come up, or was left half done."""

from commission import core
from commission.core import Status
from commission.orchestrator import agents
from commission.orchestrator.session import Session
from commission.refusal import Refusal
from commission.workspace import chain, logfile, trust
from commission.workspace.job import Job, log_path
from commission.workspace.records import Phase


def finish(session: Session, job: Job, *, processes_stopped: bool = False) -> None:
    """Undo the chain, give the claim back, and drop the record. The caller holds the workspace's lock."""
    job.pulse = None
    job.workspace = session.state.all()[job.workspace.id]
    job.update(phase=Phase.REMOVING)
    workspace = job.workspace
    owed = trust.commands(session.config(workspace.repository), only=workspace.owes)
    trusted = not trust.untrusted(session.home, workspace.repository, owed)
    chain.unwind(job, run_hooks=trusted, processes_stopped=processes_stopped)
    if workspace.agent:
        agents.release_keeper(workspace.agent)
    if workspace.ends_claim:
        _give_back(session, workspace.task, workspace.claim, came_up=bool(workspace.ready_ns))
    logfile.remove(log_path(session.home, workspace.id))
    session.state.remove(workspace.id)


def recover(session: Session) -> None:
    """Finish or undo what commands left half done when they died."""
    for record in list(session.state.all().values()):
        lock = session.state.lock(record.id) if not record.phase.settled else None
        if lock is None or not lock.acquire(wait=False):
            continue
        with lock:
            workspace = session.state.all().get(record.id)
            if workspace is None or workspace.phase.settled:
                continue
            try:
                with session.reporter.step("recover", f"{workspace.task or 'a spare'} was left half done"):
                    finish(session, session.job(workspace))
            except Refusal as refusal:
                # One stuck workspace must not stop the work in all the others.
                session.reporter.note(f"cannot yet clear away {workspace.path}: {refusal.message}")


def _give_back(session: Session, task_id: str, claim: str, *, came_up: bool) -> None:
    with session.store.write():
        # If the command died before its transaction was committed, neither the claim nor a new task exists.
        standing = core.standings(session, [task_id]).get(task_id)
        if standing is None or standing.claim != claim:
            return
        core.end_claim(session, task_id, claim, "the workspace was taken down" if came_up else "up failed")
        task = core.show(session, task_id)
        if task.scratch and not task.status.finished:
            to = Status.DONE if came_up else Status.CANCELLED
            core.transition(session, task_id, to, reason="Its workspace is gone")
