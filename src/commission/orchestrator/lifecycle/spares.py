"""Finding spares, and taking one out of its pool for a while or for good."""

import os
from collections.abc import Collection, Iterable
from contextlib import ExitStack
from dataclasses import replace

from commission.orchestrator.context.session import Session
from commission.orchestrator.supervision import teardown
from commission.workspace.job import Job
from commission.workspace.state.records import Phase, Workspace


def at_rest(session: Session) -> list[Workspace]:
    return [each for each in session.state.all().values() if each.phase in (Phase.USED, Phase.SPARE)]


def fits(workspace: Workspace, draft: Workspace) -> bool:
    """Whether a worktree is of the draft's repository, and in the folder where the draft's would be."""
    return workspace.repository == draft.repository and os.path.dirname(workspace.path) == os.path.dirname(
        draft.path
    )


def fitting(records: Iterable[Workspace], draft: Workspace) -> list[Workspace]:
    """The spares of the draft's pool, including those that are being recycled or refreshed."""
    phases = (Phase.USED, Phase.REFRESHING, Phase.SPARE)
    return [each for each in records if each.phase in phases and not each.verifier and fits(each, draft)]


def of_pool(session: Session, draft: Workspace) -> list[Workspace]:
    return fitting(session.state.all().values(), draft)


def drop(session: Session, spare_id: str) -> None:
    with ExitStack() as stack:
        if job := borrow(session, spare_id, Phase.REMOVING, stack, only=[Phase.USED, Phase.SPARE]):
            teardown.finish(session, job)


def borrow(
    session: Session, spare_id: str, phase: Phase, stack: ExitStack, only: Collection[Phase] = (Phase.SPARE,)
) -> Job | None:
    """Take a spare out of the pool, unless an `up` was quicker."""
    with session.state.edit() as records:
        spare, held = records.get(spare_id), session.state.lock(spare_id)
        if spare is None or spare.phase not in only or not held.acquire(wait=False):
            return None
        stack.enter_context(held)
        records[spare_id] = replace(spare, phase=phase)
        return session.job(records[spare_id])


def give_back(job: Job, stack: ExitStack) -> None:
    # Unlock before the record is saved, or an `up` that sees the spare could find it locked and skip it.
    with job.state.edit() as records:
        records[job.workspace.id] = replace(records[job.workspace.id], phase=Phase.SPARE)
        stack.close()
