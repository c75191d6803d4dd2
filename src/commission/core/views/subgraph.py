"""The part of the graph that fits into one picture."""

from dataclasses import dataclass

from commission.core.model.context import Context
from commission.core.model.enums import Order
from commission.core.model.records import Task
from commission.core.query import lists, reads

_ADJACENT = """SELECT parent FROM tasks WHERE key = :key AND parent IS NOT NULL
    UNION ALL SELECT target FROM links WHERE task = :key AND type = 'blocks'
    UNION ALL SELECT task FROM links WHERE target = :key AND type = 'blocks'
    UNION ALL SELECT key FROM tasks WHERE parent = :key"""


@dataclass(frozen=True)
class Neighbourhood:
    tasks: list[Task]
    # Whether the limit left tasks out.
    more: bool


def neighbourhood(ctx: Context, task: str | None = None, *, limit: int) -> Neighbourhood:
    """Up to `limit` tasks that are connected by blocking links and parents.

    With `task`, they are the tasks nearest to it. Otherwise they are the most urgent unfinished tasks that
    have such a connection, with their direct neighbours.
    """
    found: dict[int, None] = {}
    with ctx.store.read():
        sql = f"""SELECT key FROM tasks t WHERE {reads.in_scope(ctx)} AND closed_at IS NULL
            ORDER BY {lists.sort_keys(Order.PRIORITY)}"""
        pending = [reads.key_of(ctx, task)] if task is not None else [key for (key,) in ctx.store.rows(sql)]
        for key in pending:
            adjacent = [each for (each,) in ctx.store.rows(f"{_ADJACENT} LIMIT {limit:d}", key=key)]
            pending += [each for each in adjacent if each not in found] if task is not None else []
            found |= dict.fromkeys([key, *adjacent] if adjacent or task is not None else [])
            if len(found) > limit:
                break
        shown = [reads.id_of(ctx, key) for key in list(found)[:limit]]
        return Neighbourhood(reads.show_all(ctx, shown), len(found) > limit)
