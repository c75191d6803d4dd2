"""A project's policy as SQL conditions on a task `t`, and the checks of who may take a task."""

from commission.core.model import refusals, validation
from commission.core.model.context import Context
from commission.core.model.records import Task
from commission.refusal import Code, Refusal, command, task_command


def _applies(effect: str) -> str:
    """SQL that is true if the task has the flag `effect` itself, or a rule of its project gives it the flag."""
    return f"""t.{effect} OR NOT t.scratch AND EXISTS (
        SELECT 1 FROM rules r WHERE r.project = t.project AND r.effect = '{effect}' AND CASE r.attribute
            WHEN 'type' THEN t.type = r.value
            WHEN 'priority' THEN t.priority = r.value + 0
            WHEN 'label' THEN EXISTS (SELECT 1 FROM labels WHERE task = t.key AND label = r.value)
            ELSE 1
        END
    )"""


HUMAN_ONLY = f"({_applies('human_only')})"
# A task that has ever been approved needs a valid approval, even if neither it nor the policy asks for one.
# That way only the work that was approved gets finished.
NEEDS_APPROVAL = (
    f"({_applies('needs_approval')} OR EXISTS (SELECT 1 FROM approvals WHERE task = t.key AND approved))"
)


def may_take(ctx: Context) -> str:
    """SQL that is true if the caller may take the task. It needs the caller's name as `:actor`."""
    return " AND ".join(f"NOT {condition}" for condition in _restrictions(ctx).values())


def exclusion(ctx: Context, task: Task) -> Refusal | None:
    """The refusal that says why the caller may not take this task, or None if the caller may."""
    cases = " ".join(f"WHEN {condition} THEN '{code}'" for code, condition in _restrictions(ctx).items())
    sql = f"SELECT CASE {cases} END FROM tasks t WHERE t.id = :id"
    (code,) = ctx.store.row(sql, id=task.id, actor=validation.actor(ctx))
    if code is None:
        return None
    hint = command("ready", "--mine")
    if code == Code.HUMAN_ONLY:
        return refusals.not_human(ctx.actor, f"take {task.id}", hint)
    return Refusal(Code.OWNER_ONLY, f"only its owner, {task.owner}, can take {task.id}", hint=hint)


def _restrictions(ctx: Context) -> dict[Code, str]:
    """Map each refusal code to SQL that is true if the task is reserved for someone other than the caller.

    This is the only definition of who may take a task.
    """
    for_people = {} if ctx.actor.human else {Code.HUMAN_ONLY: HUMAN_ONLY}
    return for_people | {Code.OWNER_ONLY: "(t.owner_only AND t.owner <> :actor)"}


def require_not_loosened(ctx: Context, before: Task, after: Task) -> None:
    """Refuse an agent's edit that lifts a task's need for a person, or takes an owner-only task from its owner.

    It compares the task before and after the edit, so it also catches removing a label that a rule names.
    """
    caller_is_owner = before.owner == ctx.actor.name
    if before.needs_approval > after.needs_approval or before.human_only > after.human_only:
        action = f"lift the need for a person from {before.id}"
    elif before.owner_only and not caller_is_owner and (before.owner != after.owner or not after.owner_only):
        action = f"take {before.id} away from {before.owner}"
    else:
        return
    refusals.require_human(ctx.actor, action, task_command("why", before.id))
