"""`up` for a task that already has a workspace."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from commission.core.interface import Occupant
from commission.core.model import refusals
from commission.core.model.records import Task
from commission.orchestrator.context import drafts, lookup
from commission.orchestrator.context.session import Session
from commission.orchestrator.lifecycle import down
from commission.orchestrator.lifecycle.request import Handle, Overtaken, Request
from commission.orchestrator.supervision import leases, teardown
from commission.refusal import Code, Refusal, task_command
from commission.workspace import processes
from commission.workspace.git import bases
from commission.workspace.state.exits import Cause, Exit
from commission.workspace.state.records import Agent, Workspace


@contextmanager
def take_over(session: Session, request: Request, task: Task, found: Workspace) -> Iterator[Handle]:
    """Claim the task, and yield its existing workspace, locked. If the body raises, a new claim is ended."""
    if task.claim and not session.tasks.is_holder(task.id):
        raise refusals.held(task)
    with session.state.lock(found.id):
        workspace = session.state.all().get(found.id)
        if workspace is None:
            raise Overtaken
        if not workspace.phase.settled:
            teardown.finish(session, session.job(workspace))
            raise Overtaken
        if workspace.deleted:
            session.reporter.note(f"{workspace.path} was deleted, so it is made again from its branch")
            down.take_down(session, session.job(workspace), force=True, keep_claim=True)
            raise Overtaken
        lookup.require_intact(workspace)
        _require_same(session, request, workspace)
        if workspace.agent and not workspace.agent.alive:
            workspace = leases.stop_agent(session, workspace)
        job = session.job(workspace)
        claimed = session.tasks.claim_for_workspace(task.id, request.terms(_occupant(workspace.agent)))
        if claimed is None:
            raise Overtaken
        try:
            agent = _staying_agent(workspace.agent, claimed.claim)
            if workspace.agent and not agent:
                leases.stop_agent(session, workspace, ending=Exit(Cause.LOST_ITS_TASK))
            job.update(claim=claimed.claim, actor=claimed.actor, agent=agent)
            yield Handle(job, claimed.is_new, made=False)
        except BaseException:
            if claimed.is_new:
                session.tasks.end_claim(task.id, claimed.claim, "up failed")
            raise


def _occupant(agent: Agent | None) -> Occupant | None:
    """Return the previous agent as an obstacle to the handover, or None if it is no obstacle.

    A workspace is never handed over while its previous agent lives, unless that agent is the caller or can be
    stopped.
    """
    if agent is None or _is_the_caller(agent):
        return None
    process = agent.process
    if agent.launched and not (process and process.out_of_reach):
        return None
    return Occupant(agent.claim, process.pid if process else None)


def _staying_agent(agent: Agent | None, claim: str) -> Agent | None:
    """The workspace's agent, if it goes on working under this claim."""
    if agent and (agent.claim == claim or _is_the_caller(agent)):
        return replace(agent, claim=claim)
    return None


def _is_the_caller(agent: Agent) -> bool:
    return bool(agent.process and agent.process.local_pid in processes.ancestry())


def _require_same(session: Session, request: Request, workspace: Workspace) -> None:
    differences = [
        f"port {name}" for name, port in request.ports.items() if workspace.ports.get(name) != port
    ]
    if request.branch is not None and not f"/{request.branch}".endswith(f"/{workspace.branch}"):
        differences.append(f"branch {workspace.branch}")
    if request.base is not None:
        asked = drafts.new(session, session.tasks.project_of(workspace.task), request.base)
        if asked.base != workspace.base and asked.commit != workspace.commit:
            differences.append(f"base {bases.short(workspace.base)}")
    if request.restore:
        differences.append("files")
    if differences:
        raise Refusal(
            Code.WORKSPACE_EXISTS,
            f"{workspace.task} has a workspace already, which differs in its {', '.join(differences)}",
            hint=task_command("workspace down", workspace.task),
        )
