"""Writing issues into the store. A second import adds what is new, and leaves alone what was done here."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from commission.core.graph import search_index
from commission.core.history import events
from commission.core.model import validation
from commission.core.model.context import Context
from commission.core.model.enums import EventType
from commission.core.model.records import Project
from commission.core.transfer.beads import issues as reading
from commission.core.transfer.beads.graph import Edge, Present
from commission.core.transfer.beads.issues import KEPT, Issue
from commission.core.transfer.beads.problems import Findings
from commission.db import Value
from commission.refusal import Refusal

SOURCE = "beads"

_COLUMNS = (
    "parent", "status", "priority", "type", "owner", "estimate_minutes", "updated_at", "closed_at",
    "resolution", "closed_by", "close_reason", "title", "description", "acceptance", "notes", "design",
    "metadata",
)  # fmt: skip
_EXTRAS_COLUMNS = ("criteria", "touches", "gate", "owner_only", "human_only", "needs_approval")
_FROM_AN_IMPORT = f"payload ->> 'source' IS '{SOURCE}'"
_EVENT = "INSERT INTO events (ts, occurred_at, project, task, actor, type, payload)"


@dataclass
class Loaded:
    new: list[Issue] = field(default_factory=list)
    # Issues whose task already exists, and that have changed in the file but not in the store.
    refreshed: list[Issue] = field(default_factory=list)
    # The keys of existing tasks that gained a label, comment or link.
    grown: set[int] = field(default_factory=set)


def survey(
    ctx: Context, project: Project, issues: Mapping[str, Issue], findings: Findings
) -> tuple[Present, Loaded]:
    """Read what the store has already, work out which issues are new or changed, and give each issue its key."""
    present, loaded = Present(), Loaded()
    known = {}
    for key, task, owner, created, updated, finished, parent in ctx.store.each(
        """SELECT key, id, project, created_at, updated_at, closed_at IS NOT NULL,
            (SELECT id FROM tasks WHERE key = t.parent) FROM tasks t"""
    ):
        known[task] = key, owner, created, updated
        if owner == project.key:
            present.finished[task] = finished
            present.parents |= {task: parent} if parent else {}
    links = (
        "SELECT a.id, b.id, links.type FROM links JOIN tasks a ON a.key = task JOIN tasks b ON b.key = target"
    )
    present.links = {(task, target): kind for task, target, kind in ctx.store.each(links)}
    present.unlinked = _removed(ctx, "unlink")
    (last,) = ctx.store.row("SELECT coalesce(max(key), 0) FROM tasks")
    for issue in issues.values():
        if issue.id not in known:
            issue.key = last = last + 1
            loaded.new.append(issue)
            continue
        issue.key, owner, created, updated = known[issue.id]
        if owner != project.key:
            findings.problem(issue.line, issue.id, "a task of another project in this store has that id")
        elif created != issue.created_at and not _was_imported(ctx, issue.key):
            findings.problem(issue.line, issue.id, "another task, which was filed here, has that id")
        elif updated == issue.updated_at or not issue.raw.get("updated_at") or not _is_newer(ctx, issue):
            present.settled.add(issue.id)
        elif _changed_here(ctx, issue.key):
            present.settled.add(issue.id)
            findings.note("changed_here", "status and fields", issue.line, issue.id)
        else:
            loaded.refreshed.append(issue)
    return present, loaded


def write(
    ctx: Context,
    project: Project,
    issues: Mapping[str, Issue],
    edges: list[Edge],
    loaded: Loaded,
    tick: Callable[[], object],
) -> None:
    store = ctx.store
    # A parent may come after its child.
    store.change("PRAGMA defer_foreign_keys = ON")
    (now,) = store.row(
        "SELECT max(:now, coalesce(max(ts), 0)) FROM (SELECT ts FROM events ORDER BY cursor DESC LIMIT 1)",
        now=ctx.now(),
    )
    keys = _Keys(ctx, issues)
    columns = ("key", "id", "project", "created_at", "filed_by", *_COLUMNS)
    plain = (issue for issue in loaded.new if not issue.ours)
    store.change_many(_insert(columns), (_identity(issue, project) + _row(issue, keys) for issue in plain))
    exported = (issue for issue in loaded.new if issue.ours)
    store.change_many(
        _insert(columns + _EXTRAS_COLUMNS),
        [_identity(i, project) + _row(i, keys) + _extras_row(ctx, i, project) for i in exported],
    )
    tick()
    first = loaded.new[0].key if loaded.new else None
    _log_new(ctx, now, first)
    for issue in loaded.refreshed:
        _refresh(ctx, now, issue, keys)
    _write_holds(ctx, [*loaded.new, *loaded.refreshed])
    _write_parts(ctx, now, project, issues, loaded, first)
    _write_links(ctx, now, project, edges, keys)
    tick()
    loaded.grown |= {edge.issue.key for edge in edges if first is None or edge.issue.key < first}
    changed = {issue.key for issue in loaded.refreshed}
    search_index.update(ctx, [*(issue.key for issue in loaded.new), *changed, *(loaded.grown - changed)])
    # Labels and links raise a task's version, as in any other write. `updated_at` keeps the time from the
    # file.
    store.change_many(
        "UPDATE tasks SET version = version + 1 WHERE key = ?", [(key,) for key in loaded.grown - changed]
    )


def remember(ctx: Context, project: Project, memories: Iterable[dict[str, Any]]) -> None:
    """Record new Beads memories in the project's log, since a memory belongs to no task."""
    known = memories_of(ctx, project.key)
    for memory in memories:
        if memory not in known:
            events.record(ctx, project, EventType.CONFIGURED, source=SOURCE, memory=memory)
            known.append(memory)


