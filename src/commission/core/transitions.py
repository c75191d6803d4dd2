"""The only code that sets a status."""

from commission.core import events, holders, limits, links, reads
from commission.core.model import Change, Context, Status, Task
from commission.refusal import Code, Refusal, command


def transition(
    ctx: Context, task_id: str, to: Status, *, reason: str | None = None, replaced_by: str | None = None
) -> Change:
    reason = limits.text("the reason", (reason or "").strip(), limits.TEXT) or None
    with ctx.store.write():
        task = reads.show(ctx, task_id)
        holders.authorize(ctx, task)
        if task.status is to:
            return Change(task, changed=False)
        move(ctx, task, to, reason=reason, replaced_by=replaced_by)
        return Change(reads.show(ctx, task_id))


def move(
    ctx: Context, task: Task, to: Status, *, reason: str | None = None, replaced_by: str | None = None
) -> None:
    """Check a move and make it, inside a write whose caller may make it."""
    _check(ctx, task, to, reason, replaced_by)
    now = ctx.now()
    ctx.store.change(
        """UPDATE tasks SET status = :status, version = version + 1, updated_at = :now,
            closed_at = iif(:closed, :now, NULL), closed_by = iif(:closed, :actor, NULL),
            close_reason = iif(:closed, :reason, NULL),
            replaced_by = (SELECT key FROM tasks WHERE id = :replaced_by)
        WHERE id = :id""",
        status=to.value,
        now=now,
        closed=to.finished,
        actor=ctx.actor.name,
        reason=reason,
        replaced_by=replaced_by,
        id=task.id,
    )
    if to.finished or to is Status.OPEN:
        ctx.store.change("UPDATE claims SET ended = 1 WHERE task = :key", key=reads.key_of(ctx, task.id))
    if replaced_by:
        links.redirect(ctx, task.id, replaced_by)
    events.record(ctx, task.id, "transition", old=task.status, new=to, reason=reason, replaced_by=replaced_by)


def _check(ctx: Context, task: Task, to: Status, reason: str | None, replaced_by: str | None) -> None:
    if to is not Status.OPEN:
        require_unfinished(task, f"move to {to}")
    elif task.status.finished and task.parent:
        require_unfinished(reads.show(ctx, task.parent), "have an unfinished child")
    if to is Status.IN_PROGRESS and not task.claim:
        raise Refusal(
            Code.NOT_CLAIMED, f"{task.id} starts when it is claimed", hint=command("claim", task.id)
        )
    if to is Status.DONE:
        require_finished_children(ctx, task, "be done")
    if replaced_by is not None:
        replacement = reads.show(ctx, replaced_by)
        if to is not Status.CANCELLED or replacement.id == task.id or replacement.status is Status.CANCELLED:
            raise Refusal(
                Code.INVALID,
                f"{replaced_by} cannot replace {task.id}: name another task that is not cancelled",
                hint=command("list"),
            )
    elif to is Status.CANCELLED and not reason:
        raise Refusal(
            Code.INVALID,
            f"cancelling {task.id} needs a reason or a replacement",
            missing=["-m WHY, or --replaced-by ID"],
            hint=command("cancel", task.id, "-m", "No longer needed"),
        )


def require_unfinished(task: Task, action: str) -> None:
    if task.status.finished:
        raise Refusal(
            Code.WRONG_STATUS,
            f"{task.id} is {task.status}, so it cannot {action}",
            hint=command("reopen", task.id),
        )


def require_finished_children(ctx: Context, task: Task, action: str) -> None:
    unfinished = [child.id for child in reads.children(ctx, task.id) if not child.status.finished]
    if unfinished:
        raise Refusal(
            Code.OPEN_CHILDREN,
            f"{task.id} cannot {action} while it has unfinished children",
            missing=unfinished,
            hint=command("show", unfinished[0]),
        )
