"""The records that core hands out, and what it needs from outside."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Protocol

from commission.db import Store

SECOND = 1_000_000
_EPOCH = datetime.fromtimestamp(0, UTC)


def moment(microseconds: int) -> datetime:
    return _EPOCH + timedelta(0, 0, microseconds)


class Status(StrEnum):
    OPEN = "open"
    IN_PROGRESS = "in_progress"
    REVIEW = "review"
    DONE = "done"
    CANCELLED = "cancelled"

    @property
    def finished(self) -> bool:
        return self in (Status.DONE, Status.CANCELLED)


class TaskType(StrEnum):
    TASK = "task"
    BUG = "bug"
    FEATURE = "feature"
    CHORE = "chore"
    EPIC = "epic"
    DECISION = "decision"


@dataclass(frozen=True)
class Project:
    key: int
    name: str
    prefix: str
    git_dir: str
    root: str


@dataclass(frozen=True)
class Actor:
    name: str
    human: bool = False
    # Tells apart agents that share a name: their runtime's own id, or the claim that they run under.
    session: str | None = None
    claim: str | None = None


@dataclass(frozen=True)
class Claim:
    id: str
    actor: str
    claimed_at: datetime
    expires_at: datetime | None


@dataclass(frozen=True)
class Task:
    id: str
    title: str
    status: Status
    priority: int
    type: str
    version: int
    ready: bool
    blocked: bool
    claim: Claim | None
    project: str
    parent: str | None
    after: tuple[str, ...]
    description: str
    scratch: bool
    created_at: datetime
    updated_at: datetime
    closed_at: datetime | None
    closed_by: str | None
    close_reason: str | None
    replaced_by: str | None


@dataclass(frozen=True)
class Change:
    """A task after a write, and whether the write found anything to change."""

    task: Task
    changed: bool = True


@dataclass(frozen=True)
class Standing:
    """A task's latest claim, live or not, for those who renew leases."""

    claim: str
    status: Status
    ended: bool
    lapsed: bool
    due: bool


class Context(Protocol):
    """Who is calling, from where and when. Each part is asked for only when it is needed."""

    @property
    def store(self) -> Store: ...

    @property
    def actor(self) -> Actor: ...

    @property
    def inside(self) -> str | None:
        """The task in whose workspace the caller stands."""

    @property
    def scope(self) -> int | None:
        """The key of the project that lists are limited to. None outside a repository: all of them."""

    def project(self) -> Project:
        """The caller's project, registered if this is its first write."""

    def now(self) -> int:
        """Microseconds since 1970."""
