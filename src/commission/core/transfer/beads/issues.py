"""Checking and converting each Beads issue by itself. `graph` works out what its links mean."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from commission.core.model import validation
from commission.core.model.enums import TaskType
from commission.core.transfer.beads import extras
from commission.core.transfer.beads.jsonl import Lines
from commission.core.transfer.beads.problems import Findings

# The key in a task's metadata that keeps the parts of its issue that have no field here.
KEPT = "beads"
NOT_WORK = frozenset({"gate", "molecule", "message", "merge-request", "agent", "role", "rig"})
CLOSED = ("closed", "tombstone")
STATUSES = frozenset({"open", "in_progress", "blocked", "deferred", "pinned", "hooked", *CLOSED})
TEXTS = {
    "description": "description",
    "acceptance_criteria": "acceptance",
    "notes": "notes",
    "design": "design",
}

_TYPES = frozenset(map(str, TaskType))
_STRINGS = frozenset(
    {"id", "title", "status", "issue_type", "assignee", "created_by", "close_reason", *TEXTS}
)
_MAPPED = _STRINGS | {
    *("priority", "estimated_minutes", "created_at", "updated_at", "closed_at", "labels", "dependencies"),
    *("comments", "metadata"),
}
_TOMBSTONE_FIELDS = frozenset({"deleted_at", "deleted_by", "delete_reason"})
_MAPPED_IN_TOMBSTONES = (_MAPPED | _TOMBSTONE_FIELDS) - {"closed_at", "close_reason"}
_MAPPED_IF_UNFINISHED = _MAPPED - {"closed_at", "close_reason"}
# Fields that are kept in metadata without a note: Beads' own bookkeeping, and the causes of holds.
_KEPT_WITHOUT_NOTE = _TOMBSTONE_FIELDS | {
    "content_hash", "dependency_count", "dependent_count", "comment_count", "source_repo",
    "compaction_level", "original_size", "original_type", "closed_at", "close_reason", "defer_until",
    "ephemeral", "wisp", "pinned", "is_template",
}  # fmt: skip
# Fields that Beads documents but a task lacks. They get a note, which `--strict` does not refuse.
_DOCUMENTED = frozenset({"owner", "due_at", "external_ref"})
# Other trackers' names for links, statuses and types. Ignoring one could offer work that is not ready, so an
# issue that has one is refused.
_FOREIGN = frozenset(
    {"deps", "dependson", "blockedby", "blockers", "blocks", "blocking", "parent", "parentid", "children"}
    | {"state", "type", "issuetype", "status", "dependencies", "deferuntil"}
)
_EPOCH, _MICROSECOND = datetime.fromtimestamp(0, UTC), timedelta(microseconds=1)


@dataclass(slots=True, eq=False)
class Issue:
    line: int
    id: str
    raw: dict[str, Any]
    # The issue's status and type in Beads, normalised to lower case.
    status: str
    kind: str
    priority: int
    created_at: int
    updated_at: int
    closed_at: int | None
    kept: dict[str, Any]
    defer_until: int | None = None
    # The author, time and text of each comment.
    comments: tuple[tuple[str, int, str], ...] = ()
    # The extras that commission's own export added. They lack the status and holds if Beads has changed the
    # issue since.
    ours: extras.Extras | None = None
    # `graph.connect` fills in the parent and the holds.
    parent: str | None = None
    # Each hold's reason and end. The key is True for a hold on the task alone, and False for one that covers
    # its descendants too.
    holds: dict[bool, tuple[str, int | None]] = field(default_factory=dict)
    key: int = 0

    @property
    def type(self) -> str:
        return self.kind if self.kind in _TYPES else "task"


def convert(lines: Lines, findings: Findings, now: int) -> dict[str, Issue]:
    """Convert the file's lines to issues, by id. A line that has a problem is reported and left out."""
    given = {entry.get("priority") for _, entry in lines.issues if type(entry.get("priority")) is int}
    # Some versions of Beads omit a priority of 0 as an empty field. So if the file has priorities but never
    # 0, a missing priority means 0.
    reader = _Reader(findings, now, 0 if given and 0 not in given else 2)
    issues: dict[str, Issue] = {}
    for line, entry in lines.issues:
        issue = reader.issue(line, entry, suspect=line in lines.suspect)
        if issue and (other := issues.setdefault(issue.id, issue)) is not issue and other.raw != issue.raw:
            older, newer = sorted((other, issue), key=lambda each: each.updated_at)
            earlier = [*newer.kept.get("earlier_versions", ()), *older.kept.get("earlier_versions", ())]
            newer.kept["earlier_versions"] = [*earlier, older.raw]
            issues[issue.id] = newer
            findings.note("repeat", str(issue.line), other.line, issue.id)
    return issues


