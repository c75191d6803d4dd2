"""What the store knows of fleets: their claims, and their attempts at tasks."""

from dataclasses import dataclass, field
from enum import StrEnum

from commission.core.model.inputs import Where

# After this many failed attempts, a fleet asks a person.
MOST_ATTEMPTS = 3
# A fleet's claims have this prefix, followed by the fleet's id, as their session.
SESSION_PREFIX = "fleet:"


class Outcome(StrEnum):
    STARTED = "started"
    # The agent has committed work, which has yet to be landed or submitted.
    WORKED = "worked"
    # The work waits in the merge queue. The log has that as an event of its own.
    QUEUED = "queued"
    LANDED = "landed"
    SUBMITTED = "submitted"
    REVIEW = "review"
    FAILED = "failed"
    # Cancels the latest failure, which was not the task's fault after all.
    EXCUSED = "excused"
    # The attempt ended with no verdict on the work: the fleet was stopped, or the task has to wait.
    DROPPED = "dropped"
    # A person rewrote or rejected the task while the agent worked. It runs again, and spends no attempt.
    OUTDATED = "outdated"


@dataclass(frozen=True)
class Sweep:
    """What became of the files that were uncommitted when an agent ended."""

    # The paths that were committed for it, and those that were not because they are not its work.
    swept: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Failure:
    """An attempt that failed, or whose work was rejected."""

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
    # The outcome in the task's latest `attempt` event. None if the task has had no attempt.
    outcome: Outcome | None
    # A digest of the workspace at the start of the latest attempt, if that event records one.
    workspace_digest: str | None
    # From the same event: the agent's name, and whether the fleet is to `land`, `submit` or leave it in `review`.
    agent: str | None = None
    ship: str | None = None


@dataclass(frozen=True)
class RedBase:
    """A base that fails its `verify` hooks by itself."""

    # The branch's full name, and its commit that fails.
    base: str
    commit: str
    # What the failing hook said, masked.
    failure: str


@dataclass(frozen=True)
class Bounds:
    """Which tasks a fleet may take: those that have all the `labels` and are descendants of `parent`."""

    labels: list[str]
    parent: str | None

    @property
    def where(self) -> Where:
        where = Where(labels=self.labels, mine=True)
        if self.parent:
            where["under"] = self.parent
        return where
