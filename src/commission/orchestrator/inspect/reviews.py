"""What a person looks at before approving or rejecting a task."""

from dataclasses import dataclass, replace

from commission.core.interface import Detail, Why
from commission.orchestrator.context import lookup
from commission.orchestrator.context.session import Session
from commission.orchestrator.inspect import task_diff
from commission.orchestrator.inspect.task_diff import Diff
from commission.refusal import Refusal


@dataclass(frozen=True)
class Review:
    task: Detail
    why: Why
    # The id of the committed changes in `diff`, or empty if there are none. An approval takes it as
    # `if_patch`.
    patch: str
    # Exactly the commits that an approval signs: their changes, and each one's short id and subject.
    diff: Diff | None
    commits: list[str]
    # What the workspace holds besides. No approval covers it, and it does not land.
    uncommitted: Diff | None
    # Why there is no diff, although the task has a branch.
    problem: str | None


def review(session: Session, task: str) -> Review:
    """A task with its evidence and its diff."""
    # The version is read before the branch, so that a change in between makes an approval fail.
    found = session.tasks.detail(task)
    branch = lookup.branch(session, found)
    shown = Review(found, session.tasks.why(task), (branch and branch.patch()) or "", None, [], None, None)
    if branch is None:
        return shown
    try:
        parts = task_diff.parts(session, found, branch)
    except Refusal as refusal:
        return replace(shown, problem=refusal.message)
    return replace(shown, diff=parts.committed, commits=parts.commits, uncommitted=parts.uncommitted)
