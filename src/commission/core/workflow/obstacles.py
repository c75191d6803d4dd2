"""Explaining in words what keeps a task off the frontier. The conditions themselves are in `readiness`."""

from commission.core.graph import links
from commission.core.model import refusals
from commission.core.model.context import Context
from commission.core.model.enums import Status
from commission.core.model.records import Task
from commission.core.query import readiness
from commission.core.query.readiness import OBSTACLES, Obstacle
from commission.core.workflow import completion, holds, questions
from commission.core.workflow.completion import Unmet
from commission.refusal import command, task_command
from commission.text.wording import listed

_MOST_NAMED = 10


def of(ctx: Context, task: Task) -> list[Unmet]:
    """Everything that keeps a task from being ready. The list is empty exactly when the task is ready."""
    if task.status.finished:
        return [_explain(ctx, task, Obstacle.WRONG_STATUS)]
    sql = f"SELECT {', '.join(OBSTACLES.values())} FROM tasks t WHERE t.id = :id"
    present = dict(zip(OBSTACLES, ctx.store.row(sql, id=task.id, **readiness.values(ctx)), strict=True))
    return [_explain(ctx, task, obstacle) for obstacle in Obstacle if present[obstacle]]


def _explain(ctx: Context, task: Task, obstacle: Obstacle) -> Unmet:
    match obstacle:
        case Obstacle.BLOCKED:
            blockers = links.unfinished_blockers(ctx, task.id)
            named = [
                blocker if waiter == task.id else f"{blocker} (as a part of {waiter})"
                for blocker, waiter in blockers.items()
            ]
            hint = task_command("why", next(iter(blockers)))
            return Unmet(obstacle, f"it waits on {listed(named, _MOST_NAMED)}", list(blockers), hint)
        case Obstacle.OPEN_CHILDREN:
            children = completion.open_children(ctx, task)
            assert children
            return children
        case Obstacle.HELD:
            return Unmet(obstacle, f"it is {refusals.holding(task)}", [], command("ready"))
        case Obstacle.ON_HOLD:
            held = holds.refusal(task.id, holds.covering(ctx, task.id))
            return Unmet(obstacle, held.message, list(held.missing), held.hint)
        case Obstacle.UNANSWERED:
            waiting = questions.unanswered(ctx, task.id)
            return Unmet(obstacle, "it waits for a person's answer", waiting, command("inbox"))
        case Obstacle.WRONG_STATUS if task.status is Status.REVIEW:
            return Unmet(obstacle, "it is in review", [], command("inbox"))
        case Obstacle.WRONG_STATUS:
            return Unmet(obstacle, f"it is {task.status}", [], task_command("reopen", task.id))
        case Obstacle.SCRATCH:
            return Unmet(obstacle, "it only stands for a workspace", [], command("workspace list"))
