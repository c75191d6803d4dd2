"""What a task needs in order to be done. Children, criteria, approval and evidence are checked in that order."""

from collections.abc import Collection
from dataclasses import dataclass

from commission.core.graph import links
from commission.core.model.context import Context
from commission.core.model.enums import Status
from commission.core.model.git_facts import GitFacts
from commission.core.model.records import Task
from commission.core.settings import gates
from commission.core.workflow import verdicts
from commission.refusal import Code, Refusal, command, task_command

# Forcing overrides commission's own checks. It cannot finish a child, or replace a person's approval.
_FORCEABLE = (Code.UNCHECKED_CRITERIA, Code.MISSING_EVIDENCE)


@dataclass(frozen=True)
class Unmet:
    """A condition that a task does not meet, what exactly is missing, and a command that helps."""

    code: str
    message: str
    missing: list[str]
    hint: str


def unmet(ctx: Context, git: GitFacts, task: Task, given: Collection[str] = ()) -> list[Unmet]:
    """What the task still needs in order to be done, apart from the kinds of evidence `given`."""
    found = [
        open_children(ctx, task),
        _criteria(task),
        _approval(ctx, git, task),
        _evidence(ctx, task, given),
    ]
    return [each for each in found if each]


def require(
    ctx: Context, git: GitFacts, task: Task, *, force: bool = False, given: Collection[str] = ()
) -> list[str]:
    """Refuse unless the task can be done. Returns what `force` had to override."""
    needs = unmet(ctx, git, task, given)
    if blocking := [each for each in needs if not (force and each.code in _FORCEABLE)]:
        message = f"{task.id} cannot be done: {'; '.join(each.message for each in blocking)}"
        if all(each.code in _FORCEABLE for each in blocking):
            message += f". If that no longer applies: {task_command('done', task.id, '--force', '-m', 'WHY')}"
        elif force:
            message += ". That cannot be forced"
        missing = [item for each in blocking for item in each.missing]
        raise Refusal(Code(blocking[0].code), message, missing=missing, hint=blocking[0].hint)
    return [item for each in needs for item in each.missing]


def open_children(ctx: Context, task: Task) -> Unmet | None:
    if children := links.unfinished_children(ctx, task.id):
        return Unmet(
            Code.OPEN_CHILDREN, "it has unfinished children", children, task_command("why", children[0])
        )
    return None


def _criteria(task: Task) -> Unmet | None:
    unchecked = {number: each.text for number, each in enumerate(task.criteria) if not each.checked}
    if not unchecked:
        return None
    counted = "1 criterion is" if len(unchecked) == 1 else f"{len(unchecked)} criteria are"
    return Unmet(
        Code.UNCHECKED_CRITERIA,
        f"{counted} unchecked (check one only once it is true)",
        [f"criterion {number}: {text}" for number, text in unchecked.items()],
        task_command("check", task.id, numbers=list(unchecked)),
    )


def _approval(ctx: Context, git: GitFacts, task: Task) -> Unmet | None:
    if (reason := verdicts.outstanding(ctx, git, task)) is None:
        return None
    if ctx.actor.human:
        hint = task_command("approve", task.id)
    elif task.status in (Status.OPEN, Status.IN_PROGRESS):
        hint = task_command("review", task.id)
    else:
        hint = command("inbox")
    return Unmet(Code.NEEDS_APPROVAL, reason, ["approval"], hint)


def _evidence(ctx: Context, task: Task, given: Collection[str]) -> Unmet | None:
    if not (kinds := [kind for kind in gates.lacking(ctx, task) if kind not in given]):
        return None
    return Unmet(
        Code.MISSING_EVIDENCE,
        f"the gate {task.gate} lacks evidence of {', '.join(kinds)}",
        [f"evidence.{kind}" for kind in kinds],
        task_command("evidence", task.id, evidence=dict.fromkeys(kinds, "REF")),
    )
