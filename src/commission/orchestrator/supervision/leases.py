"""Tying a claim to the life of a process: renew it while that lives, and settle it when that ends."""

import os
import signal
from contextlib import suppress
from pathlib import Path

from commission.core.interface import DEFAULT_LEASE
from commission.core.model.enums import Status
from commission.core.model.records import LeaseState
from commission.orchestrator.context import lookup
from commission.orchestrator.context.session import Session
from commission.orchestrator.inspect import workspace_views
from commission.refusal import Code, Refusal, task_command
from commission.workspace import processes
from commission.workspace.keeper import LEFTOVER_GRACE, exit_record
from commission.workspace.state.exits import Cause, Exit
from commission.workspace.state.records import Agent, Phase, Workspace

LEASE = 90.0


def with_agents(session: Session) -> dict[str, tuple[Workspace, Agent]]:
    """Map each task whose ready workspace has an agent on record to that workspace and agent."""
    records = session.state.all().values()
    return {each.task: (each, each.agent) for each in records if each.agent and each.phase is Phase.READY}


def renew_leases(session: Session, *, only_lapsed: bool = False) -> None:
    """Renew, in one transaction, every lease that is due and whose agent lives."""
    agents = {task: agent for task, (_, agent) in with_agents(session).items()}
    due = session.tasks.lease_states(list(agents), only_due=True)
    wanted = [task for task, state in due.items() if state.lapsed or not only_lapsed]
    session.tasks.renew_leases({task: agents[task].claim for task in wanted if agents[task].alive})


def to_reap(session: Session) -> list[Workspace]:
    """Workspaces whose agent has ended, or has lost its task and can be stopped from here."""
    agents = with_agents(session)
    states = session.tasks.lease_states(list(agents))
    return [
        each
        for task, (each, agent) in agents.items()
        if not agent.alive or (_lost_its_task(agent, states.get(task)) and not _cannot_be_stopped(agent))
    ]


def reap(session: Session, workspace_id: str) -> None:
    """Stop a workspace's agent and settle its claim, if the agent has ended or lost its task.

    A locked workspace is skipped, since the command that holds its lock will see to this.
    """
    lock = session.state.lock(workspace_id)
    if lock.acquire(wait=False):
        with lock:
            for workspace in to_reap(session):
                if workspace.id == workspace_id:
                    stop_agent(session, workspace)


def stop_agent(session: Session, workspace: Workspace, *, ending: Exit | None = None) -> Workspace:
    """Stop the agent and the processes that it left, and settle its claim. Return the updated workspace.

    To settle a claim is to release it, or to leave it to its holder. The caller holds the workspace's lock.
    """
    agent = workspace.agent
    if agent is None:
        return workspace
    running = bool(agent.process and agent.process.local_pid)
    processes.stop(lambda: processes.of_agent(workspace), processes.GRACE if running else LEFTOVER_GRACE)
    release_keeper(agent)
    record = Path(exit_record(session.home, agent.run))
    with suppress(FileNotFoundError):
        ending = ending or Exit.parse(record.read_text().strip())
    ending = ending or Exit(Cause.GONE)
    if agent.release:
        session.tasks.end_claim(workspace.task, agent.claim, f"the agent {ending}")
    elif agent.lease and not agent.tended:
        session.tasks.renew_leases({workspace.task: agent.claim}, DEFAULT_LEASE)
    workspace = session.state.update(workspace.id, agent=None, ending=str(ending))
    record.unlink(missing_ok=True)
    return workspace


def release_keeper(agent: Agent) -> None:
    """Wait for the agent's keeper to finish its log and exit. A keeper that only watches a pid is terminated."""
    keeper = agent.keeper
    pid = keeper and keeper.local_pid
    if not pid or not agent.process or pid in processes.ancestry():
        return
    if not agent.launched:
        # It may have ended just now, or be outside our sandbox. Then it ends with the process that it watches.
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, signal.SIGTERM)
    if processes.is_commission(pid):
        processes.wait([keeper], processes.GRACE)


def stop(session: Session, task_id: str | None) -> tuple[workspace_views.View, bool]:
    """Stop the task's agent, or stop watching its pid. The workspace stays.

    Return the workspace's view, and whether an agent was running.
    """
    found = lookup.prepared(session, task_id)
    session.tasks.authorize(found.task, "stop")
    with session.state.lock(found.id):
        lookup.prepared(session, found.task)
        workspace = session.state.all()[found.id]
        if workspace.agent and _cannot_be_stopped(workspace.agent):
            raise Refusal(
                Code.AGENT_RUNNING,
                f"the agent of {workspace.task} runs outside this sandbox. Stop it from there",
                hint=task_command("workspace stop", workspace.task),
            )
        running = bool(workspace.agent and workspace.agent.alive)
        return workspace_views.view(
            session, stop_agent(session, workspace, ending=Exit(Cause.STOPPED) if running else None)
        ), running


def _cannot_be_stopped(agent: Agent) -> bool:
    return bool(agent.launched and agent.process and agent.process.out_of_reach)


def _lost_its_task(agent: Agent, lease_state: LeaseState | None) -> bool:
    lost = lease_state is not None and (
        lease_state.claim != agent.claim or lease_state.status is Status.CANCELLED
    )
    return lost and agent.launched