def moment(value: Any) -> int | None:
    """Parse a Beads time into microseconds since 1970. A time without a zone is in UTC.

    Returns None for an empty value or Go's zero time. Raises ValueError or TypeError for anything else that
    is not a time.
    """
    if not value:
        return None
    try:
        parsed = datetime.fromisoformat(value)
    except ValueError:
        parsed = datetime.fromisoformat(value.strip().upper())
    if not 1 < parsed.year < 9999:
        return None if parsed.year == 1 else moment("9998-01-01")
    return ((parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)) - _EPOCH) // _MICROSECOND


class _Reader:
    def __init__(self, findings: Findings, now: int, usual_priority: int) -> None:
        self._findings, self._now, self._usual_priority = findings, now, usual_priority
        self._line, self._id, self._valid = 0, "", True

    def issue(self, line: int, raw: dict[str, Any], *, suspect: bool) -> Issue | None:
        task = raw.get("id")
        named = (
            type(task) is str
            and 0 < len(task) <= validation.NAME
            and task.isprintable()
            and task == task.strip()
        )
        self._line, self._id, self._valid = line, task if named and task else "", True
        if not named:
            self._problem(f"it needs an id: a line of up to {validation.NAME} characters")
        kept = self._cleaned(raw) if suspect else {}
        for name in raw.keys() & _STRINGS:
            if type(raw[name]) is not str and raw.pop(name) is not None and name != "id":
                self._problem(f"{name} is not a text")
        status, kind = raw.get("status") or "open", raw.get("issue_type") or "task"
        if status not in STATUSES:
            status = status.strip().lower().replace("-", "_").replace(" ", "_")
        if kind not in _TYPES:
            kind = kind.strip().lower().replace("_", "-")
        if not raw.get("title", "").strip() and status != "tombstone":
            self._problem("it has no title")

        updated_at = self._time(raw, "updated_at")
        created_at = self._time(raw, "created_at") or updated_at or self._now
        issue = Issue(
            line,
            self._id,
            raw,
            status,
            kind,
            self._priority(raw),
            created_at,
            updated_at or created_at,
            None,
            kept,
        )
        mapped = _MAPPED_IF_UNFINISHED
        if status in CLOSED:
            mapped = _MAPPED if status == "closed" else _MAPPED_IN_TOMBSTONES
            issue.closed_at = (
                self._time(raw, "closed_at" if status == "closed" else "deleted_at") or issue.updated_at
            )
        elif status != "open":
            kept["status"] = raw["status"]
            if status not in STATUSES:
                self._note("status", repr(raw["status"]))
        if kind not in _TYPES:
            kept["issue_type"] = raw["issue_type"]
            self._note("type", repr(raw["issue_type"]))
        for name in raw.keys() - mapped:
            self._keep(issue, name)
        if not raw.keys().isdisjoint(
            ("labels", "dependencies", "comments", "metadata", "estimated_minutes", "deleted_by")
        ):
            self._parts(issue)
        return issue if self._valid else None

    def _priority(self, raw: dict[str, Any]) -> int:
        given = raw.get("priority")
        if type(given) is int and 0 <= given <= 4:
            return given
        if given is None:
            assumed = 2 if "priority" in raw else self._usual_priority
            self._note("assumed", f"it has no priority, and gets {assumed}")
            return assumed
        if (text := str(given).strip().upper().removeprefix("P")) in ("0", "1", "2", "3", "4"):
            return int(text)
        self._problem(f"its priority is {given!a:.40}, and not 0 to 4")
        return 0

    def _time(self, raw: dict[str, Any], name: str) -> int | None:
        try:
            return moment(raw.get(name))
        except (ValueError, TypeError):
            self._problem(f"{name} is {raw[name]!a:.60}, and not a time such as 2026-01-31T09:00:00Z")
            return None

    def _keep(self, issue: Issue, name: str) -> None:
        value = issue.kept[name] = issue.raw[name]
        if name == "defer_until":
            issue.defer_until = self._time(issue.raw, name)
        if name in _KEPT_WITHOUT_NOTE or value in (None, "", [], {}):
            return
        if name.lower().replace("_", "").replace("-", "") in _FOREIGN and not _repeats_a_link(
            issue.raw, name
        ):
            self._problem(
                f"it has {name!a}, which Beads does not write, so this is some other tracker's format"
            )
        self._note("kept" if name in _DOCUMENTED else "field", f"{name!a:.100}")

    def _parts(self, issue: Issue) -> None:
        raw = issue.raw
        for name in ("deleted_by", "delete_reason"):
            if type(raw.get(name) or "") is not str:
                self._problem(f"{name} is not a text")
        if not _list_of(raw.get("labels"), str):
            self._problem("labels is not an array of texts")
        minutes = raw.get("estimated_minutes")
        if minutes is not None and (type(minutes) is not int or not 0 <= minutes <= validation.ESTIMATE):
            self._problem(f"estimated_minutes is {minutes!a:.40}, and not a number of minutes")
        links = raw.get("dependencies")
        if not _list_of(links, dict) or not all(_is_link(link, issue.id) for link in links or ()):
            self._problem(
                "each of its dependencies needs a depends_on_id and a type, and its own id as issue_id"
            )
        else:
            for link in links or ():
                self._time(link, "created_at")
        if not _list_of(comments := raw.get("comments"), dict) or not all(map(_is_comment, comments or ())):
            self._problem("each of its comments needs a text, and may have an author and a created_at")
        elif comments:
            issue.comments = tuple(
                (each.get("author") or "", self._time(each, "created_at") or issue.created_at, each["text"])
                for each in comments
            )
        if (metadata := raw.get("metadata")) not in (None, "") and (
            type(metadata) is not dict or KEPT in metadata
        ):
            issue.kept["metadata"] = raw.pop("metadata")
        elif metadata:
            issue.ours = extras.take(metadata, issue.updated_at)

    def _cleaned(self, raw: dict[str, Any]) -> dict[str, Any]:
        """Replace the characters that cannot be stored, and return the original fields to keep in metadata."""
        originals = {name: raw[name] for name in raw.keys() & (_MAPPED | _TOMBSTONE_FIELDS) - {"metadata"}}
        changed = {name: value for name, value in originals.items() if _as_text(value) != value}
        for name, value in changed.items():
            raw[name] = _as_text(value)
            self._note("text", name)
        return {"originals": changed} if changed else {}

    def _problem(self, message: str) -> None:
        self._valid = False
        self._findings.problem(self._line, self._id, message)

    def _note(self, kind: str, subject: str) -> None:
        self._findings.note(kind, subject, self._line, self._id)


def _list_of(value: Any, kind: type) -> bool:
    return value is None or (type(value) is list and all(type(item) is kind for item in value))


def _is_link(link: dict[str, Any], task: str) -> bool:
    texts = (link.get("depends_on_id"), link.get("type"), link.get("created_by") or "")
    return all(type(each) is str for each in texts) and link.get("issue_id", task) in (task, "")


def _is_comment(comment: dict[str, Any]) -> bool:
    return type(comment.get("text")) is str and type(comment.get("author") or "") is str


def _repeats_a_link(raw: dict[str, Any], name: str) -> bool:
    """Whether the field is a `parent` that only repeats a dependency, as it does in Beads' own listings."""
    links = raw.get("dependencies") or ()
    return (
        name == "parent"
        and _list_of(links, dict)
        and any(link.get("depends_on_id") == raw[name] for link in links)
    )


def _as_text(value: Any) -> Any:
    if isinstance(value, str):
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace").replace("\0", "\ufffd")
    if isinstance(value, dict):
        return {name: _as_text(each) for name, each in value.items()}
    return [_as_text(each) for each in value] if isinstance(value, list) else value
