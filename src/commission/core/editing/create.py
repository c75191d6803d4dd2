"""Filing a task."""

from typing import Unpack

from commission.core.graph import attachments, columns, cycles, links, search_index
from commission.core.history import events
from commission.core.model import refusals, validation
from commission.core.model.context import Context
from commission.core.model.enums import EventType
from commission.core.model.inputs import Fields, NewTask
from commission.core.model.records import Project, Task
from commission.core.query import reads
from commission.core.query.projects import get_project


def add(ctx: Context, title: str, **fields: Unpack[Fields]) -> Task:
    """File a task in the caller's project, or in its parent's."""
    return _add(ctx, NewTask(title=title, **fields), scratch=False)


def add_scratch(ctx: Context, title: str) -> Task:
    """File a scratch task: a placeholder for a workspace that was requested without a task.

    A scratch task is never ready.
    """
    return _add(ctx, NewTask(title=title), scratch=True)


def _add(ctx: Context, new: NewTask, *, scratch: bool) -> Task:
    validation.known(new, NewTask)
    with ctx.write():
        project = project_for(ctx, new.get("parent"))
        wanted = links.wanted(new)
        # Check the link targets before the new id exists. Otherwise a mistyped target could name the new
        # task.
        for link in wanted:
            reads.key_of(ctx, link["task"])
        task = new_id(ctx, project)
        key = insert(ctx, task, project, new, at=ctx.now(), scratch=scratch)
        # Only its parent can wait on a new task, so without a parent its links cannot form a cycle.
        if links.add(ctx, task, wanted) and new.get("parent"):
            cycles.require_none(ctx, [key])
        search_index.update(ctx, [key])
        return reads.show(ctx, task)


def project_for(ctx: Context, parent: str | None) -> Project:
    """The project of a new task: the caller's, or its parent's. A finished parent is refused."""
    if parent is None:
        return ctx.project()
    refusals.require_unfinished(reads.show(ctx, parent), "take a child")
    return get_project(ctx, parent)


def new_id(ctx: Context, project: Project) -> str:
    """Allocate the project's next task id, skipping any id that an imported task already has."""
    while True:
        (task,) = ctx.store.row(
            "UPDATE projects SET last_number = last_number + 1 WHERE key = :key"
            " RETURNING prefix || '-' || last_number",
            key=project.key,
        )
        if not ctx.store.row("SELECT 1 FROM tasks WHERE id = :id", id=task):
            return str(task)


def insert(ctx: Context, task: str, project: Project, new: NewTask, *, at: int, scratch: bool = False) -> int:
    """Insert a task and return its key. The caller adds its links and updates the search index."""
    row = columns.of(ctx, project, new) | {
        "id": task,
        "project": project.key,
        "scratch": scratch,
        "created_at": at,
        "updated_at": at,
        "filed_by": validation.actor(ctx),
        "filed_model": events.model(ctx),
    }
    ctx.store.change(f"INSERT INTO tasks ({', '.join(row)}) VALUES (:{', :'.join(row)})", **row)
    key = ctx.store.connection.last_insert_rowid()
    attachments.add_labels(ctx, key, new.get("labels", ()))
    attachments.add_urls(ctx, key, new.get("urls", ()))
    events.record(
        ctx, task, EventType.CREATED, title=row["title"], parent=new.get("parent"), after=new.get("after")
    )
    return key
