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
    """File a task that stands for a workspace that was asked for alone. It is never ready."""
    return _add(ctx, NewTask(title=title), scratch=True)


def _add(ctx: Context, new: NewTask, *, scratch: bool) -> Task:
    validation.known(new, NewTask)
    with ctx.write():
        project = project_for(ctx, new.get("parent"))
        wanted = links.wanted(new)
        # Before the new id exists, or a mistyped one could name the task itself.
        for link in wanted:
            reads.key_of(ctx, link["task"])
        task = new_id(ctx, project)
        key = insert(ctx, task, project, new, at=ctx.now(), scratch=scratch)
        # Nothing waits on a new task, except through a parent.
        if links.add(ctx, task, wanted) and new.get("parent"):
            cycles.require_none(ctx, [key])
        search_index.update(ctx, [key])
        return reads.show(ctx, task)


def project_for(ctx: Context, parent: str | None) -> Project:
    if parent is None:
        return ctx.project()
    refusals.require_unfinished(reads.show(ctx, parent), "take a child")
    return get_project(ctx, parent)


def new_id(ctx: Context, project: Project) -> str:
    """The next number that no task has. One that was brought in from elsewhere may."""
    while True:
        (task,) = ctx.store.row(
            "UPDATE projects SET last_number = last_number + 1 WHERE key = :key"
            " RETURNING prefix || '-' || last_number",
            key=project.key,
        )
        if not ctx.store.row("SELECT 1 FROM tasks WHERE id = :id", id=task):
            return str(task)


def insert(ctx: Context, task: str, project: Project, new: NewTask, *, at: int, scratch: bool = False) -> int:
    """Write a task with all but its links and its place in the search index. Returns its key."""
    row = columns.of(ctx, project, new) | {
        "id": task,
        "project": project.key,
        "scratch": scratch,
        "created_at": at,
        "updated_at": at,
        "filed_by": events.actor(ctx),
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
