"""Functions that only MCP tools call, and the shortened results that those tools return."""

from typing import Any, Unpack

from commission.api import adapters
from commission.core.model.context import Context
from commission.core.model.git_facts import NO_NEEDS, GitFacts, needs_git
from commission.core.model.inputs import Where
from commission.core.model.records import Task
from commission.core.query import lists
from commission.core.query.lists import Page
from commission.core.views import agent_context, details
from commission.core.workflow import claims, verdicts
from commission.orchestrator.context.session import Session
from commission.orchestrator.inspect import workspace_views

PAGE = 20
PRIMER = """\
# commission
Several agents share these tasks. Each task goes to one agent at a time.

1. commission_workspace_up claims the best ready task and gives the path of its own git worktree. Work only there. \
(commission_next with claim=true claims without a worktree.)
2. commission_bundle has all you need for it.
3. Work and commit. commission_note records progress for whoever comes next.
4. commission_check ticks criteria (from 0) once they are true. commission_evidence attaches what a gate asks for.
5. commission_transition to "done". If a person has to approve, to "review", and stop.
Cannot finish? Leave a note, then commission_release.

- commission_add files work that you find. commission_ask puts a decision to a person: do not guess.
- A refusal changed nothing. It lists what is `missing`, and its `hint` names a tool that helps. Do not work around it.
- To repeat a call is safe, and gives the first answer. For a second task or note that is the same, pass a new \
idempotency_key.
- Where a text says `commission WORD`, use the tool commission_WORD; for done and review, commission_transition.
"""


_IN_BRIEF = ("id", "title", "status", "priority", "type", "version", "ready", "blocked")


def prime(ctx: Context) -> str:
    return agent_context.prime(ctx, PRIMER)


@needs_git(lambda ctx, claim=False, **_: claims.claim_next.needs(ctx) if claim else NO_NEEDS)
def _next(
    ctx: Context, git: GitFacts, *, claim: bool = False, lease: float | None = None, **where: Unpack[Where]
) -> Task:
    return claims.claim_next.run(ctx, git, lease, **where) if claim else lists.next_task(ctx, **where)


# Stored receipts know the function by the name that it was defined under.
next_task = _next


@needs_git(verdicts.about_task)
def show(ctx: Context, git: GitFacts, task: str, *, cursor: str | None = None) -> dict[str, Any]:
    found = details.detail.run(ctx, git, task)
    latest, earlier = adapters.part(found.comments[::-1], PAGE, cursor)
    return {**vars(found), "comments": latest[::-1], "next": earlier}


def workspaces(session: Session, *, cursor: str | None = None) -> dict[str, Any]:
    listed, following = adapters.part(workspace_views.listing(session), PAGE, cursor)
    return {"workspaces": listed, "next": following}


def conflicts(session: Session, *, cursor: str | None = None) -> dict[str, Any]:
    listed, following = adapters.part(workspace_views.conflicts(session), PAGE, cursor)
    return {"conflicts": listed, "next": following}


def in_brief(page: Page) -> dict[str, Any]:
    """Shorten a page of tasks to the few fields that an agent needs in a list."""
    rows = [
        {name: getattr(task, name) for name in _IN_BRIEF}
        | ({"holder": task.claim.actor} if task.claim else {})
        for task in page.tasks
    ]
    return {"tasks": rows, "next": page.next}
