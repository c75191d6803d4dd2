"""The only definition of blocked and ready, as SQL conditions on a task `t`. Neither state is stored."""

from collections.abc import Iterator
from enum import StrEnum

from commission.core.model.context import Context
from commission.db import Store, Value, lookup_table

LIVE_CLAIM = "(NOT c.ended AND (c.expires_at IS NULL OR c.expires_at > :now))"
LIVE_HOLD = "(h.until IS NULL OR h.until > :now)"

# The index avoids reading each blocker's row, which may be long.
OPEN_BLOCKERS = """links JOIN tasks blocker INDEXED BY tasks_unfinished
    ON blocker.key = links.target AND blocker.closed_at IS NULL AND links.type = 'blocks'"""

# The task `:key` and its ancestors as a table `line`, nearest first, as far up as they are unfinished.
LINEAGE = """WITH RECURSIVE line (key, parent) AS (
    SELECT key, parent FROM tasks WHERE key = :key AND closed_at IS NULL
    UNION ALL
    SELECT above.key, above.parent FROM line
    JOIN tasks above INDEXED BY tasks_unfinished ON above.key = line.parent AND closed_at IS NULL
)"""

_WAITS = f"EXISTS (SELECT 1 FROM {OPEN_BLOCKERS} WHERE links.task = t.key)"
_HOLDS = f"SELECT 1 FROM holds h WHERE h.task = t.key AND {LIVE_HOLD}"
# What a task passes on to its descendants, as a bit mask: 1 for blocked, 2 for on hold.
_STOPS = f"{_WAITS} + 2 * EXISTS ({_HOLDS} AND NOT alone)"
_PASSES_ON = f"{LINEAGE} SELECT key, {_STOPS} FROM line t"
_HAS_OPEN_CHILD = "EXISTS (SELECT 1 FROM tasks WHERE parent = t.key AND closed_at IS NULL)"
# Once `_Ancestry` has cached this many ancestors, it checks whether any parent is blocked or on hold at all.
# If none is, it stops walking. The check goes through the links and holds, so it gives up if there are many.
_LONG_WALK = 500
_NO_PARENT_IS_STOPPED = f"""WITH few (key) AS (
        SELECT task FROM links UNION ALL SELECT task FROM holds LIMIT {10 * _LONG_WALK}
    ) SELECT count(*) < {10 * _LONG_WALK} AND NOT total(iif({_HAS_OPEN_CHILD}, {_STOPS}, 0)) FROM few t"""
_INHERITS = "t.parent IS NOT NULL AND lookup(:ancestry, t.parent)"

BLOCKED = f"({_WAITS} OR {_INHERITS} & 1)"
ON_HOLD = f"(EXISTS ({_HOLDS}) OR {_INHERITS} & 2)"


class Obstacle(StrEnum):
    BLOCKED = "blocked"
    OPEN_CHILDREN = "open_children"
    HELD = "held"
    ON_HOLD = "on_hold"
    UNANSWERED = "unanswered"
    WRONG_STATUS = "wrong_status"
    SCRATCH = "scratch"


OBSTACLES = {
    Obstacle.OPEN_CHILDREN: _HAS_OPEN_CHILD,
    Obstacle.BLOCKED: BLOCKED,
    Obstacle.HELD: f"EXISTS (SELECT 1 FROM claims c WHERE c.task = t.key AND {LIVE_CLAIM})",
    Obstacle.ON_HOLD: ON_HOLD,
    Obstacle.UNANSWERED: "EXISTS (SELECT 1 FROM questions WHERE task = t.key AND answered_at IS NULL)",
    Obstacle.WRONG_STATUS: "t.status NOT IN ('open', 'in_progress')",
    Obstacle.SCRATCH: "t.scratch",
}

# CASE fixes the order of evaluation. The tests that rule out the most tasks come first, and those that read
# the task's row come last.
READY = f"CASE WHEN {' THEN 0 WHEN '.join([_WAITS, *OBSTACLES.values()])} THEN 0 ELSE 1 END"


def values(ctx: Context) -> dict[str, Value]:
    """The values that a statement must bind to use the SQL above. Get new ones for each statement."""
    now = ctx.now()
    return {"now": now, "ancestry": lookup_table(_Ancestry(ctx.store, now))}


class _Ancestry(dict[int, int]):
    """Maps a parent's key to the `_STOPS` bits that its children inherit from it and from its ancestors.

    Entries are computed on demand and cached for one statement, so no ancestor is evaluated twice.
    """

    def __init__(self, store: Store, now: int) -> None:
        self._store, self._now = store, now
        self._nothing_is_passed_on: bool | None = None

    def __missing__(self, parent: int) -> int:
        unknown, inherited = [], 0
        for key, own in () if self._nothing_is_passed_on else self._walk(parent):
            if key in self:
                inherited = self[key]
                break
            unknown.append((key, own))
        for key, own in reversed(unknown):
            self[key] = inherited = inherited | own
        if len(self) > _LONG_WALK and self._nothing_is_passed_on is None:
            self._nothing_is_passed_on = self._store.row(_NO_PARENT_IS_STOPPED, now=self._now)[0]
        return self.setdefault(parent, inherited)

    def _walk(self, parent: int) -> Iterator[tuple[int, int]]:
        return self._store.each(_PASSES_ON, key=parent, now=self._now)