def memories_of(ctx: Context, project: int | None) -> list[dict[str, Any]]:
    sql = f"""SELECT payload FROM events
        WHERE task IS NULL AND project = coalesce(:project, project) AND {_FROM_AN_IMPORT}"""
    return [json.loads(payload)["memory"] for (payload,) in ctx.store.rows(sql, project=project)]


class _Keys(dict[str | None, int | None]):
    """Maps a task's id to its key, from the imported issues or else from the store. None maps to None."""

    def __init__(self, ctx: Context, issues: Mapping[str, Issue]) -> None:
        super().__init__({task: issue.key for task, issue in issues.items()})
        self[None], self._store = None, ctx.store

    def __missing__(self, task: str) -> int:
        return int(self._store.row("SELECT key FROM tasks WHERE id = :id", id=task)[0])


def _insert(columns: tuple[str, ...]) -> str:
    return f"INSERT INTO tasks ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"


def _identity(issue: Issue, project: Project) -> tuple[Value, ...]:
    return issue.key, issue.id, project.key, issue.created_at, issue.raw.get("created_by") or None


def _row(issue: Issue, keys: _Keys) -> tuple[Value, ...]:
    """The values of `_COLUMNS`."""
    get, ours = issue.raw.get, issue.ours
    status, resolution, closer, reason = "open", None, None, None
    if issue.status == "closed":
        status, resolution, reason = "done", "completed", get("close_reason")
    elif issue.status == "tombstone":
        status, resolution, closer, reason = "cancelled", "dropped", get("deleted_by"), get("delete_reason")
    if ours and issue.closed_at is None:
        status = ours["status"] if ours.get("status") in ("in_progress", "review") else status
    elif ours:
        resolution, closer = ours.get("resolution", resolution), ours.get("closed_by", closer)
        status = "done" if resolution in ("completed", "forced") else "cancelled"
    metadata = get("metadata") or None
    if issue.kept:
        metadata = {**metadata, KEPT: issue.kept} if metadata else {KEPT: issue.kept}
    return (
        keys[issue.parent],
        status,
        issue.priority,
        issue.type,
        get("assignee") or None,
        get("estimated_minutes"),
        issue.updated_at,
        issue.closed_at,
        resolution,
        closer or None,
        reason or None,
        get("title") or "(deleted)",
        get("description", ""),
        get("acceptance_criteria", ""),
        get("notes", ""),
        get("design", ""),
        _encode(metadata) if metadata else "{}",
    )


