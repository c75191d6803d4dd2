"""The enums of the task graph. The schema's CHECK constraints list the same values."""

from enum import StrEnum
from typing import Self


class _Word(StrEnum):
    """A string enum whose lookup ignores case and surrounding white space."""

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        return next((word for word in cls if word == str(value).strip().lower()), None)


class Status(_Word):
    OPEN = "open"
    IN_PROGRESS = "in_progress"
    REVIEW = "review"
    DONE = "done"
    CANCELLED = "cancelled"

    @property
    def finished(self) -> bool:
        return self in ("done", "cancelled")


class TaskType(_Word):
    TASK = "task"
    BUG = "bug"
    FEATURE = "feature"
    CHORE = "chore"
    EPIC = "epic"
    DECISION = "decision"


class LinkType(_Word):
    """Read from the task to its target. Only `blocks` holds a task back: it waits on the target."""

    BLOCKS = "blocks"
    RELATED = "related"
    DISCOVERED_FROM = "discovered-from"
    DUPLICATES = "duplicates"
    SUPERSEDES = "supersedes"


class Resolution(_Word):
    """How a task was closed. The first two go with `done`, the others with `cancelled`."""

    COMPLETED = "completed"
    FORCED = "forced"
    DROPPED = "dropped"
    REPLACED = "replaced"
    DUPLICATE = "duplicate"


class Stage(_Word):
    BUILT = "built"
    MERGED = "merged"
    LIVE = "live"


class UrlKind(_Word):
    PULL_REQUEST = "pull-request"
    DOCUMENT = "document"
    OTHER = "other"


class FieldType(_Word):
    TEXT = "text"
    NUMBER = "number"
    BOOLEAN = "boolean"
    CHOICE = "choice"
    CHOICES = "choices"


class Order(_Word):
    """Which ready task comes first. `unblocks` is `priority`, with the most waited-on first within each."""

    PRIORITY = "priority"
    AGE = "age"
    UNBLOCKS = "unblocks"


class EventType(_Word):
    CREATED = "created"
    EDITED = "edited"
    CLAIMED = "claimed"
    RELEASED = "released"
    TRANSITION = "transition"
    COMMENTED = "commented"
    EVIDENCE = "evidence"
    HELD = "held"
    RESUMED = "resumed"
    ASKED = "asked"
    ANSWERED = "answered"
    APPROVED = "approved"
    REJECTED = "rejected"
    DELIVERY = "delivery"
    ATTEMPT = "attempt"
    CONFIGURED = "configured"
    QUEUED = "queued"
    DEQUEUED = "dequeued"
    OVERRIDDEN = "overridden"
    PURGED = "purged"
