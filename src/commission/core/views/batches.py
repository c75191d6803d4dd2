"""Parallel batches: ready tasks whose `touches` do not overlap."""

from collections import defaultdict

from commission.core.model import globs
from commission.core.model.context import Context
from commission.core.model.records import Task
from commission.core.query import lists, reads
from commission.core.query.readiness import OBSTACLES, Obstacle


def batches(ctx: Context) -> list[list[Task]]:
    """The frontier in groups that can each be worked at once. The first also avoids what is being worked on."""
    with ctx.store.read():
        frontier, busy = lists.ready(ctx), in_use(ctx)
    grouped = defaultdict(list)
    for task, batch in zip(
        frontier, globs.assign([busy, *(task.touches for task in frontier)])[1:], strict=True
    ):
        grouped[batch].append(task)
    return [grouped[batch] for batch in sorted(grouped)]


def in_use(ctx: Context) -> list[str]:
    """The globs of the tasks that are claimed."""
    sql = f"""SELECT value FROM tasks t, json_each(touches)
        WHERE {reads.in_scope(ctx)} AND t.closed_at IS NULL AND {OBSTACLES[Obstacle.HELD]}"""
    return [glob for (glob,) in ctx.store.rows(sql, now=ctx.now())]
