"""Who holds a claim, and who may write to a claimed task."""

import os

from commission.core.model import Context, Task
from commission.core.reads import key_of
from commission.refusal import Code, Refusal, command


def new_claim_id(ctx: Context, task: str) -> str:
    # The id names its task, so that presenting it says nothing about any other.
    return f"c{key_of(ctx, task)}_{os.urandom(8).hex()}"


def holds(ctx: Context, task: Task) -> bool:
    """Whether the caller is the holder of the task's latest claim. Refuses a superseded one."""
    key, claim, actor, session = ctx.store.row(
        "SELECT key, c.id, actor, session FROM tasks t LEFT JOIN claims c ON c.task = t.key WHERE t.id = :id",
        id=task.id,
    )
    caller = ctx.actor
    if caller.claim and caller.claim == claim:
        return True
    if claim and caller.claim and caller.claim.startswith(f"c{key}_"):
        raise Refusal(
            Code.SUPERSEDED,
            f"your claim on {task.id} is over: {actor} has claimed it since. Leave the task to them",
            hint=command("show", task.id),
        )
    return bool(claim) and ((actor, session) == (caller.name, caller.session) or ctx.inside == task.id)


def authorize(ctx: Context, task: Task) -> None:
    """While a claim is live, only its holder or a human moves the task or its workspace."""
    if not holds(ctx, task) and task.claim and not ctx.actor.human:
        raise held(task)


def held(task: Task) -> Refusal:
    assert task.claim
    ends = task.claim.expires_at
    until = f"until {ends.astimezone():%Y-%m-%d %H:%M:%S}" if ends else "with no expiry"
    return Refusal(Code.HELD, f"{task.id} is held by {task.claim.actor} {until}", hint=command("ready"))
