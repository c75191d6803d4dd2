"""Claiming a task and handing over a prepared workspace."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace

from commission.core.model.inputs import Where
from commission.core.model.records import Task
from commission.orchestrator.context import drafts
from commission.orchestrator.context.session import Session
from commission.orchestrator.context.storage import repository_of
from commission.orchestrator.inspect import workspace_views
from commission.orchestrator.lifecycle import blockers, handover, pool, reservation, start_point
from commission.orchestrator.lifecycle.request import Handle, Overtaken, Request
from commission.orchestrator.supervision import daemon, leases, teardown
from commission.refusal import Code, Refusal, command, task_command
from commission.workspace.config import placeholders
from commission.workspace.contract import Provider
from commission.workspace.git import bases, branches, unsaved_work
from commission.workspace.job import Job, log_path
from commission.workspace.output import logfile
from commission.workspace.provision import chain, restore, seals
from commission.workspace.state import disk_reserve
from commission.workspace.state.records import Phase

_PASSED_OVER = (Code.BASE_LACKS_BLOCKERS, Code.AGENT_RUNNING, Code.DAMAGED)


def up(session: Session, request: Request) -> workspace_views.View:
    with opened(session, request) as handle:
        return workspace_views.view(session, handle.job.workspace)


@contextmanager
def opened(session: Session, request: Request) -> Iterator[Handle]:
    """Claim a task and yield its workspace, ready and locked. If the body raises, undo what this call did."""
    if request.tied_to_process and request.lease is None:
        request = replace(request, lease=leases.LEASE)
    session.require_no_secret(request.new)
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
                _catch_up(session, request, handle)
            except Overtaken:
                continue
            except Refusal as refusal:
                if not (request.next and task and refusal.code in _PASSED_OVER):
                    raise
                # Undo whatever has been done for it, as an error in the caller's block would.
                stack.__exit__(type(refusal), refusal, refusal.__traceback__)
                session.reporter.note(f"passed over {task.id}: {refusal.message}")
                passed_over.append(task.id)
                continue
            yield handle
        workspace = handle.job.workspace
        delay = pool.refill_delay(session, workspace) if handle.made else None
        daemon.announce(session, workspace.repository, refill_in=delay)
        return


def _catch_up(session: Session, request: Request, handle: Handle) -> None:
    """Give work that is taken up again the work of the blockers that have been done since it began."""
    chosen_by_hand = request.base is not None or request.branch is not None or request.even_unclaimed
    starts = handle.took or request.for_agent
    if (
        request.catch_up
        and starts
        and not chosen_by_hand
        and (missing := blockers.behind(session, handle.job))
    ):
        blockers.catch_up(session, handle.job, missing, from_remote=request.from_remote)


def _choose(session: Session, request: Request, passed_over: list[str]) -> Task | None:
    """Return the task that the request means, or None if a new task has to be filed."""
    if request.next:
        session.repository()
        return session.tasks.next_task(
            skip=passed_over,
            **Where(human_only=False) if request.tied_to_process or request.for_agent else {},
        )
    if request.new is not None:
        return None
    if request.task is None and request.branch is not None:
        for each in session.state.all().values():
            names = (each.branch, bases.short(each.follows) or each.branch)
            if each.task and workspace_views.in_scope(session, each) and request.branch in names:
                return session.tasks.show(each.task)
        return None
    if request.task is None and not (session.here.task or os.environ.get("COMMISSION_TASK")):
        hint = command("workspace up", "--next")
        raise Refusal(Code.USAGE, "say which task: its id, --next, or --new TITLE", hint=hint)
    return session.tasks.show(session.here.task_id(request.task))


@contextmanager
def _make(session: Session, request: Request, task: Task | None) -> Iterator[Handle]:
    project = session.tasks.project_of(task.id) if task else session.tasks.own_project()
    repository = repository_of(project)
    session.configs.trusted(repository)
    draft = start_point.choose(session, request, task, drafts.new(session, project, request.base))
    steps = chain.plan(replace(session.job(draft), pinned_ports=request.ports))
    if request.restore:
        steps = restore.with_restore_steps(steps, request.restore)
    disk_reserve.set_aside(session.home)

    with ExitStack() as stack:
        job = None
        try:
            waiting = nullcontext() if request.restore else pool.awaited(session, draft)
            with waiting, session.reporter.step("claim") as step:
                claimed, workspace = reservation.reserve(session, request, task, draft, stack)
                job = replace(session.job(workspace), pinned_ports=request.ports)
                step.detail = f"{claimed.task.id}  {claimed.task.title}"
            logfile.assign(log_path(job.home, workspace.task), workspace.slug)
            _prepare(session, job, steps)
            yield Handle(job, claimed.is_new, made=True)
        except BaseException:
            if job is None:
                raise
            with session.reporter.step("undo"):
                teardown.finish(session, job, never_used=True)
            if request.new is not None and not request.scratch:
                again = task_command("workspace up", workspace.task)
                session.reporter.note(f"{workspace.task} stays filed. To try it again: {again}")
            raise


def _prepare(session: Session, job: Job, steps: list[Provider]) -> None:
    task, claim = job.workspace.task, job.workspace.claim

    def keep_claim() -> None:
        if claim and session.tasks.renew_leases({task: claim}):
            raise Refusal(
                Code.SUPERSEDED, f"the claim on {task} ended meanwhile", hint=task_command("show", task)
            )

    job.on_tick = keep_claim
    if job.workspace.warm:
        pool.inherit_log(job)
    if not job.workspace.branch:
        wanted = placeholders.fill(job.config.branch, placeholders.values(job.workspace))
        name = branches.free_name(job.main_git, job.workspace, wanted)
        job.update(branch=name, made_branch=True)
    chain.prepare(job, steps, afresh=job.workspace.warm and not seals.is_unbroken(job))
    keep_claim()
    job.on_tick = None
    ready_ns = job.workspace.ready_ns or unsaved_work.stamp(job.workspace)
    job.update(phase=Phase.READY, since=time.time(), ready_ns=ready_ns)
