"""Tying a claim to the life of a process: renew it while that lives, and settle it when that ends."""

import os
import signal
from contextlib import suppress
from pathlib import Path

from commission import core
from commission.core.model.enums import Status
from commission.core.model.records import Standing
from commission.orchestrator.context import lookup
from commission.orchestrator.context.session import Session
from commission.orchestrator.inspect import workspace_views
from commission.workspace import processes
from commission.workspace.keeper import LEFTOVER_GRACE, exit_record
from commission.workspace.state.records import Agent, Phase, Workspace

LEASE = 90.0
# How an agent ended that left no record, and one that a command stopped.
GONE, STOPPED = "is gone", "was stopped"


def attended(session: Session) -> dict[str, tuple[Workspace, Agent]]:
    records = session.state.all().values()
    return {each.task: (each, each.agent) for each in records if each.agent and each.phase is Phase.READY}


def renew_leases(session: Session, *, only_lapsed: bool = False) -> None:
    """Renew, in one transaction, every lease that is due and whose agent lives."""
    agents = attended(session)
    standings = core.standings(session, agents, only_due=True) if agents else {}
    due = [
        (task, each.claim)
        for task, each in standings.items()
        if (each.lapsed or not only_lapsed) and each.claim == agents[task][1].claim and agents[task][1].alive
    ]
    if due:
        with session.store.write():
            for task, claim in due:
                core.renew(session, task, claim)


def needing_care(session: Session) -> list[Workspace]:
    """Workspaces whose agent has ended, or has lost its task."""
    agents = attended(session)
    standings = core.standings(session, agents) if agents else {}
    return [
        each
        for task, (each, agent) in agents.items()
        if not agent.alive or _ousted(agent, standings.get(task))
    ]


def care_for(session: Session, workspace_id: str) -> None:
    """Settle such a workspace, unless some command is at work on it and will see to that."""
    lock = session.state.lock(workspace_id)
    if lock.acquire(wait=False):
        with lock:
            for workspace in needing_care(session):
                if workspace.id == workspace_id:
                    dismiss(session, workspace)


def dismiss(session: Session, workspace: Workspace, *, ending: str | None = None) -> Workspace:
    """Stop the agent and what it left, and settle its claim. The caller holds the workspace's lock."""
    agent = workspace.agent
    if agent is None:
        return workspace
    running = bool(agent.process and agent.process.here)
    processes.stop(lambda: processes.of_agent(workspace), processes.GRACE if running else LEFTOVER_GRACE)
    release_keeper(agent)
    record = Path(exit_record(session.home, agent.run))
    with suppress(FileNotFoundError):
        ending = ending or record.read_text().strip()
    ending = ending or GONE
    if agent.release:
        core.end_claim(session, workspace.task, agent.claim, f"the agent {ending}")
    elif agent.lease and not agent.tended:
        core.renew(session, workspace.task, agent.claim, core.DEFAULT_LEASE)
    workspace = session.state.update(workspace.id, agent=None, ending=ending)
    record.unlink(missing_ok=True)
    return workspace


def release_keeper(agent: Agent) -> None:
    """Let a keeper whose work is over finish its log and leave."""
    keeper = agent.keeper
    if not keeper or not agent.process or not keeper.here or keeper.pid in processes.ancestry():
        return
    if not agent.launched:
        os.kill(keeper.pid, signal.SIGTERM)
    if processes.is_commission(keeper.pid):
        processes.wait([keeper], processes.GRACE)


def stop(session: Session, task_id: str | None) -> tuple[workspace_views.View, bool]:
    """Stop the task's agent, or stop watching its pid. The workspace stays. Says whether there was one."""
    found = lookup.standing(session, task_id)
    core.authorize(session, core.show(session, found.task))
    with session.state.lock(found.id):
        lookup.standing(session, found.task)
        workspace = session.state.all()[found.id]
        running = bool(workspace.agent and workspace.agent.alive)
        return workspace_views.view(
            session, dismiss(session, workspace, ending=STOPPED if running else None)
        ), running


def _ousted(agent: Agent, standing: Standing | None) -> bool:
    lost = standing is not None and (standing.claim != agent.claim or standing.status is Status.CANCELLED)
    return lost and agent.launched
