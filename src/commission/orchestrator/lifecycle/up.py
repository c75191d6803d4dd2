"""Claiming a task and handing over a prepared workspace."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from commission import core
from commission.core.model.inputs import Where
from commission.core.model.records import Task
from commission.orchestrator.context import lookup
from commission.orchestrator.context.session import Session, repository_of
from commission.orchestrator.inspect import workspace_views
from commission.orchestrator.lifecycle import handover, pool, start_point
from commission.orchestrator.lifecycle.request import Handle, Hold, Overtaken, Request, hold
from commission.orchestrator.supervision import daemon, leases, teardown
from commission.refusal import Code, Refusal, command
from commission.workspace.contract import Provider
from commission.workspace.git import bases, branches, unsaved_work
from commission.workspace.job import Job
from commission.workspace.provision import chain, restore
from commission.workspace.state.disk_reserve import lay_ballast
from commission.workspace.state.records import Agent, Phase, Process, Workspace

_PASSED_OVER = (Code.BASE_LACKS_BLOCKERS, Code.AGENT_RUNNING, Code.DAMAGED)


def up(session: Session, request: Request) -> workspace_views.View:
    with opened(session, request) as handle:
        return workspace_views.view(session, handle.job.workspace)


@contextmanager
def opened(session: Session, request: Request) -> Iterator[Handle]:
    """The workspace, ready and locked. If the body raises, what this call did is undone."""
    if request.attended and request.lease is None:
        request = replace(request, lease=leases.LEASE)
    passed_over: list[str] = []
    while True:
        # After the machine has slept, a live agent's task must not look free.
        leases.renew_leases(session, only_lapsed=True)
        task = _choose(session, request, passed_over)
        existing = task and session.state.for_task(task.id)
        with ExitStack() as stack:
            try:
                if task and existing:
                    handle = stack.enter_context(handover.take_over(session, request, task, existing))
                else:
                    handle = stack.enter_context(_make(session, request, task))
            except Overtaken:
                continue
            except Refusal as refusal:
                if not (request.next and task and refusal.code in _PASSED_OVER):
                    raise
                session.reporter.note(f"passed over {task.id}: {refusal.message}")
                passed_over.append(task.id)
                continue
            yield handle
        daemon.announce(session, handle.job.workspace.repository, refill_now=handle.made)
        return


def _choose(session: Session, request: Request, passed_over: list[str]) -> Task | None:
    """The task, or None if it has yet to be filed."""
    if request.next:
        session.repository()
        return core.next_task(
            session,
            skip=passed_over,
            **Where(human_only=False) if request.attended or request.for_agent else {},
        )
    if request.new is not None:
        return None
    if request.task is None and request.branch is not None:
        for each in session.state.all().values():
            names = (each.branch, bases.short(each.follows) or each.branch)
            if each.task and workspace_views.in_scope(session, each) and request.branch in names:
                return core.show(session, each.task)
        return None
    if request.task is None and not (session.inside or os.environ.get("COMMISSION_TASK")):
        hint = command("workspace", "up", "--next")
        raise Refusal(Code.USAGE, "say which task: its id, --next, or --new TITLE", hint=hint)
    return core.show(session, session.task_id(request.task))


@contextmanager
def _make(session: Session, request: Request, task: Task | None) -> Iterator[Handle]:
    project = core.get_project(session, task.id) if task else session.project()
    repository = repository_of(project)
    session.trusted_config(repository)
    draft = start_point.choose(session, request, task, start_point.draft(session, project, request.base))
    steps = chain.plan(replace(session.job(draft), pinned_ports=request.ports))
    if request.restore:
        steps = restore.woven_into(steps, request.restore)
    else:
        pool.await_refresh(session, draft)
    lay_ballast(session.home)

    with ExitStack() as stack:
        job = None
        try:
            with session.reporter.step("claim") as step, session.store.write():
                title = f"Work on {draft.branch}" if request.new is None else request.new
                task = task or (core.add_scratch if request.new is None or request.scratch else core.add)(
                    session, title
                )
                held = hold(session, request, task.id)
                step.detail = f"{task.id}  {task.title}"
                # Written before the claim is committed, so that no crash leaves a claim without a record.
                job = _reserve(session, request, stack, draft, task, held)
            _prepare(session, job, steps)
            yield Handle(job, held.took, made=True)
        except BaseException:
            if job is not None:
                with session.reporter.step("undo"):
                    teardown.finish(session, job, never_used=True)
                if request.new is not None and not request.scratch:
                    again = command("workspace", "up", job.workspace.task)
                    session.reporter.note(f"{job.workspace.task} stays filed. To try it again: {again}")
            raise


def _reserve(
    session: Session, request: Request, stack: ExitStack, draft: Workspace, task: Task, held: Hold
) -> Job:
    # Until the real agent has started, this command stands in for it.
    stand_in = Agent(
        os.urandom(4).hex(), held.id, request.lease or 0.0, held.took, True, Process.of(os.getpid())
    )
    with session.state.edit() as records:
        if any(each.task == task.id for each in records.values()):
            raise Overtaken
        workspace = None if request.restore else pool.adopt(session, records, draft, stack)
        if workspace is None:
            workspace, lock = draft, session.state.lock(draft.id)
            if not lock.acquire(wait=False):
                raise Overtaken
            stack.enter_context(lock)
        records[workspace.id] = workspace = replace(
            workspace,
            phase=Phase.PREPARING,
            task=task.id,
            slug=lookup.slug(task),
            claim=held.id,
            actor=held.actor,
            ends_claim=held.took,
            agent=stand_in if request.attended else None,
        )
    return replace(session.job(workspace), pinned_ports=request.ports)


def _prepare(session: Session, job: Job, steps: list[Provider]) -> None:
    task, claim = job.workspace.task, job.workspace.claim

    def keep_claim() -> None:
        if not claim:
            return
        standing = core.standings(session, [task])[task]
        if standing.claim != claim or standing.ended:
            raise Refusal(Code.SUPERSEDED, f"the claim on {task} ended meanwhile", hint=command("show", task))
        if standing.due:
            core.renew(session, task, claim)

    job.pulse = keep_claim
    if job.workspace.warm:
        pool.inherit_log(job)
    if not job.workspace.branch:
        name = branches.free_name(job.main_git, job.workspace, job.config.branch)
        job.update(branch=name, made_branch=True)
    chain.prepare(job, steps)
    keep_claim()
    job.pulse = None
    ready_ns = job.workspace.ready_ns or unsaved_work.stamp(job.workspace)
    job.update(phase=Phase.READY, since=time.time(), ready_ns=ready_ns)
