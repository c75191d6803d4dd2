"""The end of a landing, whether its own command reaches it or another finds it cut off."""

from contextlib import closing

from commission import core
from commission.core.editing import edits
from commission.core.model.enums import Status
from commission.core.model.records import Actor
from commission.core.orchestration import merges
from commission.core.workflow import transitions
from commission.orchestrator.context.session import Session
from commission.refusal import Refusal
from commission.workspace.git import bases, lookups, merge_detection
from commission.workspace.job import Job
from commission.workspace.merge import integrate


def evidence(commit: str, verified: str) -> dict[str, str]:
    """With no `verify` hook nothing was tested, so there is no evidence of a test."""
    return {"commit": commit} | ({"test": f"passed at {commit[:12]}: {verified}"} if verified else {})


def conclude(session: Session, job: Job) -> bool:
    """If the base has moved to the result, finish the task. Either way the landing is over. It can be repeated."""
    workspace, landing = job.workspace, job.workspace.landing
    assert landing
    git_dir = workspace.repository.git_dir
    base = lookups.resolve(git_dir, landing.ref) if landing.result else None
    arrived = bool(base and merge_detection.contains(git_dir, base, landing.result))
    if arrived:
        actor = Actor(landing.actor, model=landing.model or None)
        with closing(_Vouching(session.home, actor)) as lander:
            _finish(lander, job)
    else:
        integrate.back_to_branch(job)
    job.update(busy="", landing=None)
    return arrived


class _Vouching(Session):
    """An approval was held against the branch just before the base moved, and that cannot be done again."""

    def has_patch(self, task: core.Task, patch: str | None) -> bool:
        return True


def _finish(session: Session, job: Job) -> None:
    task, landing = job.workspace.task, job.workspace.landing
    assert landing
    try:
        merges.record_merged(
            session, task, evidence(landing.result, landing.verified), landing.tip, landing.result
        )
    except Refusal as refusal:
        # The task changed in the instant between the last check and the move. A person has to look at it.
        told = f"Landed on {bases.short(landing.ref)} as {landing.result[:10]}, but {refusal.message}"
        job.reporter.note(told)
        with session.store.write():
            found = edits.note(session, task, told).task
            if found.status in (Status.OPEN, Status.IN_PROGRESS):
                transitions.move(session, found, Status.REVIEW)
