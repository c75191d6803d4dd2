"""What a person looks at before approving or rejecting a task."""

from dataclasses import dataclass

from commission.core.interface import Detail, Why
from commission.orchestrator.context import lookup
from commission.orchestrator.context.session import Session
from commission.orchestrator.inspect import task_diff
from commission.orchestrator.inspect.task_diff import Diff
from commission.refusal import Code, Refusal


@dataclass(frozen=True)
class Review:
    task: Detail
    why: Why
    # The id of the committed changes in `diff`, or empty if there are none. An approval takes it as
    # `if_patch`.
    patch: str
    diff: Diff | None
    # Why there is no diff, although the task has a branch.
    problem: str | None


def review(session: Session, task: str) -> Review:
    """A task with its evidence and its diff."""
    # Version and patch are read before the diff, so that a change in between makes an approval fail.
    found = session.tasks.detail(task)
    branch = lookup.branch(session, found)
    patch = branch.patch() if branch else None
    diff, problem = None, None
    try:
        diff = task_diff.diff(session, task)
    except Refusal as refusal:
        problem = None if refusal.code is Code.NO_WORKSPACE else refusal.message
    return Review(found, session.tasks.why(task), patch or "", diff, problem)
