"""Finding tasks that wait on each other in a loop.

The wait graph has two nodes, called moments, for each task: its start and its finish. A task's finish waits
on its own start and on its children's finish. Its start waits on its blockers' finish and on its parent's
start. A start is numbered twice the task's key, and a finish is one more.
"""

import itertools
from collections.abc import Collection, Iterator
from graphlib import CycleError, TopologicalSorter

from commission.core.model.context import Context
from commission.core.query import reads
from commission.refusal import Code, Refusal, command

_Graph = dict[int, list[int]]

_PARENT = "FROM tasks WHERE key = :key AND parent IS NOT NULL"
_CHILDREN = "FROM tasks WHERE parent = :key"
# `_AWAITED` finds the moments that a moment waits on, and `_WAITING` the moments that wait on it.
# Each is a pair of queries: the first for a start, the second for a finish.
_AWAITED = (
    f"SELECT 2 * parent {_PARENT} UNION ALL SELECT 2 * target + 1 FROM links WHERE task = :key AND type = 'blocks'",
    f"SELECT 2 * :key UNION ALL SELECT 2 * key + 1 {_CHILDREN}",
)
_WAITING = (
    f"SELECT 2 * :key + 1 UNION ALL SELECT 2 * key {_CHILDREN}",
    f"SELECT 2 * parent + 1 {_PARENT} UNION ALL SELECT 2 * task FROM links WHERE target = :key AND type = 'blocks'",
)
_MOST_PRINTED = 40


def require_none(ctx: Context, keys: Collection[int]) -> None:
    """Refuse the write if the parents and links that it gave these tasks have closed a loop."""
    if loop := find(ctx, keys):
        raise refusal([reads.id_of(ctx, key) for key in loop])


def refusal(loop: list[str]) -> Refusal:
    """The refusal for a cycle in which each named task waits on the next, and the last on the first."""
    named = loop if len(loop) <= _MOST_PRINTED else [*loop[:20], f"({len(loop) - 40:,} more)", *loop[-20:]]
    return Refusal(
        Code.CYCLE,
        f"none of these could finish, since each would wait on the next: {' -> '.join([*named, loop[0]])}",
        hint=command("list"),
    )


def find(ctx: Context, keys: Collection[int]) -> list[int]:
    """The keys of a cycle through one of these tasks, starting at that task. Empty if there is none.

    Such a cycle lies both among the moments that the tasks wait on and among those that wait on the tasks.
    The two sets are explored in step until either is complete, so a new link costs little at either end of a
    long chain.
    """
    seeds = [2 * key + finish for key in keys for finish in (0, 1)]
    awaited: _Graph = {}
    waiting: _Graph = {}
    downward = _explore(ctx, _AWAITED, seeds, awaited)
    upward = _explore(ctx, _WAITING, seeds, waiting)
    for down, up in itertools.zip_longest(downward, upward):
        if not down or not up:
            break
    else:
        down = None
    try:
        TopologicalSorter(waiting if down else awaited).prepare()
    except CycleError as error:
        moments = error.args[1] if down else error.args[1][::-1]
        loop = [key for key, _ in itertools.groupby(moment // 2 for moment in moments)]
        loop = loop[:-1] or loop
        start = loop.index(min((key for key in loop if key in keys), default=loop[0]))
        return loop[start:] + loop[:start]
    return []


def _explore(ctx: Context, queries: tuple[str, str], seeds: list[int], graph: _Graph) -> Iterator[bool]:
    """Fill `graph` with every moment that can be reached from the seeds, yielding after each edge."""
    pending = list(seeds)
    while pending:
        moment = pending.pop()
        if moment not in graph:
            graph[moment] = edges = []
            for (reached,) in ctx.store.each(queries[moment % 2], key=moment // 2):
                edges.append(reached)
                pending.append(reached)
                yield True
