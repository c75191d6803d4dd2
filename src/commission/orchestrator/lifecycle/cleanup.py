"""Clearing up and refilling: work that no caller asks for."""

import os
import time

from commission.core.model.records import Actor
from commission.host import client_process, daemon_control, presence, process_table
from commission.orchestrator.context.session import Session
from commission.orchestrator.lifecycle import down, pool, recycling, spares
from commission.orchestrator.supervision import daemon, leases, recovery, teardown
from commission.refusal import Refusal
from commission.workspace import processes
from commission.workspace.git import bases, lookups, merge_detection
from commission.workspace.git.command import Git
from commission.workspace.output.reporter import Reporter
from commission.workspace.state import records
from commission.workspace.state.records import Phase, Workspace

SELF = Actor("commission")

# Time for whoever finished the task to take their own last steps.
FINISHED_GRACE = 5.0
_LOW_PRIORITY = 10
# Workspaces often go down in a row, and a new process for each would cost as much as recycling it. So the recycler
# waits some seconds for more. It ends after a while all the same, since a later caller's environment is to count.
_RECYCLERS_WAIT, _RECYCLERS_LIFE, _RECYCLERS_POLL = 1.5, 30.0, 0.01


def before_command(session: Session) -> None:
    """Clear up after commands that died, and see that the daemon runs. Workspace commands call this first."""
    presence.show_in(session.home)
    if not os.path.exists(session.home.db):
        return
    recovery.recover(session)
    if not client_process.served() and session.state.all() and not daemon_control.running(session.home):
        for workspace in leases.to_reap(session):
            leases.reap(session, workspace.id)
        daemon.ensure(session)


def refill(session: Session) -> None:
    _run_as_background_job(session)
    pool.fill(session, session.tasks.own_project())


def recycle(session: Session, git_dir: str) -> None:
    """Make spares of a repository's used trees. An `up` may be waiting for one, so this keeps its priority."""
    session.act_as(SELF)
    started = busy_at = time.monotonic()
    while time.monotonic() < min(busy_at + _RECYCLERS_WAIT, started + _RECYCLERS_LIFE):
        waiting = recycling.waiting(session) if records.may_have_used_tree(session.home) else []
        used = [each for each in waiting if each.repository.git_dir == git_dir]
        session.configs.forget()
        if used and recycling.recycle(session, used[0].id):
            busy_at = time.monotonic()
        else:
            time.sleep(_RECYCLERS_POLL)


def tidy(session: Session) -> None:
    """Clear away half-done work, expired spares and the workspaces of finished tasks.

    The daemon runs this in each repository, with the environment of the last caller there. It also runs it
    outside any repository, with its own environment, and then no hook is run.
    """
    _run_as_background_job(session)

    def may_remove(workspace: Workspace) -> bool:
        if session.here.location:
            return workspace.repository.git_dir == session.here.location.git_dir
        return not (workspace.task or workspace.verifier) or not teardown.has_hooks(session, workspace)

    recovery.recover(session, may_remove)
    for spare in (*pool.expired(session), *pool.unwanted(session)):
        spares.drop(session, spare.id)
    for workspace in filter(may_remove, finished(session)):
        try:
            take_down_if_safe(session, workspace)
        except Refusal:
            continue  # It stays, and `workspace list` shows it.


def finished(session: Session, grace: float = FINISHED_GRACE) -> list[Workspace]:
    """Workspaces whose task has been finished since they came up."""
    ready = {each.task: each for each in session.state.all().values() if each.phase is Phase.READY}
    states = session.tasks.lease_states(list(ready))
    closed = {
        task: session.tasks.show(task).closed_at for task, each in states.items() if each.status.finished
    }
    return [
        ready[task]
        for task, at in closed.items()
        if at and ready[task].since < at.timestamp() < time.time() - grace
    ]


def take_down_if_safe(session: Session, found: Workspace) -> None:
    """Take a finished task's workspace down if it is clean, its commits are in the base, and no process is using it."""
    lock = session.state.lock(found.id)
    if not lock.acquire(wait=False):
        return
    with lock:
        workspace = next((each for each in finished(session, grace=0) if each.id == found.id), None)
        if workspace and workspace.folder.is_dir() and _is_merged(workspace) and not _is_in_use(workspace):
            down.take_down(session, session.job(workspace))


def _is_merged(workspace: Workspace) -> bool:
    git, git_dir = Git().of(workspace.repository), workspace.repository.git_dir
    commits = {
        lookups.head(git_dir, workspace.id),
        lookups.resolve(git_dir, f"refs/heads/{workspace.branch}"),
    }
    tips = bases.tips(git_dir, workspace.base)
    return all(
        commit
        and (
            commit == workspace.landed
            or any(merge_detection.has_changes(git, git_dir, tip, commit) for tip in tips)
        )
        for commit in commits
    )


def _is_in_use(workspace: Workspace) -> bool:
    if not process_table.pids():
        return True  # A sandbox hides who may be in it.
    attended = workspace.agent and workspace.agent.alive
    return bool(attended or processes.working_in(workspace) or processes.of_workspace(workspace))


def _run_as_background_job(session: Session) -> None:
    os.nice(_LOW_PRIORITY)
    session.reporter = Reporter()
    session.act_as(SELF)
