"""The only code that sets a status."""

from collections.abc import Mapping
from typing import Unpack

from commission.core.graph import queue_rows, versions
from commission.core.history import events
from commission.core.model import refusals, validation
from commission.core.model.context import Context
from commission.core.model.enums import EventType, Resolution, Status
from commission.core.model.git_facts import NO_FACTS, NO_NEEDS, GitFacts, GitNeeds, needs_git
from commission.core.model.inputs import Closing
from commission.core.model.records import Change, Task
from commission.core.query import permissions, reads
from commission.core.workflow import authorization
from commission.db import Value
from commission.refusal import Code, Refusal, command, task_command

_ONLY_WITH = {
    **dict.fromkeys(("force", "commit", "pull_request", "link"), Status.DONE),
    **dict.fromkeys(("replaced_by", "duplicate_of"), Status.CANCELLED),
}
_CLOSE_DETAILS = (
    *("closed_at", "closed_by", "closed_model", "resolution", "close_reason", "close_link", "replaced_by"),
    *("stage", "delivery_commit", "pull_request", "merge_commit", "built_at", "merged_at", "live_at"),
)


def about_moves(ctx: Context, moves: Mapping[str, object]) -> GitNeeds:
    """What these moves need from git. `moves` maps each task to its new status.

    Only a move to `done` depends on a branch.
    """
    finishing = [
        task for task, to in moves.items() if validation.word("the status", Status, str(to)) is Status.DONE
    ]
    if not finishing:
        return NO_NEEDS
    from commission.core.workflow import completion

    return completion.about_tasks(ctx, finishing)


@needs_git(lambda ctx, task, to, **_: about_moves(ctx, {task: to}))
def transition(
    ctx: Context,
    git: GitFacts,
    task: str,
    to: Status,
    *,
    if_version: int | None = None,
    **closing: Unpack[Closing],
) -> Change:
    """Move a task to a status. While a claim is live, only its holder or a person may."""
    to = validation.word("the status", Status, to)
    validation.known(closing, Closing)
    with ctx.write():
        found = reads.show(ctx, task)
        versions.require(found, if_version)
        authorization.authorize(ctx, found)
        if found.status is to:
            return Change(found, changed=False)
        # Without this check, an agent could finish a task that is reserved for others by never claiming it.
        if not found.claim and not ctx.actor.human and (exclusion := permissions.exclusion(ctx, found)):
            raise exclusion
        if to is Status.IN_PROGRESS and not found.claim:
            refusals.require_unfinished(found, "be started")
            raise Refusal(
                Code.NOT_CLAIMED, f"{task} starts when it is claimed", hint=task_command("claim", task)
            )
        if to.finished and not ctx.actor.human:
            _require_agent_may_close(ctx, found, to)
        if to in (Status.OPEN, Status.CANCELLED):
            queue_rows.withdraw(ctx, [task], Code.WRONG_STATUS, f"has made it {to}")
        move(ctx, found, to, closing, git=git)
        return Change(reads.show(ctx, task))


def move(
    ctx: Context, task: Task, to: Status, closing: Closing | None = None, *, git: GitFacts | None = NO_FACTS
) -> None:
    """Check a change of status and make it.

    A move to `done` needs `git`, or None if the gate has already found that the task can be done.
    The caller must have opened the transaction, and checked that the actor may move the task.
    """
    closing = closing or {}
    for name, value in closing.items():
        if value and _ONLY_WITH.get(name, to) is not to:
            raise validation.invalid(f"{name} goes only with a move to {_ONLY_WITH[name]}")
    reason = validation.optional("the reason", closing.get("reason"))
    replacement = closing.get("replaced_by") or closing.get("duplicate_of")
    row: dict[str, Value] = {}
    forced: list[str] = []
    if to is not Status.OPEN:
        refusals.require_unfinished(task, f"move to {to}")
    elif task.status.finished:
        if task.parent:
            refusals.require_unfinished(reads.show(ctx, task.parent), "have an unfinished child")
        row = dict.fromkeys(_CLOSE_DETAILS)
    if to is Status.DONE:
        row, forced = _finishing(ctx, git, task, closing, reason)
    elif to is Status.CANCELLED:
        row = _cancelling(ctx, task, closing, reason)
    elif to is Status.OPEN:
        mark_claim_ended(ctx, task.id)
    if to.finished:
        # The schema itself ends the claim and the holds of a task that closes.
        row |= {"closed_at": ctx.now(), "closed_by": validation.actor(ctx), "closed_model": events.model(ctx)}
        row["close_reason"] = reason
    versions.advance(ctx, task, revised=False, status=to, **row)
    events.record(
        ctx,
        task.id,
        EventType.TRANSITION,
        old=task.status,
        new=to,
        reason=reason,
        forced=forced or None,
        replaced_by=replacement,
        commit=row.get("delivery_commit"),
        pull_request=row.get("pull_request"),
        link=row.get("close_link"),
    )
    if replacement:
        from commission.core.graph import links

        links.redirect(ctx, task.id, replacement)


