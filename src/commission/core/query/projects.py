"""Looking projects up. Each repository has one, with a prefix for its task ids."""

from typing import Any

from commission.core.model import validation
from commission.core.model.context import Context
from commission.core.model.enums import Order
from commission.core.model.records import Project
from commission.core.query import reads
from commission.db import Store

_SELECT = "SELECT key, name, prefix, git_dir, root, selection, deploys FROM projects"


def all_projects(ctx: Context) -> list[Project]:
    return in_store(ctx.store)


def in_store(store: Store) -> list[Project]:
    return [_project(row) for row in store.rows(_SELECT)]


def find_project(ctx: Context, git_dir: str) -> Project | None:
    path = validation.text("the repository's path", git_dir, validation.TEXT)
    row = ctx.store.row(f"{_SELECT} WHERE git_dir = :path", path=path)
    return _project(row) if row else None


def get_project(ctx: Context, task: str) -> Project:
    """The project that a task belongs to."""
    sql = f"{_SELECT} WHERE key = (SELECT project FROM tasks t WHERE id = :id{reads.reached(ctx)})"
    if row := validation.is_text(task) and ctx.store.row(sql, id=task):
        return _project(row)
    raise reads.not_found(task)


def _project(row: Any) -> Project:
    key, name, prefix, git_dir, root, order, deploys = row
    return Project(key, name, prefix, git_dir or "", root or "", Order(order), bool(deploys))


def with_prefix(ctx: Context, prefix: str) -> Project | None:
    # Ids become file names, and some file systems ignore case.
    row = ctx.store.row(f"{_SELECT} WHERE prefix = :prefix COLLATE NOCASE", prefix=prefix)
    return _project(row) if row else None
