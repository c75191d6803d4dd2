"""Verifying an import by reading the store back and comparing it with the file.

The texts, labels, comments and links are compared with the file's raw fields, not with converted values.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping

from commission.core.model.context import Context
from commission.core.query import readiness
from commission.core.transfer.beads import break_cycles, graph
from commission.core.transfer.beads.graph import Present
from commission.core.transfer.beads.issues import KEPT, NOT_WORK, Issue


class Mismatch(Exception):
    """The store differs from the file, which is a bug in the import. The transaction is rolled back."""


def verify(ctx: Context, issues: Mapping[str, Issue], new: list[Issue], present: Present) -> None:
    if new and (wrong := [*_fields(ctx, new), *_parts(ctx, new), *_frontier(ctx, issues, new, present)]):
        raise Mismatch(f"the store differs from the file, so nothing was imported: {'; '.join(wrong[:20])}")


def _fields(ctx: Context, new: list[Issue]) -> Iterator[str]:
    rows = ctx.store.each(
        """SELECT id, title, description, acceptance, notes, design, coalesce(owner, ''), coalesce(close_reason, ''),
            priority, created_at, closed_at FROM tasks WHERE key >= :first ORDER BY key""",
        first=new[0].key,
    )
    for issue, row in zip(new, rows, strict=True):
        get = issue.raw.get
        reason = get({"closed": "close_reason", "tombstone": "delete_reason"}.get(issue.status, ""))
        if row != (
            get("id"),
            get("title") or "(deleted)",
            get("description", ""),
            get("acceptance_criteria", ""),
            get("notes", ""),
            get("design", ""),
            get("assignee", ""),
            reason or "",
            issue.priority,
            issue.created_at,
            issue.closed_at,
        ):
            yield f"the fields of {issue.id}"


def _parts(ctx: Context, new: list[Issue]) -> Iterator[str]:
    """Report each label, comment or link that was not stored. A link may be kept in metadata instead."""
    queries = (
        "SELECT task, label FROM labels WHERE task >= :first",
        "SELECT task, text FROM comments WHERE task >= :first ORDER BY key",
        f"""SELECT task, links.type || ' ' || id FROM links JOIN tasks ON key = target WHERE task >= :first
        UNION ALL SELECT t.key, '{break_cycles.PARENT} ' || p.id FROM tasks t JOIN tasks p ON p.key = t.parent
        WHERE t.key >= :first""",
    )
    labels, comments, links = found = [defaultdict[int, list[str]](list) for _ in queries]
    for stored, sql in zip(found, queries, strict=True):
        for key, value in ctx.store.each(sql, first=new[0].key):
            stored[key].append(value)
    for issue in new:
        get, key = issue.raw.get, issue.key
        if (wanted := get("labels")) and set(wanted) != set(labels[key]):
            yield f"the labels of {issue.id}"
        if (wanted := get("comments")) and [each["text"] for each in wanted] != comments[key]:
            yield f"the comments of {issue.id}"
        for link in get("dependencies") or ():
            if f"{graph.link_type(link['type'])} {link['depends_on_id']}" not in links[key]:
                (metadata,) = ctx.store.row("SELECT metadata FROM tasks WHERE key = :key", key=key)
                if link not in json.loads(metadata).get(KEPT, {}).get("dependencies", ()):
                    yield f"the link from {issue.id} to {link['depends_on_id']}"


def _frontier(ctx: Context, issues: Mapping[str, Issue], new: list[Issue], present: Present) -> Iterator[str]:
    """Report each new task that is ready although Beads would not offer it, by its status, type or blockers."""
    sql = f"SELECT id FROM tasks t WHERE key >= :first AND closed_at IS NULL AND {readiness.READY}"
    now = ctx.now()
    for (task,) in ctx.store.each(sql, first=new[0].key, **readiness.values(ctx)):
        issue = issues[task]
        get = issue.raw.get
        blockers = (
            link["depends_on_id"] for link in get("dependencies") or () if link["type"] == break_cycles.BLOCKS
        )
        # Skip blockers that the import left alone: they may have been finished here, whatever the file says.
        open_ones = (issues[each] for each in blockers if each in issues and each not in present.settled)
        stopped = any(each.closed_at is None and each.status != "pinned" for each in open_ones)
        stopped = (
            stopped or issue.status != "open" or issue.kind in NOT_WORK or (issue.defer_until or 0) > now
        )
        if (stopped or get("pinned") or get("ephemeral")) and not issue.ours:
            yield f"{task} is ready"
