"""The records that core hands out."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from commission.core.model.enums import LinkType, Order, Resolution, Stage, Status, TaskType

SECOND = 1_000_000
# The scope of a caller whose repository has had no write yet, and so is not a registered project.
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
    # Tells apart agents that share a name. It is their runtime's own id, or the claim that they run under.
    session: str | None = None
    claim: str | None = None
    model: str | None = None
    # Whether commission started it for one task, as an agent, a hook or under `exec`. `claim` is that task's.
    confined: bool = False


@dataclass(frozen=True)
class Claim:
    id: str
    actor: str
    claimed_at: datetime
    expires_at: datetime | None
    # The time of the holder's latest entry in the task's log.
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


# The one definition of the board's columns. An unfinished task is in the column of the first fact here that is
# true of it, and otherwise in `LAST_COLUMN`. `Task.column` reads the facts from a task, and the board from SQL.
COLUMN_BY_FACT = {"in_review": "review", "claimed": "in_progress", "blocked": "blocked", "ready": "ready"}
LAST_COLUMN = "waiting"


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
    # Whether a hold covers the task: its own, which `hold` describes, or an ancestor's.
    on_hold: bool
    hold: Hold | None
    claim: Claim | None
    project: str
    parent: str | None
    # The ids of the tasks that it waits on through `blocks` links.
    after: tuple[str, ...]
    # Its links of every type but `blocks`.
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
    # Each of these two is true if the task's own setting or the project's policy says so.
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
        """The task's column on the board. For a finished task, its status."""
        if self.status.finished:
            return self.status
        facts = {
            "in_review": self.status is Status.REVIEW,
            "claimed": self.claim is not None,
            "blocked": self.blocked,
            "ready": self.ready,
        }
        return next((column for fact, column in COLUMN_BY_FACT.items() if facts[fact]), LAST_COLUMN)

    @property
    def merged(self) -> bool:
        return self.delivery is not None and self.delivery.stage is not Stage.BUILT


@dataclass(frozen=True)
class Change:
    """A task after a write, and whether the write found anything to change."""

    task: Task
    changed: bool = True


@dataclass(frozen=True)
class LeaseState:
    """The state of a task's latest claim, live or not, for code that renews leases."""

    claim: str
    status: Status
    ended: bool
    # Whether the lease has expired although the claim has not been ended.
    lapsed: bool
    # Whether it is time to renew the lease.
    due: bool
