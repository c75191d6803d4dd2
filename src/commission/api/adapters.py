"""Wrappers that suit core's calls to untyped callers: they take flat arguments, and page each list by a cursor."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar, Unpack

from commission.api.tenancy import RequestContext
from commission.core.editing import plans
from commission.core.editing.plans import Applied, Plan
from commission.core.model import validation
from commission.core.model.context import Context
from commission.core.model.git_facts import GitFacts, needs_git
from commission.core.model.inputs import Where
from commission.core.model.records import Project
from commission.core.query import lists
from commission.core.query.lists import Page
from commission.core.query.search import search as find
from commission.core.settings import registration
from commission.core.views import boards
from commission.core.views.boards import Board

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class ProjectView:
    prefix: str
    name: str


@needs_git(lambda ctx, dry_run=False, **plan: plans.apply.needs(ctx, plan))
def apply(ctx: Context, git: GitFacts, *, dry_run: bool = False, **plan: Unpack[Plan]) -> Applied:
    """File new tasks, which name each other by `ref`, then make edits: all of it, or nothing."""
    return plans.apply.run(ctx, git, plan, dry_run=dry_run)


def board(ctx: Context, *, limit: int, **where: Unpack[Where]) -> Board:
    """The board: the unfinished tasks by column, and the latest finished ones."""
    return boards.board(ctx, limit=limit, where=where)


def ready(ctx: Context, *, limit: int, cursor: str | None = None, **where: Unpack[Where]) -> Page:
    """A page of the frontier."""
    return lists.page(ctx, limit=limit, cursor=cursor, **where | {"ready": True})


def search(ctx: Context, text: str, *, limit: int, cursor: str | None = None) -> Page:
    """A page of the tasks that have all the words."""
    return Page(*part(find(ctx, text, limit=_offset(cursor) + limit + 1), limit, cursor))


def projects(ctx: RequestContext) -> list[ProjectView]:
    """The projects that the token reaches."""
    return list(map(_view, ctx.projects()))


def create_project(ctx: RequestContext, prefix: str, *, name: str | None = None) -> ProjectView:
    """Make a project that has no repository."""
    return _view(registration.create_project(ctx, prefix, name))


def part(items: Sequence[_Item], limit: int, cursor: str | None) -> tuple[list[_Item], str | None]:
    """Return one page of a list, and the cursor of the next page, which is None after the last."""
    end = _offset(cursor) + limit
    return list(items[end - limit : end]), str(end) if len(items) > end else None


def _offset(cursor: str | None) -> int:
    if cursor is not None and not (cursor.isascii() and cursor.isdecimal() and len(cursor) < 9):
        raise validation.invalid(f"{cursor[:80]!a} is not a cursor of this list")
    return int(cursor or 0)


def _view(project: Project) -> ProjectView:
    return ProjectView(project.prefix, project.name)
