"""`workspace queue`."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from commission.core.model.shipping import QueueState
from commission.orchestrator.context.session import Session
from commission.workspace.git import bases


@dataclass(frozen=True)
class Queued:
    task: str
    title: str
    # Its place among those that wait for the same base, counted from 1.
    position: int
    state: QueueState
    base: str
    commit: str
    since: datetime
    requested_by: str


def listing(session: Session) -> list[Queued]:
    """The tasks in the merge queue, oldest first."""
    lengths, found = Counter[tuple[int, str]](), []
    for entry in session.tasks.queued():
        queue = session.tasks.project_of(entry.task).key, entry.base
        lengths[queue] += 1
        found.append(
            Queued(
                task=entry.task,
                title=entry.title,
                position=lengths[queue],
                state=entry.state,
                base=bases.short(entry.base),
                commit=entry.tip,
                since=entry.queued_at,
                requested_by=entry.requester.name,
            )
        )
    return found