_encode = json.JSONEncoder(check_circular=False).encode


def _extras_row(ctx: Context, issue: Issue, project: Project) -> tuple[Value, ...]:
    """The values of `_EXTRAS_COLUMNS`."""
    ours = issue.ours
    assert ours
    gate = ours.get("gate")
    if gate and gate["kinds"]:
        sql = "INSERT OR IGNORE INTO gates VALUES (:project, :name, :kinds)"
        ctx.store.change(sql, project=project.key, name=gate["name"], kinds=json.dumps(gate["kinds"]))
    return (
        json.dumps(ours.get("criteria", [])),
        json.dumps(ours.get("touches", [])),
        gate["name"] if gate and gate["kinds"] else None,
        ours.get("owner_only", False) and bool(issue.raw.get("assignee")),
        ours.get("human_only", False),
        ours.get("needs_approval", False),
    )


def _log_new(ctx: Context, now: int, first: int | None) -> None:
    source = f'"source": "{SOURCE}"'
    ctx.store.change(
        f"""{_EVENT} SELECT :now, created_at, project, key, coalesce(filed_by, '{SOURCE}'), 'created',
                '{{{source}, "updated_at": ' || updated_at || '}}'
            FROM tasks WHERE key >= :first;
        {_EVENT} SELECT :now, closed_at, project, key, coalesce(closed_by, '{SOURCE}'), 'transition',
                '{{{source}, "old": "open", "new": "' || status || '"}}'
            FROM tasks WHERE key >= :first AND +closed_at IS NOT NULL""",
        now=now,
        first=first,
    )


def _refresh(ctx: Context, now: int, issue: Issue, keys: _Keys) -> None:
    values = dict(zip(_COLUMNS, _row(issue, keys), strict=True))
    old = ctx.store.row(f"SELECT {', '.join(_COLUMNS)} FROM tasks WHERE key = :key", key=issue.key)
    changed = {name: was for name, was in zip(_COLUMNS, old, strict=True) if was != values[name]}
    ctx.store.change(
        f"""UPDATE tasks SET version = version + 1, revised = version + 1,
            {", ".join(f"{name} = :{name}" for name in _COLUMNS)} WHERE key = :key;
        DELETE FROM holds WHERE task = :key;
        {_EVENT} SELECT :now, :updated_at, project, key, '{SOURCE}', 'edited', :payload FROM tasks WHERE key = :key""",
        key=issue.key,
        now=now,
        payload=json.dumps(
            {"source": SOURCE, "new": {name: values[name] for name in changed}, "old": changed}
        ),
        **values,
    )


def _write_holds(ctx: Context, issues: list[Issue]) -> None:
    for issue in issues:
        for hold in issue.ours.get("holds", ()) if issue.ours and issue.closed_at is None else ():
            issue.holds[hold["only"]] = hold["reason"], hold["until"]
    rows = [
        (each.key, only, until, reason) for each in issues for only, (reason, until) in each.holds.items()
    ]
    ctx.store.change_many(f"INSERT INTO holds VALUES (?, ?, ?, '{SOURCE}', ?, 1)", rows)


