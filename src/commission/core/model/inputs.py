"""The arguments of writes and lists. Every surface uses these types, and `validation` checks their values."""

from datetime import datetime
from typing import Any, NotRequired, Required

# pydantic reads these at the boundaries that take untyped input, and before 3.12 it needs this TypedDict.
from typing_extensions import TypedDict

from commission.core.model.enums import LinkType, Stage, Status, TaskType, UrlKind

# A datetime, or a text that is an ISO 8601 date or time, or a duration from now.
When = datetime | str


class Shape(TypedDict):
    pass


Shape.__pydantic_config__ = {"extra": "forbid"}  # type: ignore[attr-defined]


class NewLink(Shape):
    type: LinkType
    task: str


class NewUrl(Shape):
    url: str
    title: NotRequired[str]
    kind: NotRequired[UrlKind | None]


class NewEvidence(Shape):
    kind: str
    ref: str


class Fields(Shape, total=False):
    """A list adds to what the task has. A dict is merged, and a None in it removes that key."""

    description: str
    acceptance: str
    notes: str
    design: str
    type: TaskType
    priority: int
    estimate_minutes: int | None
    parent: str | None
    after: list[str]
    links: list[NewLink]
    labels: list[str]
    urls: list[NewUrl]
    criteria: list[str]
    gate: str | None
    touches: list[str]
    owner: str | None
    owner_only: bool
    human_only: bool
    needs_approval: bool
    fields: dict[str, Any]
    metadata: dict[str, Any]


class NewTask(Fields):
    title: str


class Work(Shape, total=False):
    """The details that a claim's holder records of its work, such as its branch and its next step."""

    session: str | None
    worktree: str | None
    branch: str | None
    pr: str | None
    commit: str | None
    next: str | None


class Closing(Shape, total=False):
    """What may go with a change of status."""

    reason: str | None
    # These four go only with a move to `done`.
    force: bool
    commit: str | None
    pull_request: str | None
    link: str | None
    # These two go only with a move to `cancelled`.
    replaced_by: str | None
    duplicate_of: str | None


class Move(Closing):
    to: Status


class Edit(Fields, total=False):
    """All that one write can do to a task. `move` comes last, so it sees the rest."""

    if_version: int | None
    title: str
    unlink: list[str]
    remove_labels: list[str]
    remove_urls: list[str]
    remove_touches: list[str]
    # Criteria, by their numbers before this write.
    check: list[int]
    uncheck: list[int]
    remove_criteria: list[int]
    evidence: list[NewEvidence]
    helper: str | None
    work: Work
    comment: str
    move: Move


class OtherEdit(Edit, total=False):
    id: Required[str]


class Where(Shape, total=False):
    """Which tasks a list holds. Every condition has to be met."""

    # Include finished tasks. A finished `status`, a `stage` or `closed_since` implies this.
    finished: bool
    status: list[Status]
    type: list[TaskType]
    priority: list[int]
    labels: list[str]
    parent: str
    # Only descendants of this task, at any depth.
    under: str
    after: str
    owner: str
    holder: str
    fields: dict[str, Any]
    url: str
    ready: bool
    blocked: bool
    human_only: bool
    # Only what the caller may take.
    mine: bool
    stage: list[Stage]
    closed_since: When
