"""Filing a task."""

from collections.abc import Sequence

from commission.core import events, limits, links, reads
from commission.core.model import Context, Project, Task, TaskType
from commission.core.projects import get_project
from commission.core.transitions import require_unfinished


def add(
    ctx: Context,
    title: str,
    *,
    description: str = "",
    priority: int = 2,
    task_type: TaskType = TaskType.TASK,
    parent: str | None = None,
    after: Sequence[str] = (),
    scratch: bool = False,
) -> Task:
    """File a task. A scratch task stands for a workspace that was asked for alone, and is never ready."""
    title = limits.text("the title", title.strip(), limits.TITLE)
    if not title:
        raise limits.invalid("a task needs a title")
    if priority not in range(5):
        raise limits.invalid("the priority runs from 0, the most urgent, to 4")
    if len(after) > limits.LINKS:
        raise limits.invalid(f"a task can be given at most {limits.LINKS} blockers at once")
    with ctx.store.write():
        if parent is not None:
            require_unfinished(reads.show(ctx, parent), "take a child")
        project = ctx.project() if parent is None else get_project(ctx, parent)
        task = _new_id(ctx, project)
        ctx.store.change(
            """INSERT INTO tasks (id, project, title, description, type, priority, parent, scratch,
                                  created_at, updated_at)
            VALUES (:id, :project, :title, :description, :type, :priority,
                    (SELECT key FROM tasks WHERE id = :parent), :scratch, :now, :now)""",
            id=task,
            project=project.key,
            title=title,
            description=limits.text("the description", description, limits.TEXT),
            type=task_type.value,
            priority=priority,
            parent=parent,
            scratch=scratch,
            now=ctx.now(),
        )
        for blocker in after:
            if blocker == task:
                raise reads.not_found(blocker)
            links.link(ctx, task, blocker)
        events.record(ctx, task, "created", title=title, parent=parent, after=list(after) or None)
        return reads.show(ctx, task)


def _new_id(ctx: Context, project: Project) -> str:
    while True:
        (task,) = ctx.store.row(
            "UPDATE projects SET last_number = last_number + 1 WHERE key = :key"
            " RETURNING prefix || '-' || last_number",
            key=project.key,
        )
        if not ctx.store.row("SELECT 1 FROM tasks WHERE id = :id", id=task):
            return str(task)
