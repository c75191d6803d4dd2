"""Claiming a task and handing over a prepared workspace."""

import os
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace

from commission import core
from commission.core import Task
from commission.orchestrator import agents, daemons, origins, pool, teardown, views
from commission.orchestrator.session import Session, repository_of
from commission.refusal import Code, Refusal, command
from commission.workspace import bases, branches, chain, processes, survey, trust
from commission.workspace.bases import Base
from commission.workspace.config import PORT_NAME
from commission.workspace.contract import Provider
from commission.workspace.job import Job
from commission.workspace.records import Agent, Phase, Process, Workspace


@dataclass(frozen=True)
class Request:
    task: str | None = None
    next: bool = False
    new: str | None = None
    base: str | None = None
    branch: str | None = None
    ports: Mapping[str, int] = field(default_factory=dict)
    lease: float | None = None
    # Whether a process will be tied to the claim, which then gets a short lease.
    attended: bool = False


@dataclass(frozen=True)
class Handle:
    job: Job
    # Whether this call took the claim, and whether it made the workspace.
    took: bool
    made: bool


class _Overtaken(Exception):
    """Another caller changed the task or its workspace first, so look again."""


def up(session: Session, request: Request) -> views.View:
    with opened(session, request) as handle:
        return views.view(session, handle.job.workspace)


@contextmanager
def opened(session: Session, request: Request) -> Iterator[Handle]:
    """The workspace, ready and locked. If the body raises, what this call did is undone."""
    _validate(request)
    if request.attended and request.lease is None:
        request = replace(request, lease=agents.LEASE)
    passed_over: list[str] = []
    while True:
        # After the machine has slept, a live agent's task must not look free.
        agents.renew_leases(session)
        task = _choose(session, request, passed_over)
        existing = task and session.state.for_task(task.id)
        with ExitStack() as stack:
            try:
                if task and existing:
                    handle = stack.enter_context(_take_over(session, request, task, existing))
                else:
                    handle = stack.enter_context(_make(session, request, task))
            except _Overtaken:
                continue
            except Refusal as refusal:
                if not (
                    request.next and task and refusal.code in (Code.BASE_LACKS_BLOCKERS, Code.AGENT_RUNNING)
                ):
                    raise
                session.reporter.note(f"passed over {task.id}: {refusal.message}")
                passed_over.append(task.id)
                continue
            yield handle
        daemons.announce(session, handle.job.workspace.repository, refill_now=handle.made)
        return


def _validate(request: Request) -> None:
    def wrong(message: str) -> Refusal:
        return Refusal(Code.USAGE, message, hint=command("workspace", "up", "--help"))

    if (request.task is not None) + request.next + (request.new is not None) > 1:
        raise wrong("give one of a task id, --next and --new")
    if request.base is not None and request.branch is not None:
        raise wrong("give --base to start a branch, or --branch to take one over, not both")
    for name, port in request.ports.items():
        if not re.fullmatch(PORT_NAME, name) or port not in range(1, 65536):
            raise wrong(f"{name}={port} is not a name and a port from 1 to 65535")


def _choose(session: Session, request: Request, passed_over: list[str]) -> Task | None:
    """The task, or None if it has yet to be filed."""
    if request.next:
        session.repository()
        return core.next_task(session, skip=passed_over)
    if request.new is not None:
        return None
    if request.task is None and request.branch is not None:
        for each in session.state.all().values():
            if views.in_scope(session, each) and request.branch in (each.branch, bases.short(each.follows)):
                return core.show(session, each.task)
        return None
    if request.task is None and not (session.inside or os.environ.get("COMMISSION_TASK")):
        raise Refusal(
            Code.USAGE,
            "say which task: its id, --next, or --new TITLE",
            hint=command("workspace", "up", "--next"),
        )
    return core.show(session, session.task_id(request.task))


def _claim(session: Session, request: Request, task_id: str) -> tuple[core.Claim, bool]:
    """The caller's claim, and whether it is new. Inside a write."""
    task = core.show(session, task_id)
    if request.next and not task.ready:
        raise _Overtaken
    if task.claim and core.holds(session, task):
        if request.lease is not None and not request.attended:
            core.renew(session, task.id, task.claim.id, request.lease)
        return task.claim, False
    claim = core.claim(session, task.id, request.lease).claim
    if claim is None:
        raise Refusal(
            Code.INVALID, "the lease is too short to be of use", hint=command("workspace", "up", "--help")
        )
    return claim, True


@contextmanager
def _take_over(session: Session, request: Request, task: Task, found: Workspace) -> Iterator[Handle]:
    if task.claim and not core.holds(session, task):
        raise core.held(task)
    with session.state.lock(found.id):
        workspace = session.state.all().get(found.id)
        if workspace and not workspace.phase.settled:
            teardown.finish(session, session.job(workspace))
        if workspace is None or not workspace.phase.settled:
            raise _Overtaken
        _require_same(session, request, workspace)
        if workspace.agent and not workspace.agent.alive:
            workspace = agents.dismiss(session, workspace)
        job = session.job(workspace)
        with session.store.write():
            claim, took = _claim(session, request, task.id)
            agent = _staying_agent(workspace, claim.id)
        if workspace.agent and not agent:
            agents.dismiss(session, workspace, ending="lost its task")
        job.update(claim=claim.id, actor=claim.actor, agent=agent)
        try:
            yield Handle(job, took, made=False)
        except BaseException:
            if took:
                core.end_claim(session, task.id, claim.id, "up failed")
            raise


