"""The task that a fleet files when a base fails its own checks."""

from contextlib import suppress

from commission.core.editing import create
from commission.core.model import validation
from commission.core.model.context import Context
from commission.core.model.enums import Status, TaskType
from commission.core.model.fleets import Bounds, RedBase
from commission.core.model.records import Task
from commission.core.query import queue_entries, reads
from commission.core.query.projects import get_project
from commission.core.workflow import transitions
from commission.refusal import Refusal

_OF_BASE = "repairs r CROSS JOIN tasks t ON t.key = r.task WHERE t.project = :project AND r.base = :base"
_DESCRIPTION = """\
{name} fails its own checks at {commit}, so no other work can land on it. Find the cause and fix it. Do not \
weaken or remove a check.

{output}"""


def repair_task(ctx: Context, red: RedBase, bounds: Bounds) -> Task:
    """The task that is to repair a base. It is filed, within the fleet's bounds, unless there is one.

    A task for the same commit counts even if it is finished, so that a person who cancels it gets no second.
    """
    with ctx.store.read():
        if found := _existing(ctx, red):
            return found
    with ctx.write():
        if found := _existing(ctx, red):
            return found
        name = red.base.removeprefix("refs/heads/").removeprefix("refs/remotes/")
        output = "\n".join(f"    {line}" for line in red.failure.splitlines())
        has_parent = bounds.parent and not reads.show(ctx, bounds.parent).status.finished
        task = create.add(
            ctx,
            f"Make {name} pass its checks again"[: validation.TITLE],
            description=_DESCRIPTION.format(name=name, commit=red.commit[:10], output=output)[
                : validation.TEXT
            ],
            type=TaskType.BUG,
            priority=0,
            labels=bounds.labels,
            parent=bounds.parent if has_parent else None,
        )
        sql = "INSERT INTO repairs VALUES (:key, :base, :commit)"
        ctx.store.change(sql, key=reads.key_of(ctx, task.id), base=red.base, commit=red.commit)
        return task


def repaired_base(ctx: Context, task: str) -> str | None:
    """The base that a task was filed to repair. None for any other task."""
    row = ctx.store.row("SELECT base FROM repairs WHERE task = :key", key=reads.key_of(ctx, task))
    return str(row[0]) if row else None


def cancel_needless(ctx: Context, landed: str, base: str) -> None:
    """Cancel the repair tasks of a base that has just passed its checks with the task `landed`."""
    project = get_project(ctx, landed).key
    for task in reads.select(ctx, f"{_OF_BASE} AND t.closed_at IS NULL", project=project, base=base):
        if not queue_entries.is_pending(ctx, task.id):
            with suppress(Refusal), ctx.write():
                reason = f"Its base passes its checks again, since {landed} has landed"
                transitions.move(ctx, task, Status.CANCELLED, {"reason": reason})


def _existing(ctx: Context, red: RedBase) -> Task | None:
    source = f"{_OF_BASE} AND (t.closed_at IS NULL OR r.red_commit = :commit) ORDER BY t.key DESC LIMIT 1"
    found = reads.select(ctx, source, project=ctx.project().key, base=red.base, commit=red.commit)
    return next(iter(found), None)
