"""Projects: one for each repository, with a prefix for its task ids."""

import itertools
import re
import unicodedata
from dataclasses import replace
from typing import Any

from commission.core.model import validation
from commission.core.model.enums import Order
from commission.core.model.records import Context, Project
from commission.core.query import reads
from commission.refusal import Code, Refusal, command
from commission.text import name_patterns

_SELECT = "SELECT key, name, prefix, git_dir, root, selection, deploys FROM projects"


def all_projects(ctx: Context) -> list[Project]:
    return [_project(row) for row in ctx.store.rows(_SELECT)]


def find_project(ctx: Context, git_dir: str) -> Project | None:
    path = validation.text("the repository's path", git_dir, validation.TEXT)
    row = ctx.store.row(f"{_SELECT} WHERE git_dir = :path", path=path)
    return _project(row) if row else None


def get_project(ctx: Context, task: str) -> Project:
    sql = f"{_SELECT} WHERE key = (SELECT project FROM tasks t WHERE id = :id{reads.reached(ctx)})"
    if row := validation.is_text(task) and ctx.store.row(sql, id=task):
        return _project(row)
    raise reads.not_found(task)


def register_project(
    ctx: Context, git_dir: str | None, root: str | None, name: str, prefix: str | None = None
) -> Project:
    """One that is only reached through a server has no repository."""
    with ctx.store.write():
        if git_dir and (known := find_project(ctx, git_dir)):
            return known
        stem = prefix or _prefix_for(name)
        choices = itertools.chain([stem], (f"{stem}{number}" for number in itertools.count(2)))
        free = next(choice for choice in choices if not _owner(ctx, choice))
        (key,) = ctx.store.row(
            "INSERT INTO projects (name, prefix, git_dir, root, created_at)"
            " VALUES (:name, :prefix, :git_dir, :root, :now) RETURNING key",
            name=name,
            prefix=free,
            git_dir=git_dir,
            root=root,
            now=ctx.now(),
        )
    return Project(key, name, free, git_dir or "", root or "")


def move_project(ctx: Context, project: Project, git_dir: str, root: str) -> Project:
    with ctx.store.write():
        sql = "UPDATE projects SET git_dir = :git_dir, root = :root WHERE key = :key"
        ctx.store.change(sql, git_dir=git_dir, root=root, key=project.key)
    return replace(project, git_dir=git_dir, root=root)


def require_prefix(prefix: str) -> None:
    if not re.fullmatch(name_patterns.PREFIX, prefix):
        raise Refusal(
            Code.INVALID,
            f"{prefix!r} is not a prefix: use a letter, then up to 31 letters, digits or _, and no hyphen",
            hint=command("init", "--prefix", _prefix_for(prefix)),
        )


def set_prefix(ctx: Context, prefix: str) -> Project:
    """Choose the prefix of the caller's project. Tasks that exist keep their ids."""
    require_prefix(prefix)
    with ctx.store.write():
        project = ctx.project()
        owner = _owner(ctx, prefix)
        if owner and owner.key != project.key:
            raise Refusal(Code.INVALID, f"the prefix {prefix} belongs to {owner.root}", hint=command("init"))
        ctx.store.change(
            "UPDATE projects SET prefix = :prefix WHERE key = :key", prefix=prefix, key=project.key
        )
    return replace(project, prefix=prefix)


def _project(row: Any) -> Project:
    key, name, prefix, git_dir, root, order, deploys = row
    return Project(key, name, prefix, git_dir or "", root or "", Order(order), bool(deploys))


def _owner(ctx: Context, prefix: str) -> Project | None:
    # Ids become file names, and some file systems ignore case.
    row = ctx.store.row(f"{_SELECT} WHERE prefix = :prefix COLLATE NOCASE", prefix=prefix)
    return _project(row) if row else None


def _prefix_for(name: str) -> str:
    plain = re.sub(r"[^a-z0-9]", "", unicodedata.normalize("NFKD", name).lower())
    return plain.lstrip("0123456789")[:16] or "task"