def mark_claim_ended(ctx: Context, task: str, claim: str | None = None) -> bool:
    """End the task's claim, but only if its id is `claim` when that is given. Returns whether one was ended."""
    sql = """UPDATE claims SET ended = 1, helper = NULL, work = NULL
        WHERE task = (SELECT key FROM tasks WHERE id = :task) AND id = coalesce(:claim, id) AND NOT ended"""
    return bool(ctx.store.change(sql, task=task, claim=claim))


def _require_agent_may_close(ctx: Context, task: Task, to: Status) -> None:
    """Refuse an agent that would close a task over a person's head. Closing it would end its hold."""
    from commission.core.workflow import objections

    objections.require_no_hold(ctx, task.id, f"be {to}", only_by_people=True)
    if to is Status.DONE:
        objections.require_no_question(ctx, task.id, "be done")
        if not task.scratch:
            authorization.require_own_task(ctx, task.id, "finish")
    elif ctx.store.row("SELECT 1 FROM repairs WHERE task = :key", key=reads.key_of(ctx, task.id)):
        hint = task_command("ask", task.id, "Is this repair still needed?")
        refusals.require_human(ctx.actor, f"call off {task.id}, the repair of a red base", hint)


def _finishing(
    ctx: Context, git: GitFacts | None, task: Task, closing: Closing, reason: str | None
) -> tuple[dict[str, Value], list[str]]:
    """Check that a task can be done. Returns the columns to set, and the requirements that `force` overrode."""
    from commission.core.workflow import completion, delivery

    if closing.get("force") and not reason:
        raise Refusal(
            Code.INVALID,
            f"forcing {task.id} needs a reason, which goes into the log",
            missing=["-m WHY"],
            hint=command("done", "--help"),
        )
    forced = [] if git is None else completion.require(ctx, git, task, force=closing.get("force", False))
    link = closing.get("link")
    row = delivery.built(ctx, closing.get("commit"), closing.get("pull_request"))
    row |= {"resolution": Resolution.FORCED if forced else Resolution.COMPLETED}
    return row | {"close_link": validation.url(link) if link else None}, forced


def _cancelling(ctx: Context, task: Task, closing: Closing, reason: str | None) -> dict[str, Value]:
    """Check a cancellation's reason or replacement, and return the columns to set."""
    replaced_by, duplicate_of = closing.get("replaced_by"), closing.get("duplicate_of")
    if replaced_by and duplicate_of:
        raise validation.invalid(
            "a task is replaced or a duplicate, not both", hint=command("cancel", "--help")
        )
    if successor := replaced_by or duplicate_of:
        if successor == task.id or reads.show(ctx, successor).status is Status.CANCELLED:
            message = f"{successor} cannot stand in for {task.id}: name another task that is not cancelled"
            raise validation.invalid(message, hint=command("list"))
        resolution = Resolution.REPLACED if replaced_by else Resolution.DUPLICATE
        return {"resolution": resolution, "replaced_by": reads.key_beside(ctx, task.id, successor)}
    if not reason:
        raise Refusal(
            Code.INVALID,
            f"cancelling {task.id} needs a reason or a replacement",
            missing=["-m WHY, or --replaced-by ID"],
            hint=task_command("cancel", task.id, "-m", "No longer needed"),
        )
    return {"resolution": Resolution.DROPPED}
