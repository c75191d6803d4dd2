"""Every change to a task's row goes through here, and raises its version by one."""

from commission.core.model.context import Context
from commission.core.model.records import Task
from commission.db import Value
from commission.refusal import Code, Refusal, task_command


def require(task: Task, version: int | None) -> None:
    """Refuse if the caller expects a version and the task is at a different one."""
    if version is not None and version != task.version:
        raise Refusal(
            Code.VERSION_CONFLICT,
            f"{task.id} is at version {task.version}, not {version}: it has changed since you read it",
            hint=task_command("show", task.id),
        )


def advance(ctx: Context, task: Task, *, revised: bool = False, **columns: Value) -> None:
    """Set columns of a task and raise its version. Refuses if the task has changed since it was read.

    `revised` marks a change of content, which makes any earlier approval stale.
    """
    settings = "".join(f", {name} = :{name}" for name in columns) + (
        ", revised = :read + 1" if revised else ""
    )
    ctx.store.change_one(
        f"UPDATE tasks SET version = :read + 1, updated_at = :now{settings} WHERE id = :id AND version = :read",
        Code.VERSION_CONFLICT,
        task.id,
        id=task.id,
        read=task.version,
        now=ctx.now(),
        **columns,
    )
