"""Who holds a claim, and who may write to a claimed task."""

import json
import os

from commission.core.graph.columns import merged
from commission.core.model import refusals, validation
from commission.core.model.context import Context
from commission.core.model.inputs import Edit, Work
from commission.core.model.records import Task
from commission.refusal import Code, Refusal, task_command


def new_nonce() -> str:
    """The random part of a claim's id."""
    return os.urandom(8).hex()


def claim_id(key: int, nonce: str) -> str:
    # The id includes the task's key, so that a caller's claim on one task is never judged against another
    # task.
    return f"c{key}_{nonce}"


def is_holder(ctx: Context, task: Task) -> bool:
    """Whether the caller is the holder of the task's latest claim.

    Refuses a caller whose own claim on the task has been superseded.
    """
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
            hint=task_command("show", task.id),
        )
    return bool(claim) and ((actor, session) == (caller.name, caller.session) or ctx.inside == task.id)


def require_current(ctx: Context, task: Task) -> None:
    """Refuse an agent whose own claim on the task has been superseded. Anyone else may add to a claimed task."""
    if ctx.actor.claim:
        is_holder(ctx, task)


def authorize(ctx: Context, task: Task) -> None:
    """Refuse unless the caller may change the task's status or its workspace.

    While a claim is live, only its holder or a person may.
    """
    if not is_holder(ctx, task) and task.claim and not ctx.actor.human:
        raise refusals.held(task)


def record_work(ctx: Context, task: Task, changes: Edit) -> dict[str, object]:
    """Store the holder's helper and work details on the claim, and return the values that changed."""
    if "helper" not in changes and not changes.get("work"):
        return {}
    if task.claim is None:
        message = f"work details belong to a claim, and {task.id} has none"
        raise Refusal(Code.NOT_CLAIMED, message, hint=task_command("claim", task.id))
    authorize(ctx, task)
    helper = validation.optional("the helper", changes.get("helper", task.claim.helper), validation.NAME)
    work = merged(task.claim.work, _details(changes.get("work", {})))
    ctx.store.change(
        "UPDATE claims SET helper = :helper, work = :work WHERE task = (SELECT key FROM tasks WHERE id = :id)",
        helper=helper,
        work=json.dumps(work) if work else None,
        id=task.id,
    )
    now, before = {"helper": helper, "work": work}, vars(task.claim)
    return {name: value for name, value in now.items() if value != before[name]}


def _details(work: Work) -> dict[str, str | None]:
    validation.known(work, Work)
    return {
        name: validation.optional(
            f"the work's {name}", None if value is None else str(value), validation.LINE
        )
        for name, value in work.items()
    }
