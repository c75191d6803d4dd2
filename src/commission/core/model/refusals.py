"""The refusals that many operations share, and that need only a task or an actor."""

from commission.core.model.records import Actor, Task
from commission.refusal import Code, Refusal, command, task_command


def require_unfinished(task: Task, action: str) -> None:
    if task.status.finished:
        raise Refusal(
            Code.WRONG_STATUS,
            f"{task.id} is {task.status}, so it cannot {action}",
            hint=task_command("reopen", task.id),
        )


def held(task: Task) -> Refusal:
    """The refusal for a task that someone else has claimed."""
    return Refusal(Code.HELD, f"{task.id} is {holding(task)}", hint=command("ready"))


def holding(task: Task) -> str:
    """The phrase that says who has claimed a task, and until when."""
    assert task.claim
    ends = task.claim.expires_at
    until = f"until {ends.astimezone():%Y-%m-%d %H:%M:%S}" if ends else "with no expiry"
    return f"held by {task.claim.actor} {until}"


def require_human(actor: Actor, action: str, hint: str) -> None:
    if not actor.human:
        raise not_human(actor, action, hint)


def not_human(actor: Actor, action: str, hint: str) -> Refusal:
    return Refusal(
        Code.HUMAN_ONLY,
        f"only a person can {action}, and {actor.name} counts as a program",
        missing=['with COMMISSION_ACTOR set, "actors": {"NAME": "human"} in .commission.json'],
        hint=hint,
    )
