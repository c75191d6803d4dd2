"""The last step of a landing, run by `land` itself or by recovery after `land` has died."""

from contextlib import closing

from commission.core.model.records import Actor
from commission.orchestrator.context.session import Session, open_session
from commission.workspace.git import bases, lookups, merge_detection
from commission.workspace.job import Job
from commission.workspace.merge import integrate
from commission.workspace.state.records import Landing


def evidence(commit: str, verified: str) -> dict[str, str]:
    """Return the evidence for a shipped commit. It includes a test only if `verified` names hooks that passed."""
    return {"commit": commit} | ({"test": f"passed at {commit[:12]}: {verified}"} if verified else {})


def conclude(session: Session, job: Job) -> bool:
    """End a landing, and return whether the base has its result. This is safe to repeat.

    If the base has the result, the task is finished. Otherwise the workspace goes back to its branch.
    """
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
