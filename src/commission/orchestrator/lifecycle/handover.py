"""`up` for a task whose workspace stands already."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from commission import core
from commission.core.model.records import Task
from commission.orchestrator.context import lookup
from commission.orchestrator.context.session import Session
from commission.orchestrator.lifecycle import down, start_point
from commission.orchestrator.lifecycle.request import Handle, Overtaken, Request, hold
from commission.orchestrator.supervision import leases, teardown
from commission.refusal import Code, Refusal, command
from commission.workspace import processes
from commission.workspace.git import bases
from commission.workspace.state.records import Agent, Workspace


@contextmanager
def take_over(session: Session, request: Request, task: Task, found: Workspace) -> Iterator[Handle]:
    if task.claim and not core.is_holder(session, task):
        raise core.held(task)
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
            workspace = leases.dismiss(session, workspace)
        job = session.job(workspace)
        with session.store.write():
            held = hold(session, request, task.id)
            agent = _staying_agent(workspace, held.id)
        try:
            if workspace.agent and not agent:
                leases.dismiss(session, workspace, ending="lost its task")
            job.update(claim=held.id, actor=held.actor, agent=agent)
            yield Handle(job, held.took, made=False)
        except BaseException:
            if held.took:
                core.end_claim(session, task.id, held.id, "up failed")
            raise


def _staying_agent(workspace: Workspace, claim: str) -> Agent | None:
    """A folder is never handed over while its previous agent lives. One that we launched can be stopped."""
    agent = workspace.agent
    if agent is None or agent.claim == claim:
        return agent
    process = agent.process
    if process and process.here and process.pid in processes.ancestry():
        return replace(agent, claim=claim)
    out_of_reach = process and process.alive and not process.here
    if agent.launched and not out_of_reach:
        return None
    raise Refusal(
        Code.AGENT_RUNNING,
        f"the last holder of {workspace.task} still runs, as pid {process and process.pid}",
        hint=command("workspace", "stop", workspace.task),
    )


def _require_same(session: Session, request: Request, workspace: Workspace) -> None:
    differences = [
        f"port {name}" for name, port in request.ports.items() if workspace.ports.get(name) != port
    ]
    if request.branch is not None and not f"/{request.branch}".endswith(f"/{workspace.branch}"):
        differences.append(f"branch {workspace.branch}")
    if request.base is not None:
        asked = start_point.draft(session, core.get_project(session, workspace.task), request.base)
        if asked.base != workspace.base and asked.commit != workspace.commit:
            differences.append(f"base {bases.short(workspace.base)}")
    if request.restore:
        differences.append("files")
    if differences:
        raise Refusal(
            Code.WORKSPACE_EXISTS,
            f"{workspace.task} has a workspace already, which differs in its {', '.join(differences)}",
            hint=command("workspace", "down", workspace.task),
        )
