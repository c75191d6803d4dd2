"""A gate says what must be attached. An approval says that a person accepted the work, as it then was."""

from dataclasses import dataclass
from datetime import datetime

from commission.core.graph import versions
from commission.core.history import events
from commission.core.model import validation
from commission.core.model.enums import EventType, Status
from commission.core.model.records import Change, Context, Task, moment
from commission.core.query import permissions, reads
from commission.core.workflow import transitions
from commission.refusal import Code, Refusal, command


@dataclass(frozen=True)
class Verdict:
    approved: bool
    actor: str
    created_at: datetime
    version: int
    reason: str | None
    # What has changed since an approval, if anything has.
    stale: str | None


def approve(
    ctx: Context,
    task: str,
    *,
    reason: str | None = None,
    if_version: int | None = None,
    if_patch: str | None = None,
) -> Change:
    """Accept a task as it is now, with the changes on its branch. Only a person can.

    A commit does not raise a task's version, so `if_patch` names the changes that were seen; empty for none.
    """
    with ctx.store.write():
        found = _decidable(ctx, task, "approve", if_version)
        patch = ctx.patch(found)
        if if_patch is not None and if_patch != (patch or ""):
            message = f"the work on the branch of {task} has changed since you looked at it"
            raise Refusal(Code.VERSION_CONFLICT, message, hint=command("workspace", "diff", task))
        if (last := latest(ctx, found)) and last.approved and not last.stale:
            return Change(found, changed=False)
        # A task that was marked done early may have work that still has to be accepted before it lands.
        if not (found.status is Status.DONE and found.needs_approval):
            transitions.require_unfinished(found, "be approved")
        _record(ctx, found, True, patch, validation.optional("the reason", reason))
        return Change(reads.show(ctx, task))


def reject(ctx: Context, task: str, reason: str, *, if_version: int | None = None) -> Change:
    """Send a task back to the frontier, with the reason for whoever takes it next. Only a person can."""
    with ctx.store.write():
        found = _decidable(ctx, task, "reject", if_version)
        if not reason.strip():
            raise Refusal(
                Code.INVALID,
                f"rejecting {task} needs a reason, so that the next attempt can do better",
                missing=["-m WHY"],
                hint=command("reject", "--help"),
            )
        if found.status is Status.CANCELLED:
            transitions.require_unfinished(found, "be rejected")
        _record(ctx, found, False, ctx.patch(found), validation.filled("the reason", reason))
        if found.status is not Status.OPEN:
            transitions.move(ctx, found, Status.OPEN, {"reason": reason})
        return Change(reads.show(ctx, task))


def latest(ctx: Context, task: Task) -> Verdict | None:
    row = ctx.store.row(
        """SELECT approved, actor, a.created_at, a.version, reason, patch, t.revised > a.version
        FROM tasks t JOIN approvals a ON a.task = t.key WHERE t.id = :id ORDER BY a.key DESC LIMIT 1""",
        id=task.id,
    )
    if row is None:
        return None
    approved, actor, at, version, reason, patch, revised = row
    stale = None
    if approved and revised:
        stale = "its content, criteria or evidence"
    elif approved and not ctx.has_patch(task, patch):
        stale = "the work on its branch"
    return Verdict(bool(approved), actor, moment(at), version, reason, stale)


def outstanding(ctx: Context, task: Task) -> str | None:
    """Why the task lacks an approval that it needs, if it does."""
    return lack(latest(ctx, task)) if task.needs_approval else None


def lack(last: Verdict | None) -> str | None:
    if last is None:
        return "it needs a person's approval"
    if not last.approved:
        return f"{last.actor} rejected it, and it needs a new approval"
    return last.stale and f"the approval by {last.actor} is stale, since {last.stale} changed after it"


def _decidable(ctx: Context, task: str, action: str, version: int | None) -> Task:
    found = reads.show(ctx, task)
    permissions.require_human(ctx, f"{action} {task}", command("inbox"))
    versions.require(found, version)
    return found


def _record(ctx: Context, task: Task, approved: bool, patch: str | None, reason: str | None) -> None:
    ctx.store.change(
        """INSERT INTO approvals (task, approved, actor, created_at, version, patch, reason)
        VALUES (:key, :approved, :actor, :now, :version, :patch, :reason)""",
        key=reads.key_of(ctx, task.id),
        approved=approved,
        actor=events.actor(ctx),
        now=ctx.now(),
        version=task.version,
        patch=patch,
        reason=reason,
    )
    kind = EventType.APPROVED if approved else EventType.REJECTED
    events.record(ctx, task.id, kind, version=task.version, patch=patch, reason=reason)
