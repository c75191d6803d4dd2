"""The end of every workspace, whether it was taken down, failed to come up, or was left half done."""

import shutil
import time
from pathlib import Path

from commission.orchestrator.context.session import Session
from commission.orchestrator.supervision import leases
from commission.workspace.config import trust
from commission.workspace.job import Job, log_path
from commission.workspace.keeper import exit_record
from commission.workspace.output import logfile
from commission.workspace.provision import chain, hooks, kept
from commission.workspace.state import used_trees
from commission.workspace.state.records import Phase, Workspace

HOOKS = ("pre_down", "post_down")


def finish(session: Session, job: Job, *, processes_stopped: bool = False, never_used: bool = False) -> None:
    """Undo the providers' steps, give the claim back and drop the record. The caller holds the workspace's lock."""
    job.on_tick = None
    job.workspace = session.state.all()[job.workspace.id]
    job.update(phase=Phase.REMOVING, ready_ns=0 if never_used else job.workspace.ready_ns)
    workspace = job.workspace
    owed = trust.commands(session.configs.of(workspace.repository), only=workspace.pending_hooks)
    trusted = not trust.untrusted(session.home, workspace.repository, owed)
    chain.unwind(job, run_hooks=trusted, processes_stopped=processes_stopped)
    if workspace.agent:
        leases.release_keeper(workspace.agent)
    if workspace.ends_claim:
        _give_back(session, workspace)
    runs = [each.id for each in workspace.services.values()] + (
        [workspace.agent.run] if workspace.agent else []
    )
    for run in runs:
        Path(exit_record(session.home, run)).unlink(missing_ok=True)
    shutil.rmtree(kept.unfinished(session.home, workspace), ignore_errors=True)
    logfile.remove(log_path(session.home, workspace.id))
    successor = _successor(workspace)
    if successor is None:
        used_trees.discard(workspace)
    used_trees.discard_output(workspace)
    session.state.remove(workspace.id, successor)


def has_hooks(session: Session, workspace: Workspace) -> bool:
    return any(hooks.listed(session.configs.of(workspace.repository).workspace.hooks, name) for name in HOOKS)


def _successor(workspace: Workspace) -> Workspace | None:
    """The record of the spare that is to be made of the workspace's folder, if that has been set aside."""
    if not workspace.successor or not used_trees.exists(workspace):
        return None
    return Workspace(
        id=workspace.successor,
        path=str(workspace.folder.with_name(workspace.successor)),
        repository=workspace.repository,
        project=workspace.project,
        phase=Phase.USED,
        base=workspace.base,
        commit=workspace.commit,
        since=time.time(),
        in_home=workspace.in_home,
        recycled=True,
    )


def _give_back(session: Session, workspace: Workspace) -> None:
    # A record with no task is the intent that `up` writes before it claims (see `reservation`). Its `claim`
    # is only the nonce, by which the real claim is found.
    claimed = (
        (workspace.task, workspace.claim) if workspace.task else session.tasks.find_claim(workspace.claim)
    )
    if claimed:
        session.tasks.give_back(*claimed, came_up=bool(workspace.ready_ns))
