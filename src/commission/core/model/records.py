"""The records that core hands out, and what it needs from outside."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Protocol

from commission.core.model.enums import LinkType, Order, Resolution, Stage, Status, TaskType
from commission.db import Store

SECOND = 1_000_000
# The scope of a caller whose repository has had no write yet.
NO_PROJECT = -1
_EPOCH = datetime.fromtimestamp(0, UTC)


def moment(microseconds: int) -> datetime:
    return _EPOCH + timedelta(0, 0, microseconds)


def maybe_moment(microseconds: int | None) -> datetime | None:
    return None if microseconds is None else moment(microseconds)


def microseconds(when: datetime) -> int:
    return (when - _EPOCH) // timedelta(microseconds=1)


@dataclass(frozen=True)
class Project:
    key: int
    name: str
    prefix: str
    git_dir: str
    root: str
    order: Order = Order.PRIORITY
    deploys: bool = False


@dataclass(frozen=True)
class Actor:
    name: str
    human: bool = False
    # Tells apart agents that share a name: their runtime's own id, or the claim that they run under.
    session: str | None = None
    claim: str | None = None
    model: str | None = None


@dataclass(frozen=True)
class Claim:
    id: str
    actor: str
    claimed_at: datetime
    expires_at: datetime | None
    # The holder's latest entry in the task's log.
    last_activity: datetime
    model: str | None
    helper: str | None
    work: dict[str, str]


@dataclass(frozen=True)
class Criterion:
    text: str
    checked: bool


@dataclass(frozen=True)
class Link:
    type: LinkType
    task: str


@dataclass(frozen=True)
class Hold:
    reason: str
    until: datetime | None
    only: bool
    actor: str


@dataclass(frozen=True)
class Delivery:
    stage: Stage
    commit: str | None
    pull_request: str | None
    merge_commit: str | None
    built_at: datetime | None
    merged_at: datetime | None
    live_at: datetime | None


@dataclass(frozen=True)
class Task:
    id: str
    title: str
    status: Status
    priority: int
    type: TaskType
    version: int
    ready: bool
    blocked: bool
    # Under its own hold, which `hold` describes, or an ancestor's.
    on_hold: bool
    hold: Hold | None
    claim: Claim | None
    project: str
    parent: str | None
    after: tuple[str, ...]
    # Its links of the other types.
    links: tuple[Link, ...]
    labels: tuple[str, ...]
    description: str
    acceptance: str
    notes: str
    design: str
    estimate_minutes: int | None
    criteria: tuple[Criterion, ...]
    gate: str | None
    touches: tuple[str, ...]
    owner: str | None
    owner_only: bool
    # These two hold by the task's own setting or by the project's policy.
    human_only: bool
    needs_approval: bool
    fields: dict[str, Any]
    metadata: dict[str, Any]
    scratch: bool
    filed_by: str | None
    filed_model: str | None
    created_at: datetime
    updated_at: datetime
    closed_at: datetime | None
    closed_by: str | None
    closed_model: str | None
    resolution: Resolution | None
    close_reason: str | None
    close_link: str | None
    replaced_by: str | None
    delivery: Delivery | None

    @property
    def column(self) -> str:
        """Ready, blocked or waiting, if nobody is at work on it; else its status."""
        if self.ready:
            return "ready"
        if self.claim or self.status not in (Status.OPEN, Status.IN_PROGRESS):
            return self.status
        return "blocked" if self.blocked else "waiting"

    @property
    def merged(self) -> bool:
        return self.delivery is not None and self.delivery.stage is not Stage.BUILT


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

    @property
    def reach(self) -> Collection[int] | None:
        """The keys of the only projects whose tasks exist for the caller. None: all of them."""

    def project(self) -> Project:
        """The caller's project, registered if this is its first write."""

    def now(self) -> int:
        """Microseconds since 1970."""

    def fingerprint(self, project: Project) -> dict[str, str] | None:
        """A digest of each of the project's guidance files. None if its repository is not here."""

    def patch(self, task: Task) -> str | None:
        """Names the changes on the task's branch. None if it has none."""

    def has_patch(self, task: Task, patch: str | None) -> bool:
        """Whether the branch still makes exactly those changes, even if it has been rebased."""
