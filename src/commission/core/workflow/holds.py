"""A hold keeps a task off the frontier, for a reason, until it is resumed or a time has come."""

from commission.core.graph import queue_rows, versions
from commission.core.history import events
from commission.core.model import refusals, validation
from commission.core.model.context import Context
from commission.core.model.enums import EventType
from commission.core.model.inputs import When
from commission.core.model.records import Change, maybe_moment
from commission.core.query import queue_entries, reads
from commission.core.query.projects import get_project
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
        _require_may_lift(ctx, task, key)
        ctx.store.change(
            """DELETE FROM holds WHERE task = :key;
            INSERT INTO holds VALUES (:key, :only, :end, :actor, :reason, :by_person)""",
            by_person=ctx.actor.human,
            key=key,
            only=only,
            end=end,
            actor=validation.actor(ctx),
            reason=reason,
        )
        queued = [entry.task for entry in queue_entries.pending(ctx, get_project(ctx, task).key)]
        covered = [each for each in queued if task in covering(ctx, each)]
        queue_rows.withdraw(ctx, covered, Code.ON_HOLD, f"has put {task} on hold: {reason}")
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
        key = reads.key_of(ctx, task)
        _require_may_lift(ctx, task, key)
        ctx.store.change("DELETE FROM holds WHERE task = :key", key=key)
        versions.advance(ctx, found)
        events.record(ctx, task, EventType.RESUMED)
        return Change(reads.show(ctx, task))


def covering(ctx: Context, task: str, *, only_by_people: bool = False) -> dict[str, str]:
    """Map each task whose hold covers this task to the hold's reason and end, in words.

    The task itself comes first if it has a hold, then its ancestors, nearest first.
    """
    # A task that was marked done early has no hold of its own, but its work is still covered by those above it.
    key, parent, closed = ctx.store.row("SELECT key, parent, closed_at FROM tasks WHERE id = :id", id=task)
    rows = ctx.store.rows(
        f"""{LINEAGE} SELECT (SELECT id FROM tasks WHERE key = line.key), reason, until
        FROM line CROSS JOIN holds h ON h.task = line.key AND {LIVE_HOLD} AND (h.task = :own OR NOT alone)
            AND (by_person OR NOT :only_by_people)""",
        key=parent if closed else key,
        own=key,
        only_by_people=only_by_people,
        now=ctx.now(),
    )
    ends = ((held, reason, maybe_moment(until)) for held, reason, until in rows)
    return {
        held: reason + (f" (until {end.astimezone():%Y-%m-%d %H:%M})" if end else "")
        for held, reason, end in ends
    }


def refusal(task: str, held: dict[str, str]) -> Refusal:
    """The refusal for a task that is covered by these holds, as `covering` gives them."""
    nearest, reason = next(iter(held.items()))
    whose = "it is" if nearest == task else f"it is a part of {nearest}, which is"
    hint = task_command("resume", nearest)
    return Refusal(Code.ON_HOLD, f"{whose} on hold: {reason}", missing=held, hint=hint)


def _require_may_lift(ctx: Context, task: str, key: int) -> None:
    """Refuse an agent that would end or replace a person's hold."""
    sql = f"SELECT actor FROM holds h WHERE task = :key AND by_person AND {LIVE_HOLD}"
    if row := ctx.store.row(sql, key=key, now=ctx.now()):
        refusals.require_human(
            ctx.actor, f"lift the hold that {row[0]} put on {task}", task_command("why", task)
        )
