"""Approving and rejecting a task.

A gate says which evidence must be attached. An approval says that a person accepted the work as it was at
that time.
"""

from commission.core.graph import queue_rows, versions
from commission.core.history import events
from commission.core.model import refusals, validation
from commission.core.model.context import Context
from commission.core.model.enums import EventType, Status
from commission.core.model.git_facts import GitFacts, GitNeeds, needs_git, tip_of
from commission.core.model.records import Change, Task
from commission.core.query import branch_owners, reads
from commission.core.workflow import rewrites, transitions, verdicts
from commission.refusal import Code, Refusal, command, task_command


def _about_branch(ctx: Context, task: str, *_args: object, **_kwargs: object) -> GitNeeds:
    """The patch on the task's branch is needed, because a verdict records the patch that it was given for."""
    owner = branch_owners.of(ctx, task)
    return GitNeeds(patches=[owner] if ctx.actor.human else [])


def _about_branch_and_approval(ctx: Context, task: str, **_kwargs: object) -> GitNeeds:
    return _about_branch(ctx, task) | verdicts.about_task(ctx, task)


@needs_git(_about_branch_and_approval)
def approve(
    ctx: Context,
    git: GitFacts,
    task: str,
    *,
    reason: str | None = None,
    if_version: int | None = None,
    if_patch: str | None = None,
    if_commit: str | None = None,
) -> Change:
    """Accept a task as it is now, with the changes on its branch. Only a person can.

    A commit does not raise a task's version, so `if_patch` names the changes that were seen; empty for none.
    `if_commit` names them by the branch's commit, or the start of its id.
    """
    with ctx.write():
        found = _task_for_verdict(ctx, task, "approve", if_version)
        patch = git.patches[task]
        other_patch = if_patch is not None and if_patch != (patch or "")
        other_commit = if_commit is not None and not (if_commit and tip_of(patch or "").startswith(if_commit))
        if other_patch or other_commit:
            message = f"the work on the branch of {task} has changed since you looked at it"
            raise Refusal(Code.VERSION_CONFLICT, message, hint=task_command("workspace diff", task))
        if (last := verdicts.latest(ctx, git, found)) and last.approved and not last.stale:
            return Change(found, changed=False)
        # A task that was marked done early may have work that still has to be accepted before it lands.
        if not (found.status is Status.DONE and (found.needs_approval or patch)):
            refusals.require_unfinished(found, "be approved")
        rewrites.settle(ctx, task)
        _record(ctx, found, True, patch, validation.optional("the reason", reason))
        return Change(reads.show(ctx, task))


@needs_git(_about_branch)
def reject(ctx: Context, git: GitFacts, task: str, reason: str, *, if_version: int | None = None) -> Change:
    """Send a task back to the frontier, with the reason for whoever takes it next. Only a person can."""
    with ctx.write():
        found = _task_for_verdict(ctx, task, "reject", if_version)
        if not reason.strip():
            raise Refusal(
                Code.INVALID,
                f"rejecting {task} needs a reason, so that the next attempt can do better",
                missing=["-m WHY"],
                hint=command("reject", "--help"),
            )
        if found.status is Status.CANCELLED:
            refusals.require_unfinished(found, "be rejected")
        if found.delivery and found.merged:
            merged_as = found.delivery.merge_commit or found.delivery.commit or ""
            raise Refusal(
                Code.TOO_LATE,
                f"too late: {task} has landed{merged_as and f' as {merged_as[:10]}'}, and rejecting it would not take"
                " that back. Revert its commits, and reopen it",
                hint=task_command("show", task),
            )
        queue_rows.withdraw(ctx, [task], Code.DEQUEUED, f"has rejected it: {reason.strip()}")
        _record(ctx, found, False, git.patches[task], validation.filled("the reason", reason))
        if found.status is not Status.OPEN:
            transitions.move(ctx, found, Status.OPEN, {"reason": reason})
        return Change(reads.show(ctx, task))


def _task_for_verdict(ctx: Context, task: str, action: str, version: int | None) -> Task:
    """Return the task, or refuse if the caller is not a person or expects another version of it."""
    found = reads.show(ctx, task)
    refusals.require_human(ctx.actor, f"{action} {task}", command("inbox"))
    versions.require(found, version)
    return found


def _record(ctx: Context, task: Task, approved: bool, patch: str | None, reason: str | None) -> None:
    ctx.store.change(
        """INSERT INTO approvals (task, approved, actor, created_at, version, patch, reason)
        VALUES (:key, :approved, :actor, :now, :version, :patch, :reason)""",
        key=reads.key_of(ctx, task.id),
        approved=approved,
        actor=validation.actor(ctx),
        now=ctx.now(),
        version=task.version,
        patch=patch,
        reason=reason,
    )
    kind = EventType.APPROVED if approved else EventType.REJECTED
    events.record(ctx, task.id, kind, version=task.version, patch=patch, reason=reason)