def _staying_agent(workspace: Workspace, claim: str) -> Agent | None:
    """A folder is never handed over while its previous agent lives. One that we launched can be stopped."""
    agent = workspace.agent
    if agent is None or agent.claim == claim:
        return agent
    if agent.process and agent.process.here and agent.process.pid in processes.ancestry():
        return replace(agent, claim=claim)
    if agent.launched and not (agent.process and agent.process.alive and not agent.process.here):
        return None
    raise Refusal(
        Code.AGENT_RUNNING,
        f"the last holder of {workspace.task} still runs, as pid {agent.process and agent.process.pid}",
        hint=command("workspace", "stop", workspace.task),
    )


def _require_same(session: Session, request: Request, workspace: Workspace) -> None:
    differences = [
        f"port {name}" for name, port in request.ports.items() if workspace.ports.get(name) != port
    ]
    if request.branch is not None and not f"/{request.branch}".endswith(f"/{workspace.branch}"):
        differences.append(f"branch {workspace.branch}")
    if request.base is not None:
        asked = origins.draft(session, core.get_project(session, workspace.task), request.base)
        if asked.base != workspace.base and asked.commit != workspace.commit:
            differences.append(f"base {bases.short(workspace.base)}")
    if differences:
        raise Refusal(
            Code.WORKSPACE_EXISTS,
            f"{workspace.task} has a workspace already, which differs in its {', '.join(differences)}",
            hint=command("workspace", "down", workspace.task),
        )


@contextmanager
def _make(session: Session, request: Request, task: Task | None) -> Iterator[Handle]:
    project = core.get_project(session, task.id) if task else session.project()
    repository = repository_of(project)
    trust.require(session.home, repository, trust.commands(session.config(repository)))
    draft = _origin(session, request, task, origins.draft(session, project, request.base))
    steps = chain.plan(replace(session.job(draft), pinned_ports=request.ports))
    pool.await_refresh(session, draft)

    with ExitStack() as stack:
        job = None
        try:
            with session.reporter.step("claim") as step, session.store.write():
                task = task or core.add(
                    session, request.new or f"Work on {draft.branch}", scratch=request.new is None
                )
                claim, took = _claim(session, request, task.id)
                step.detail = f"{task.id}  {task.title}"
                # Written before the claim is committed, so that no crash leaves a claim without a record.
                job = _reserve(session, request, stack, draft, task, claim, took)
            _prepare(session, job, steps)
            yield Handle(job, took, made=True)
        except BaseException:
            if job is not None:
                with session.reporter.step("undo"):
                    job.update(ready_ns=0)
                    teardown.finish(session, job)
            raise


def _origin(session: Session, request: Request, task: Task | None, draft: Workspace) -> Workspace:
    if request.branch is not None:
        return origins.on_branch(
            draft, branches.find(session.job(draft).main_git, draft.repository, request.branch)
        )
    if task is None:
        return draft
    left = branches.left_by(draft.repository, views.slug(task))
    if left and request.base is None:
        return origins.on_branch(draft, left)
    if left:
        session.reporter.note(f"earlier work on {task.id} stays on the branch {left.name}")
    elif request.base is None and (missing := origins.missing_work(session, task, draft)):
        raise origins.lacks_blockers(task, Base(draft.base, draft.commit), missing)
    return draft


def _reserve(
    session: Session,
    request: Request,
    stack: ExitStack,
    draft: Workspace,
    task: Task,
    claim: core.Claim,
    took: bool,
) -> Job:
    with session.state.edit() as records:
        if any(each.task == task.id for each in records.values()):
            raise _Overtaken
        workspace = pool.adopt(session, records, draft, stack)
        if workspace is None:
            workspace = draft
            stack.enter_context(session.state.lock(draft.id))
        records[workspace.id] = workspace = replace(
            workspace,
            phase=Phase.PREPARING,
            task=task.id,
            slug=views.slug(task),
            claim=claim.id,
            actor=claim.actor,
            ends_claim=took,
            # Until the real agent has started, this command stands in for it.
            agent=_stand_in(request, claim, took),
        )
    return replace(session.job(workspace), pinned_ports=request.ports)


def _stand_in(request: Request, claim: core.Claim, took: bool) -> Agent | None:
    if not request.attended:
        return None
    return Agent(os.urandom(4).hex(), claim.id, request.lease or 0.0, took, True, Process.of(os.getpid()))


def _prepare(session: Session, job: Job, steps: list[Provider]) -> None:
    task, claim = job.workspace.task, job.workspace.claim

    def keep_claim() -> None:
        standing = core.standings(session, [task])[task]
        if standing.claim != claim or standing.ended:
            raise Refusal(Code.SUPERSEDED, f"the claim on {task} ended meanwhile", hint=command("show", task))
        if standing.due:
            core.renew(session, task, claim)

    job.pulse = keep_claim
    if job.workspace.warm:
        pool.inherit_log(job)
    if not job.workspace.branch:
        job.update(
            branch=branches.free_name(job.main_git, job.workspace, job.config.branch), made_branch=True
        )
    chain.prepare(job, steps)
    keep_claim()
    job.pulse = None
    job.update(phase=Phase.READY, since=time.time(), ready_ns=survey.stamp(job.workspace))
