"""The end of a landing, whether its own command reaches it or another finds it cut off."""

from contextlib import closing

from commission.core.model.records import Actor
from commission.orchestrator.context.session import Session, open_session
from commission.workspace.git import bases, lookups, merge_detection
from commission.workspace.job import Job
from commission.workspace.merge import integrate
from commission.workspace.state.records import Landing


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
        with closing(open_session(session.home, actor)) as lander:
            _finish(lander, job, landing)
    else:
        integrate.back_to_branch(job)
    job.update(busy="", landing=None)
    return arrived


def _finish(session: Session, job: Job, landing: Landing) -> None:
    proof = evidence(landing.result, landing.verified)
    base = bases.short(landing.ref)
    if problem := session.tasks.record_landed(job.workspace.task, proof, landing.tip, landing.result, base):
        job.reporter.note(problem)
