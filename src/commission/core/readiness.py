"""The one definition of blocked and ready, as SQL about a task `t` and its claim `c`. Neither is stored."""

LIVE_CLAIM = "(c.id IS NOT NULL AND NOT c.ended AND (c.expires_at IS NULL OR c.expires_at > :now))"


def lineage(key: str) -> str:
    """A table `line` of a task and its ancestors, as far up as they are unfinished."""
    return f"""WITH RECURSIVE line (key) AS (
        SELECT {key}
        UNION ALL
        SELECT above.key FROM line
        JOIN tasks below ON below.key = line.key
        JOIN tasks above ON above.key = below.parent AND above.closed_at IS NULL
    )"""


def _waits(key: str) -> str:
    return f"""EXISTS (
        SELECT 1 FROM links JOIN tasks blocker ON blocker.key = links.target
        WHERE links.task = {key} AND links.type = 'blocks' AND blocker.closed_at IS NULL
    )"""


# CASE fixes the order, so that most tasks are decided before the walk up their ancestors.
BLOCKED = f"""CASE
    WHEN t.closed_at IS NOT NULL THEN 0
    WHEN {_waits("t.key")} THEN 1
    WHEN t.parent IS NULL THEN 0
    ELSE EXISTS ({lineage("t.key")} SELECT 1 FROM line WHERE {_waits("line.key")})
END"""

READY = f"""CASE
    WHEN t.status NOT IN ('open', 'in_progress') OR t.scratch OR {LIVE_CLAIM} THEN 0
    WHEN EXISTS (SELECT 1 FROM tasks child WHERE child.parent = t.key AND child.closed_at IS NULL) THEN 0
    ELSE NOT {BLOCKED}
END"""
