"""Every change to a task's row goes through here, and raises its version by one."""

from commission.core.model.context import Context
from commission.core.model.records import Task
from commission.db import Value
from commission.refusal import Code, Refusal, task_command


def require(task: Task, version: int | None) -> None:
    if version is not None and version != task.version:
        raise Refusal(
            Code.VERSION_CONFLICT,
            f"{task.id} is at version {task.version}, not {version}: it has changed since you read it",
            hint=task_command("show", task.id),
        )


def advance(ctx: Context, task: Task, *, revised: bool = False, **columns: Value) -> None:
    """Write to the task as it was read. `revised` says that an approval of it no longer holds."""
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
