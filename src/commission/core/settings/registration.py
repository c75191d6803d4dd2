"""Registering a project, choosing its prefix, and following its repository to a new place."""

import itertools
import re
import unicodedata
from dataclasses import replace

from commission.core.model import validation
from commission.core.model.context import Context
from commission.core.model.records import Project
from commission.core.query.projects import find_project, with_prefix
from commission.refusal import Code, Refusal, command
from commission.text import name_patterns


def register_project(
    ctx: Context, git_dir: str | None, root: str | None, name: str, prefix: str | None = None
) -> Project:
    """Register a project under a free prefix, or return the project that `git_dir` already has.

    `git_dir` and `root` are None for a project that is only reached through a server.
    """
    with ctx.write():
        if git_dir and (known := find_project(ctx, git_dir)):
            return known
        stem = prefix or _prefix_for(name)
        choices = itertools.chain([stem], (f"{stem}{number}" for number in itertools.count(2)))
        free = next(choice for choice in choices if not with_prefix(ctx, choice))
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
    with ctx.write():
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
    with ctx.write():
        project = ctx.project()
        owner = with_prefix(ctx, prefix)
        if owner and owner.key != project.key:
            raise Refusal(Code.INVALID, f"the prefix {prefix} belongs to {owner.root}", hint=command("init"))
        ctx.store.change(
            "UPDATE projects SET prefix = :prefix WHERE key = :key", prefix=prefix, key=project.key
        )
    return replace(project, prefix=prefix)


def _prefix_for(name: str) -> str:
    plain = re.sub(r"[^a-z0-9]", "", unicodedata.normalize("NFKD", name).lower())
    return plain.lstrip("0123456789")[:16] or "task"


def create_project(ctx: Context, prefix: str, name: str | None) -> Project:
    """Make a project that has no repository, with exactly this prefix."""
    require_prefix(prefix)
    with ctx.write():
        made = register_project(
            ctx, None, None, validation.filled("the name", name or prefix, validation.NAME), prefix
        )
        if made.prefix != prefix:
            raise validation.invalid(f"the prefix {prefix} is taken", hint=command("token", "--help"))
    return made
