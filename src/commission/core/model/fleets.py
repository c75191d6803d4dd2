"""What the store knows of fleets: their claims, and their attempts at tasks."""

from dataclasses import dataclass
from enum import StrEnum

from commission.core.model.inputs import Where

# After this many failed attempts, a fleet asks a person.
MOST_ATTEMPTS = 3
# The session of a fleet's claims is this, followed by the fleet's id.
SESSION_PREFIX = "fleet:"


class Outcome(StrEnum):
    STARTED = "started"
    # The agent has committed work, which has yet to be landed or submitted.
    WORKED = "worked"
    LANDED = "landed"
    SUBMITTED = "submitted"
    REVIEW = "review"
    FAILED = "failed"
    # Takes back the latest failure, which was not the task's fault after all.
    EXCUSED = "excused"
    # It ended with no verdict on the work: the fleet was stopped, or the task has to wait for something.
    DROPPED = "dropped"


@dataclass(frozen=True)
class Failure:
    """A spent attempt."""

    reason: str
    # The person who rejected the work. None if the attempt failed by itself.
    rejected_by: str | None = None

    def __str__(self) -> str:
        return self.reason if self.rejected_by is None else f"Rejected by {self.rejected_by}: {self.reason}"


@dataclass(frozen=True)
class FleetClaim:
    """A task's latest claim, live or not, if a fleet took it."""

    task: str
    claim: str
    session: str
    ended: bool
    # Of the task's latest entry for an attempt. None if it has had none.
    outcome: Outcome | None
    # A digest of the workspace when the latest attempt started, if that is what the entry records.
    workspace_digest: str | None


@dataclass(frozen=True)
class Bounds:
    """Which tasks a fleet may take: those with all these labels, and below this task."""

    labels: list[str]
    parent: str | None

    @property
    def where(self) -> Where:
        where = Where(labels=self.labels, mine=True)
        if self.parent:
            where["under"] = self.parent
        return where
