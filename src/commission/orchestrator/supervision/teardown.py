"""The end of every workspace, whether it was taken down, failed to come up, or was left half done."""

import shutil
from collections.abc import Callable
from pathlib import Path

from commission import core
from commission.core.model.enums import Status
from commission.core.workflow import completion
from commission.orchestrator.context.session import Session
from commission.orchestrator.supervision import finish_landing, leases
from commission.refusal import Refusal
from commission.workspace import processes
from commission.workspace.config import trust
from commission.workspace.job import Job, log_path
from commission.workspace.keeper import exit_record
from commission.workspace.merge import integrate
from commission.workspace.output import logfile
from commission.workspace.provision import chain, hooks, kept
from commission.workspace.state.records import Phase, Workspace

HOOKS = ("pre_down", "post_down")


def finish(session: Session, job: Job, *, processes_stopped: bool = False, never_used: bool = False) -> None:
    """Undo the chain, give the claim back, and drop the record. The caller holds the workspace's lock."""
    job.pulse = None
    job.workspace = session.state.all()[job.workspace.id]
    job.update(phase=Phase.REMOVING, ready_ns=0 if never_used else job.workspace.ready_ns)
    workspace = job.workspace
    owed = trust.commands(session.config(workspace.repository), only=workspace.owes)
    trusted = not trust.untrusted(session.home, workspace.repository, owed)
    chain.unwind(job, run_hooks=trusted, processes_stopped=processes_stopped)
    if workspace.agent:
        leases.release_keeper(workspace.agent)
    if workspace.ends_claim:
        _give_back(session, workspace.task, workspace.claim, came_up=bool(workspace.ready_ns))
    runs = [each.id for each in workspace.services.values()] + (
        [workspace.agent.run] if workspace.agent else []
    )
    for run in runs:
        Path(exit_record(session.home, run)).unlink(missing_ok=True)
    shutil.rmtree(kept.unfinished(session.home, workspace), ignore_errors=True)
    logfile.remove(log_path(session.home, workspace.id))
    session.state.remove(workspace.id)


def has_hooks(session: Session, workspace: Workspace) -> bool:
    return any(hooks.listed(session.config(workspace.repository).workspace.hooks, name) for name in HOOKS)


def recover(session: Session, only: Callable[[Workspace], bool] = lambda _: True) -> None:
    """Finish or undo what commands left half done when they died."""
    for workspace in [each for each in session.state.all().values() if each.in_flux]:
        try:
            if only(workspace):
                clear_up(session, workspace.id)
        except Refusal as refusal:
            # One stuck workspace must not stop the work in all the others.
            session.reporter.note(f"cannot yet clear away {workspace.path}: {refusal.message}")


def abandoned(session: Session, workspace: Workspace) -> bool:
    lock = session.state.lock(workspace.id)
    if not workspace.in_flux or not lock.acquire(wait=False):
        return False
    with lock:
        current = session.state.all().get(workspace.id)
        return bool(current and current.in_flux)


def clear_up(session: Session, workspace_id: str) -> None:
    lock = session.state.lock(workspace_id)
    if not lock.acquire(wait=False):
        return
    with lock:
        workspace = session.state.all().get(workspace_id)
        if workspace is None or not workspace.in_flux:
            return
        with session.reporter.step("recover", f"{workspace.task or 'a spare'} was left half done"):
            if workspace.phase.settled:
                # A command died while it ran hooks, and before it had removed anything. The workspace stays.
                processes.stop(lambda: processes.family(processes.marked(f"{workspace.id}/{workspace.busy}")))
                if workspace.landing:
                    integrate.after_crash(job := session.job(workspace))
                    finish_landing.conclude(session, job)
                session.state.update(workspace.id, busy="")
            else:
                finish(session, session.job(workspace))


def _give_back(session: Session, task_id: str, claim: str, *, came_up: bool) -> None:
    with session.store.write():
        # If the command died before its transaction was committed, neither the claim nor a new task exists.
        standing = core.standings(session, [task_id]).get(task_id)
        if standing is None or standing.claim != claim:
            return
        core.end_claim(session, task_id, claim, "the workspace was taken down" if came_up else "up failed")
        task = core.show(session, task_id)
        if task.scratch and not task.status.finished:
            to = Status.DONE if came_up and not completion.unmet(session, task) else Status.CANCELLED
            core.transition(session, task_id, to, reason="Its workspace is gone")