def _write_parts(
    ctx: Context, now: int, project: Project, issues: Mapping[str, Issue], loaded: Loaded, first: int | None
) -> None:
    """Write labels, comments and external links. `first` is the key of the first new task, if there is one."""
    store = ctx.store
    labels, comments, urls = [], [], []
    unlabelled = _removed(ctx, "remove_labels") if len(loaded.new) < len(issues) else set()
    for issue in issues.values():
        wanted, new_comments = issue.raw.get("labels"), issue.comments
        if (first is None or issue.key < first) and (wanted or new_comments):
            has = {
                label for (label,) in store.rows("SELECT label FROM labels WHERE task = :key", key=issue.key)
            }
            wanted = [
                label for label in wanted or () if label not in has and (issue.id, label) not in unlabelled
            ]
            stored_comments = store.rows(
                "SELECT author, created_at, text FROM comments WHERE task = :key", key=issue.key
            )
            new_comments = tuple((Counter(new_comments) - Counter(stored_comments)).elements())
            loaded.grown |= {issue.key} if wanted or new_comments else set()
        elif "external_ref" in issue.kept and first is not None and issue.key >= first:
            urls += [(issue.key, url)] if (url := _url(issue.kept["external_ref"])) else []
        if wanted:
            labels += [(issue.key, label) for label in wanted]
        if new_comments:
            comments += [(issue.key, *comment) for comment in new_comments]
    (last,) = store.row("SELECT coalesce(max(key), 0) FROM comments")
    store.change_many("INSERT OR IGNORE INTO labels VALUES (?, ?)", labels)
    store.change_many("INSERT INTO external_links (task, url) VALUES (?, ?)", urls)
    store.change_many("INSERT INTO comments (task, author, created_at, text) VALUES (?, ?, ?, ?)", comments)
    store.change(
        f"""{_EVENT} SELECT :now, created_at, :project, task, author, 'commented',
            json_object('source', '{SOURCE}', 'text', text) FROM comments WHERE key > :last""",
        now=now,
        project=project.key,
        last=last,
    )


def _write_links(ctx: Context, now: int, project: Project, edges: list[Edge], keys: _Keys) -> None:
    ctx.store.change_many(
        "INSERT INTO links VALUES (?, ?, ?)", [(e.issue.key, keys[e.target], e.kind) for e in edges]
    )
    ctx.store.change_many(
        f"""{_EVENT} VALUES ({now:d}, ?, {project.key:d}, ?, ?, 'edited', '{{"source": "{SOURCE}", "new": {{"links": ['
            || json_object('type', ?, 'task', ?) || ']}}}}')""",
        [
            (
                reading.moment(edge.raw.get("created_at")) or edge.issue.created_at,
                edge.issue.key,
                edge.raw.get("created_by") or SOURCE,
                edge.kind,
                edge.target,
            )
            for edge in edges
        ],
    )


def _url(reference: object) -> str | None:
    try:
        return (
            validation.url(reference) if isinstance(reference, str) and reference.startswith("http") else None
        )
    except Refusal:
        return None


def _removed(ctx: Context, part: str) -> set[tuple[str, str]]:
    """The pairs of task id and value that edits have removed. `part` is `unlink` or `remove_labels`."""
    sql = f"""SELECT t.id, value FROM events e JOIN tasks t ON t.key = e.task, json_each(payload, '$.new.{part}')
        WHERE e.type = 'edited' AND instr(payload, '"{part}"')"""
    return set(ctx.store.rows(sql))


def _was_imported(ctx: Context, key: int) -> bool:
    return bool(
        ctx.store.row(
            f"SELECT 1 FROM events WHERE task = :key AND type = 'created' AND {_FROM_AN_IMPORT}", key=key
        )
    )


def _is_newer(ctx: Context, issue: Issue) -> bool:
    """Whether the issue is newer than the version imported last. An old copy of the file must undo nothing."""
    sql = f"""SELECT coalesce(max(payload ->> '$.new.updated_at'), max(payload ->> 'updated_at'), 0)
        FROM events WHERE task = :key AND {_FROM_AN_IMPORT}"""
    return bool(issue.updated_at > ctx.store.row(sql, key=issue.key)[0])


def _changed_here(ctx: Context, key: int) -> bool:
    sql = f"SELECT 1 FROM events WHERE task = :key AND type <> 'commented' AND NOT {_FROM_AN_IMPORT}"
    return bool(ctx.store.row(sql, key=key))
