"""Calls whose own signatures do not suit an untyped caller: flat arguments, and a cursor for each list."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar, Unpack

from commission import core
from commission.core import Context, Project, boards, limits, plans
from commission.core.boards import Board
from commission.core.lists import Page
from commission.core.plans import Applied, Plan
from commission.core.search import search as find
from commission.core.shapes import Where
from commission.orchestrator import hosting
from commission.orchestrator.hosting import Visit

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class ProjectView:
    prefix: str
    name: str


def apply(ctx: Context, *, dry_run: bool = False, **plan: Unpack[Plan]) -> Applied:
    """File new tasks, which name each other by `ref`, then make edits: all of it, or nothing."""
    return plans.apply(ctx, plan, dry_run=dry_run)


def board(ctx: Context, *, limit: int, **where: Unpack[Where]) -> Board:
    """Each unfinished task in its one column."""
    return boards.board(ctx, limit=limit, where=where)


def ready(ctx: Context, *, limit: int, cursor: str | None = None, **where: Unpack[Where]) -> Page:
    """A page of the frontier."""
    return core.page(ctx, limit=limit, cursor=cursor, **where | {"ready": True})


def search(ctx: Context, text: str, *, limit: int, cursor: str | None = None) -> Page:
    """A page of the tasks that have all the words."""
    return Page(*part(find(ctx, text, limit=_offset(cursor) + limit + 1), limit, cursor))


def projects(visit: Visit) -> list[ProjectView]:
    """The projects that the token reaches."""
    return list(map(_view, visit.projects()))


def create_project(visit: Visit, prefix: str, *, name: str | None = None) -> ProjectView:
    """Make a project that has no repository."""
    return _view(hosting.create_project(visit, prefix, name=name))


def part(items: Sequence[_Item], limit: int, cursor: str | None) -> tuple[list[_Item], str | None]:
    """One page of a list, and the cursor of the next."""
    end = _offset(cursor) + limit
    return list(items[end - limit : end]), str(end) if len(items) > end else None


def _offset(cursor: str | None) -> int:
    if cursor is not None and not (cursor.isascii() and cursor.isdecimal() and len(cursor) < 9):
        raise limits.invalid(f"{cursor[:80]!a} is not a cursor of this list")
    return int(cursor or 0)


def _view(project: Project) -> ProjectView:
    return ProjectView(project.prefix, project.name)
