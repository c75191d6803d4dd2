"""A hold keeps a task off the frontier, for a reason, until it is resumed or a time has come."""

from commission.core.graph import versions
from commission.core.history import events
from commission.core.model import refusals, validation
from commission.core.model.context import Context
from commission.core.model.enums import EventType
from commission.core.model.inputs import When
from commission.core.model.records import Change, maybe_moment
from commission.core.query import reads
from commission.core.query.readiness import LINEAGE, LIVE_HOLD
from commission.core.workflow import authorization
from commission.refusal import Code, Refusal, command, task_command


def hold(ctx: Context, task: str, reason: str, *, until: When | None = None, only: bool = False) -> Change:
    """Put a task on hold, and its descendants too unless `only` is set. It replaces an earlier hold."""
    end = None if until is None else validation.time(ctx, "the end of the hold", until, ahead=True)
    if end is not None and end <= ctx.now():
        raise validation.invalid(
            f"the hold would have ended already: {until} is not in the future", hint=command("hold", "--help")
        )
    if not reason.strip():
        raise Refusal(
            Code.INVALID, "a hold needs a reason", missing=["-m WHY"], hint=command("hold", "--help")
        )
    reason = validation.filled("the reason", reason, validation.LINE)
    with ctx.write():
        found, key = reads.show(ctx, task), reads.key_of(ctx, task)
        authorization.require_current(ctx, found)
        refusals.require_unfinished(found, "be put on hold")
        if ctx.store.rows("SELECT reason, until, alone FROM holds WHERE task = :key", key=key) == [
            (reason, end, only)
        ]:
            return Change(found, changed=False)
        ctx.store.change(
            "DELETE FROM holds WHERE task = :key; INSERT INTO holds VALUES (:key, :only, :end, :actor, :reason)",
            key=key,
            only=only,
            end=end,
            actor=validation.actor(ctx),
            reason=reason,
        )
        versions.advance(ctx, found)
        ends = maybe_moment(end)
        events.record(
            ctx, task, EventType.HELD, reason=reason, until=ends and ends.isoformat(), only=only or None
        )
        return Change(reads.show(ctx, task))


def resume(ctx: Context, task: str) -> Change:
    """End a task's own hold."""
    with ctx.write():
        found = reads.show(ctx, task)
        authorization.require_current(ctx, found)
        if found.hold is None:
            if found.on_hold:
                ancestor = next(iter(covering(ctx, task)))
                message = f"{task} is on hold because {ancestor} is"
                raise Refusal(Code.ON_HOLD, message, hint=task_command("resume", ancestor))
            return Change(found, changed=False)
        ctx.store.change("DELETE FROM holds WHERE task = :key", key=reads.key_of(ctx, task))
        versions.advance(ctx, found)
        events.record(ctx, task, EventType.RESUMED)
        return Change(reads.show(ctx, task))


def covering(ctx: Context, task: str) -> dict[str, str]:
    """Map each task whose hold covers this task to the hold's reason and end, in words.

    The task itself comes first if it has a hold, then its ancestors, nearest first.
    """
    rows = ctx.store.rows(
        f"""{LINEAGE} SELECT (SELECT id FROM tasks WHERE key = line.key), reason, until
        FROM line CROSS JOIN holds h ON h.task = line.key AND {LIVE_HOLD} AND (h.task = :key OR NOT alone)""",
        key=reads.key_of(ctx, task),
        now=ctx.now(),
    )
    ends = ((held, reason, maybe_moment(until)) for held, reason, until in rows)
    return {
        held: reason + (f" (until {end.astimezone():%Y-%m-%d %H:%M})" if end else "")
        for held, reason, end in ends
    }
