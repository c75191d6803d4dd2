"""What the gate judges, and the entries of the merge queue."""

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

from commission.core.model.records import Actor
from commission.refusal import Code, Refusal
from commission.text.wording import storable


@dataclass(frozen=True)
class Shipment:
    """A commit that is to leave as a task's work, and what the store's side of the gate has to know of it."""

    task: str
    commit: str
    # True for a landing, which finishes the task. False for a branch that is published for review.
    finishes: bool
    # The kinds of evidence that shipping it will attach.
    evidence: list[str] = field(default_factory=list)
    # The protected paths that it changes.
    protected: list[str] = field(default_factory=list)
    # All the commits that would leave with it.
    commits: list[str] = field(default_factory=list)
    # The other tasks whose branch is at one of those commits.
    includes: list[str] = field(default_factory=list)
    # The key of its entry in the queue, if it is shipped from there.
    entry: int | None = None


class QueueState(StrEnum):
    WAITING = "waiting"
    VERIFYING = "verifying"
    # It failed on a base that fails by itself, and waits for that base to change.
    BASE_RED = "base_red"
    # It has passed the gate for the last time, and the base is moving.
    MERGING = "merging"
    LANDED = "landed"
    REFUSED = "refused"

    @property
    def ended(self) -> bool:
        return self in (QueueState.LANDED, QueueState.REFUSED)


@dataclass(frozen=True)
class Objection:
    """A refusal as the queue stores it, for whoever waits on the entry."""

    code: str
    message: str
    missing: list[str]
    hint: str

    @staticmethod
    def of(refusal: Refusal) -> "Objection":
        message, hint, *missing = map(storable, (refusal.message, refusal.hint, *refusal.missing))
        return Objection(refusal.code, message, missing, hint)

    def refusal(self) -> Refusal:
        return Refusal(Code(self.code), self.message, missing=self.missing, hint=self.hint)


@dataclass(frozen=True)
class Merge:
    """How a task's work gets into its base."""

    # The task's last commit there, and the verified commit that the base moves to, which contains that one.
    commit: str
    verified: str
    # The `verify` hooks that passed, in words. Empty if there are none.
    checks: str


@dataclass(frozen=True)
class QueueEntry:
    key: int
    task: str
    title: str
    state: QueueState
    queued_at: datetime
    # The full name of the branch to land on, and the commit to land.
    base: str
    tip: str
    # Whether nobody waits to take the task's workspace down.
    unattended: bool
    allow_secrets: bool
    requester: Actor
    # In the state `base_red`: the base's commit that fails.
    red_commit: str | None
    merge: Merge | None
    objection: Objection | None


def evidence(commit: str, checks: str, verified: str | None = None) -> dict[str, str]:
    """The evidence for a shipped commit. It includes a test only if `checks` names hooks that passed."""
    passed = {"test": f"passed at {(verified or commit)[:12]}: {checks}"} if checks else {}
    return {"commit": commit} | passed
