"""The first step of `up`: claiming the task, and recording which worktree is to be its workspace.

The store and the state file cannot be written in one transaction, and a crash must not leave a claim that no
record knows. So a record of the intent comes first. It holds the nonce that the claim's id will end in, by which
recovery finds the claim. Once the claim is taken, the workspace's real record replaces it.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace

from commission.core.interface import Claimed, ClaimTerms
from commission.core.model.records import Task
from commission.orchestrator.context import slugs
from commission.orchestrator.context.session import Session
from commission.orchestrator.lifecycle import pool
from commission.orchestrator.lifecycle.request import Overtaken, Request
from commission.orchestrator.supervision import teardown
from commission.refusal import Code, Refusal, command
from commission.workspace.state.records import Agent, Phase, Process, Workspace


def reserve(
    session: Session, request: Request, task: Task | None, draft: Workspace, stack: ExitStack
) -> tuple[Claimed, Workspace]:
    """Claim the task and record its workspace, which is a spare or the draft. If `task` is None, file one.

    The workspace stays locked until `stack` is closed.
    """
    terms = request.terms()
    with _one_at_a_time(session, task) if task else nullcontext():
        lock = session.state.lock(draft.id)
        if (task and session.state.for_task(task.id)) or not lock.acquire(wait=False):
            raise Overtaken
        stack.enter_context(lock)
        intent = replace(draft, phase=Phase.PREPARING, claim=terms.nonce, ends_claim=True)
        try:
            with session.state.edit() as records:
                records[intent.id] = intent
            claimed = _claim(session, request, task, draft, terms)
            return claimed, _record(session, request, claimed, draft, stack)
        except (Refusal, Overtaken):
            # No claim was taken, or another workspace has it.
            session.state.remove(intent.id)
            raise
        except BaseException:
            # After an interrupt or a fault, the claim may have been taken.
            if intent.id in session.state.all():
                teardown.finish(session, session.job(intent), never_used=True)
            raise


@contextmanager
def _one_at_a_time(session: Session, task: Task) -> Iterator[None]:
    """Without this, two calls by the same holder could each give the task a workspace."""
    name = f"reserving-{slugs.of(task.id, task.created_at)}"
    with session.state.lock(name):
        try:
            yield
        finally:
            if session.state.for_task(task.id):
                session.state.remove_lock(name)


def _claim(
    session: Session, request: Request, task: Task | None, draft: Workspace, terms: ClaimTerms
) -> Claimed:
    if task is None:
        title = f"Work on {draft.branch}" if request.new is None else request.new
        return session.tasks.file_for_workspace(title, terms, scratch=request.new is None or request.scratch)
    claimed = session.tasks.claim_for_workspace(task.id, terms)
    if claimed is None:
        raise Overtaken
    return claimed


def _record(
    session: Session, request: Request, claimed: Claimed, draft: Workspace, stack: ExitStack
) -> Workspace:
    task, stand_in = claimed.task, None
    if request.tied_to_process:
        # Until the real agent has started, this command's process is recorded in its place.
        run, lease = os.urandom(4).hex(), request.lease or 0.0
        stand_in = Agent(run, claimed.claim, lease, claimed.is_new, True, Process.of(os.getpid()))
    with pool.records_at_rest(session, draft) as records:
        if any(each.task == task.id for each in records.values()):
            # The same holder brought up the task that this call has only just filed.
            raise Refusal(
                Code.WORKSPACE_EXISTS, f"{task.id} has a workspace already", hint=command("workspace list")
            )
        del records[draft.id]
        spare = None if request.restore else pool.adopt(session, records, draft, stack)
        workspace = replace(
            spare or draft,
            phase=Phase.PREPARING,
            task=task.id,
            slug=slugs.of(task.id, task.created_at),
            claim=claimed.claim,
            actor=claimed.actor,
            ends_claim=claimed.is_new,
            agent=stand_in,
        )
        records[workspace.id] = workspace
    if spare:
        session.state.remove_lock(draft.id)
    return workspace
