"""Who holds a claim, and who may write to a claimed task."""

import json
import os

from commission.core.graph.columns import merged
from commission.core.model import refusals, validation
from commission.core.model.context import Context
from commission.core.model.inputs import Edit, Work
from commission.core.model.records import Actor, Task
from commission.core.query import reads
from commission.refusal import Code, Refusal, command, task_command

_REMOTE_SESSIONS = ("mcp:", "token:")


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
    key, claim, actor, session, by_person = ctx.store.row(
        """SELECT key, c.id, actor, session, by_person
        FROM tasks t LEFT JOIN claims c ON c.task = t.key WHERE t.id = :id""",
        id=task.id,
    )
    caller = ctx.actor
    if caller.claim and caller.claim == claim:
        return True
    if claim and _has_claim_for(caller, key):
        raise Refusal(
            Code.SUPERSEDED,
            f"your claim on {task.id} is over: {actor} has claimed it since. Leave the task to them",
            hint=task_command("show", task.id),
        )
    if not claim:
        return False
    if (actor, session) == (caller.name, caller.session):
        return True
    # Being in the workspace is enough for a person, and for an agent that the holder may have started there.
    # A claim that was taken over MCP or HTTP has a session that its holder's shell does not know.
    unknown_session = actor == caller.name if session is None else session.startswith(_REMOTE_SESSIONS)
    return (caller.human or by_person or unknown_session) and not caller.confined and ctx.inside == task.id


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


def require_holder(ctx: Context, task: Task, action: str, *, ships: bool = False) -> None:
    """Refuse an agent unless the task's latest claim is its own. Unlike `authorize`, this covers unclaimed tasks.

    An agent that was started for one task may have a scratch workspace beside it, but ships nothing from there.
    """
    holds = is_holder(ctx, task) or ctx.actor.human
    if ships or not (holds and task.scratch):
        require_own_task(ctx, task.id, action)
    if holds:
        return
    if task.claim:
        raise refusals.held(task)
    raise Refusal(
        Code.NOT_CLAIMED,
        f"an agent can {action} only a task that it holds, and {ctx.actor.name} does not hold {task.id}",
        hint=task_command("show" if task.status.finished else "claim", task.id),
    )


def require_own_task(ctx: Context, task: str | None, action: str) -> None:
    """Refuse a caller that commission started for another task. None stands for tasks that are yet to be chosen."""
    caller = ctx.actor
    if caller.confined and not (task and _has_claim_for(caller, reads.key_of(ctx, task))):
        raise Refusal(
            Code.NOT_CLAIMED,
            f"{caller.name} was started for one task, and cannot {action} {task or 'others'}",
            hint=task_command("show", task) if task else command("prime"),
        )


def agent_has_worked(ctx: Context, task: str) -> bool:
    """Whether an agent has ever held the task, or been launched for it."""
    sql = "SELECT 1 FROM claims WHERE task = :key AND agent_worked"
    return bool(ctx.store.row(sql, key=reads.key_of(ctx, task)))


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


def _has_claim_for(caller: Actor, key: int) -> bool:
    """Whether the claim that the caller runs under, current or not, is one on the task with this key."""
    return (caller.claim or "").startswith(claim_id(key, ""))


def _details(work: Work) -> dict[str, str | None]:
    validation.known(work, Work)
    return {
        name: validation.optional(
            f"the work's {name}", None if value is None else str(value), validation.LINE
        )
        for name, value in work.items()
    }
