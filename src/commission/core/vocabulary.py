"""The words that the graph is described in. The schema's CHECK lists hold the same ones."""

from enum import StrEnum


class Status(StrEnum):
    OPEN = "open"
    IN_PROGRESS = "in_progress"
    REVIEW = "review"
    DONE = "done"
    CANCELLED = "cancelled"

    @property
    def finished(self) -> bool:
        return self in ("done", "cancelled")


class TaskType(StrEnum):
    TASK = "task"
    BUG = "bug"
    FEATURE = "feature"
    CHORE = "chore"
    EPIC = "epic"
    DECISION = "decision"


class LinkType(StrEnum):
    """Read from the task to its target. Only `blocks` holds a task back: it waits on the target."""

    BLOCKS = "blocks"
    RELATED = "related"
    DISCOVERED_FROM = "discovered-from"
    DUPLICATES = "duplicates"
    SUPERSEDES = "supersedes"


class Resolution(StrEnum):
    """How a task was closed. The first two go with `done`, the others with `cancelled`."""

    COMPLETED = "completed"
    FORCED = "forced"
    DROPPED = "dropped"
    REPLACED = "replaced"
    DUPLICATE = "duplicate"


class Stage(StrEnum):
    BUILT = "built"
    MERGED = "merged"
    LIVE = "live"


class UrlKind(StrEnum):
    PULL_REQUEST = "pull-request"
    DOCUMENT = "document"
    OTHER = "other"


class FieldType(StrEnum):
    TEXT = "text"
    NUMBER = "number"
    BOOLEAN = "boolean"
    CHOICE = "choice"
    CHOICES = "choices"


class Order(StrEnum):
    """Which ready task comes first. `unblocks` is `priority`, with the most waited-on first within each."""

    PRIORITY = "priority"
    AGE = "age"
    UNBLOCKS = "unblocks"


class EventType(StrEnum):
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
