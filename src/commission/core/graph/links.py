"""Links between tasks. A task has at most one link to any other task, whatever the type."""

from collections.abc import Sequence

from commission.core.graph import cycles, versions
from commission.core.history import events
from commission.core.model import validation
from commission.core.model.context import Context
from commission.core.model.enums import EventType, LinkType
from commission.core.model.inputs import Fields, NewLink
from commission.core.query import reads
from commission.core.query.readiness import LINEAGE, OPEN_BLOCKERS
from commission.refusal import task_command


def wanted(fields: Fields) -> list[NewLink]:
    """The links that a write asks for: a `blocks` link for each task in `after`, then its `links`."""
    validation.count("after", fields.get("after", ()), validation.LINKS)
    blockers = [NewLink(type=LinkType.BLOCKS, task=blocker) for blocker in fields.get("after", ())]
    validation.count("links", every := [*blockers, *fields.get("links", ())], validation.LINKS)
    return every


def add(ctx: Context, task: str, links: Sequence[NewLink]) -> list[NewLink]:
    """Add links from a task, and return those that are new. The caller must check for cycles afterwards."""
    added = []
    for link in links:
        kind = validation.word("the link type", LinkType, link["type"])
        key, target = reads.key_of(ctx, task), reads.key_beside(ctx, task, link["task"])
        if key == target:
            raise (
                cycles.refusal([task])
                if kind is LinkType.BLOCKS
                else validation.invalid("a link needs two tasks")
            )
        present = ctx.store.row(
            "SELECT type FROM links WHERE task = :key AND target = :to", key=key, to=target
        )
        if present and present[0] != kind:
            message = f"{task} links to {link['task']} already, as {present[0]}. Remove that link first"
            raise validation.invalid(message, hint=task_command("unlink", task, link["task"]))
        if not present:
            ctx.store.change("INSERT INTO links VALUES (:key, :to, :kind)", key=key, to=target, kind=kind)
            added.append(link)
    return added


def remove(ctx: Context, task: str, targets: Sequence[str]) -> list[str]:
    """Remove a task's links to these targets, and return the targets for which a link existed."""
    validation.count("unlink", targets, validation.LINKS)
    sql = "DELETE FROM links WHERE task = :key AND target = :to"
    return [
        target
        for target in targets
        if ctx.store.change(sql, key=reads.key_of(ctx, task), to=reads.key_of(ctx, target))
    ]


def redirect(ctx: Context, old: str, new: str) -> None:
    """Make the unfinished tasks that wait on `old` wait on `new` instead."""
    dependents = reads.select(
        ctx,
        "links JOIN tasks t ON t.key = task WHERE target = :old AND links.type = 'blocks' AND closed_at IS NULL",
        old=reads.key_of(ctx, old),
    )
    for task in dependents:
        # If the task has a non-blocking link to the replacement, remove it to make room for the blocking one.
        removed = remove(ctx, task.id, [old] if new in task.after else [old, new])
        added = add(ctx, task.id, [] if task.id == new else wanted({"after": [new]}))
        versions.advance(ctx, task)
        events.record(ctx, task.id, EventType.EDITED, new={"unlink": removed, "links": added})
    cycles.require_none(ctx, {reads.key_of(ctx, task.id) for task in dependents})


def unfinished_blockers(ctx: Context, task: str) -> dict[str, str]:
    """Map each unfinished blocker of a task to the task that links to it: this task, or an ancestor."""
    sql = f"""{LINEAGE} SELECT (SELECT id FROM tasks WHERE key = blocker.key),
            (SELECT id FROM tasks WHERE key = line.key)
        FROM line CROSS JOIN {OPEN_BLOCKERS} WHERE links.task = line.key"""
    blockers: dict[str, str] = {}
    for blocker, waiter in ctx.store.rows(sql, key=reads.key_of(ctx, task)):
        blockers.setdefault(blocker, waiter)
    return blockers


def finished_blockers(ctx: Context, task: str) -> list[str]:
    """The ids of the done tasks whose work this task builds on.

    Those are the blockers of the task and of its ancestors, and the descendants of those blockers. One that was
    done with nothing merged, such as a sign-off, passes on its own blockers.
    """
    sql = f"""{LINEAGE}, work (key) AS (
            SELECT target FROM line CROSS JOIN links ON links.task = line.key AND links.type = 'blocks'
            UNION
            SELECT part.key FROM work CROSS JOIN tasks part ON part.parent = work.key
            UNION
            SELECT target FROM work CROSS JOIN tasks t ON t.key = work.key AND status = 'done' AND merged_at IS NULL
            CROSS JOIN links ON links.task = work.key AND links.type = 'blocks'
        )
        SELECT id FROM work CROSS JOIN tasks USING (key)
        WHERE status = 'done' AND project = (SELECT project FROM tasks WHERE key = :key)"""
    return [blocker for (blocker,) in ctx.store.rows(sql, key=reads.key_of(ctx, task))]


def unfinished_children(ctx: Context, task: str) -> list[str]:
    """The ids of a task's unfinished children, up to `validation.ITEMS` of them so that they fit a message."""
    sql = f"SELECT id FROM tasks WHERE parent = :key AND closed_at IS NULL LIMIT {validation.ITEMS}"
    return [child for (child,) in ctx.store.rows(sql, key=reads.key_of(ctx, task))]


def has_children(ctx: Context, task: str) -> bool:
    return bool(ctx.store.row("SELECT 1 FROM tasks WHERE parent = :key LIMIT 1", key=reads.key_of(ctx, task)))
