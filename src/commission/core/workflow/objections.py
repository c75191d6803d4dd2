"""Holds and open questions, which stop a task's work from being finished or shipped."""

from commission.core.model.context import Context
from commission.core.workflow import holds, questions
from commission.refusal import Code, Refusal, command


def require_no_hold(ctx: Context, task: str, action: str, *, only_by_people: bool = False) -> None:
    if held := holds.covering(ctx, task, only_by_people=only_by_people):
        refusal = holds.refusal(task, held)
        hint = refusal.hint if ctx.actor.human else command("ready")
        raise Refusal(refusal.code, f"{task} cannot {action}: {refusal.message}", missing=held, hint=hint)


def require_no_question(ctx: Context, task: str, action: str) -> None:
    if waiting := questions.unanswered(ctx, task):
        message = f"{task} cannot {action}: it waits for a person's answer"
        raise Refusal(Code.UNANSWERED, message, missing=waiting, hint=command("inbox"))
