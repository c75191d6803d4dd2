"""What a project's policy means for a task `t`, as SQL, and who may therefore take it."""

from commission.core.model.records import Context, Task
from commission.refusal import Code, Refusal, command


def _applies(effect: str) -> str:
    return f"""t.{effect} OR NOT t.scratch AND EXISTS (
        SELECT 1 FROM rules r WHERE r.project = t.project AND r.effect = '{effect}' AND CASE r.attribute
            WHEN 'type' THEN t.type = r.value
            WHEN 'priority' THEN t.priority = r.value + 0
            WHEN 'label' THEN EXISTS (SELECT 1 FROM labels WHERE task = t.key AND label = r.value)
            ELSE 1
        END
    )"""


HUMAN_ONLY = f"({_applies('human_only')})"
# An approval that nobody asked for binds all the same: what was approved is what gets finished.
NEEDS_APPROVAL = (
    f"({_applies('needs_approval')} OR EXISTS (SELECT 1 FROM approvals WHERE task = t.key AND approved))"
)


def may_take(ctx: Context) -> str:
    """SQL that needs the caller's name as `:actor`."""
    return "(NOT t.owner_only OR t.owner = :actor)" + ("" if ctx.actor.human else f" AND NOT {HUMAN_ONLY}")


def exclusion(ctx: Context, task: Task) -> Refusal | None:
    """Why the caller may not take this task, if that is so."""
    if task.human_only and not ctx.actor.human:
        return not_human(ctx, f"take {task.id}", command("ready", "--mine"))
    if task.owner_only and task.owner != ctx.actor.name:
        message = f"only its owner, {task.owner}, can take {task.id}"
        return Refusal(Code.OWNER_ONLY, message, hint=command("ready", "--mine"))
    return None


def require_human(ctx: Context, action: str, hint: str) -> None:
    if not ctx.actor.human:
        raise not_human(ctx, action, hint)


def not_human(ctx: Context, action: str, hint: str) -> Refusal:
    return Refusal(
        Code.HUMAN_ONLY,
        f"only a person can {action}, and {ctx.actor.name} counts as a program",
        missing=['with COMMISSION_ACTOR set, "actors": {"NAME": "human"} in .commission.json'],
        hint=hint,
    )


def require_not_loosened(ctx: Context, before: Task, after: Task) -> None:
    """An agent cannot edit its way around a person, not even by dropping the label that a rule names."""
    owners_own = before.owner == ctx.actor.name
    if before.needs_approval > after.needs_approval or before.human_only > after.human_only:
        action = f"lift the need for a person from {before.id}"
    elif before.owner_only and not owners_own and (before.owner != after.owner or not after.owner_only):
        action = f"take {before.id} away from {before.owner}"
    else:
        return
    require_human(ctx, action, command("why", before.id))
