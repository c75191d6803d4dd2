"""`blocks` links, and the loops that they and parents could form."""

from collections import deque
from collections.abc import Iterator

from commission.core import events
from commission.core.model import Context
from commission.core.readiness import lineage
from commission.core.reads import key_of
from commission.refusal import Code, Refusal, command

# Waiting is a graph over two moments of each task. Its finish waits on its start and on its children's
# finish. Its start waits on its blockers' finish and on its parent's start.
_Moment = tuple[int, bool]
_START, _FINISH = False, True


def link(ctx: Context, task: str, blocker: str) -> None:
    """Make a task wait on a blocker, inside the caller's write."""
    key, target = key_of(ctx, task), key_of(ctx, blocker)
    if loop := _route(ctx, (target, _FINISH), (key, _START)):
        raise Refusal(
            Code.CYCLE,
            f"{task} cannot wait on {blocker}, or none of these could finish: {' -> '.join([task, *loop])}",
            hint=command("show", blocker),
        )
    ctx.store.change("INSERT OR IGNORE INTO links VALUES (:key, :target, 'blocks')", key=key, target=target)


def redirect(ctx: Context, old: str, new: str) -> None:
    """Make the unfinished tasks that wait on `old` wait on `new` instead."""
    target = key_of(ctx, old)
    for key, dependent in ctx.store.rows(
        "SELECT key, id FROM links JOIN tasks ON key = task"
        " WHERE target = :target AND links.type = 'blocks' AND closed_at IS NULL",
        target=target,
    ):
        ctx.store.change("DELETE FROM links WHERE task = :key AND target = :target", key=key, target=target)
        if dependent != new:
            link(ctx, dependent, new)
        ctx.store.change(
            "UPDATE tasks SET version = version + 1, updated_at = :now WHERE key = :key",
            now=ctx.now(),
            key=key,
        )
        events.record(ctx, dependent, "relinked", old=old, new=new)


def unfinished_blockers(ctx: Context, task: str) -> list[str]:
    sql = f"""{lineage(":key")} SELECT DISTINCT blocker.id FROM line
        JOIN links ON links.task = line.key AND links.type = 'blocks'
        JOIN tasks blocker ON blocker.key = links.target AND blocker.closed_at IS NULL"""
    return [blocker for (blocker,) in ctx.store.rows(sql, key=key_of(ctx, task))]


def finished_blockers(ctx: Context, task: str) -> list[str]:
    """The done tasks whose work this one builds on: its and its ancestors' blockers, and their parts."""
    sql = f"""{lineage(":key")}, work (key) AS (
            SELECT target FROM line JOIN links ON links.task = line.key AND links.type = 'blocks'
            UNION
            SELECT part.key FROM work JOIN tasks part ON part.parent = work.key
        )
        SELECT id FROM work CROSS JOIN tasks USING (key)
        WHERE status = 'done' AND project = (SELECT project FROM tasks WHERE key = :key)"""
    return [blocker for (blocker,) in ctx.store.rows(sql, key=key_of(ctx, task))]


def _route(ctx: Context, source: _Moment, goal: _Moment) -> list[str]:
    """The tasks through which `source` waits on `goal`, if it does.

    It searches from the goal, because few tasks wait on a new one, however long the chain behind it.
    """
    onward: dict[_Moment, _Moment | None] = {goal: None}
    queue = deque([goal])
    while queue and source not in onward:
        reached = queue.popleft()
        for waiter in _waiting_on(ctx, reached):
            if waiter not in onward:
                onward[waiter] = reached
                queue.append(waiter)
    route: list[str] = []
    step = source if source in onward else None
    while step:
        (task,) = ctx.store.row("SELECT id FROM tasks WHERE key = :key", key=step[0])
        if task not in route[-1:]:
            route.append(task)
        step = onward[step]
    return route


def _waiting_on(ctx: Context, reached: _Moment) -> Iterator[_Moment]:
    key, which = reached
    if which == _START:
        yield key, _FINISH
        starts = "SELECT key FROM tasks WHERE parent = :key"
    else:
        (parent,) = ctx.store.row("SELECT parent FROM tasks WHERE key = :key", key=key)
        if parent:
            yield parent, _FINISH
        starts = "SELECT task FROM links WHERE target = :key AND type = 'blocks'"
    for (waiter,) in ctx.store.rows(starts, key=key):
        yield waiter, _START
