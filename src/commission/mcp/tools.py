"""The tools: an agent's whole loop, and nothing that is a person's to do. Every word here costs each agent context."""

from collections.abc import Callable, Collection, Mapping
from enum import Enum, auto
from typing import Any, Unpack

from commission import library as c
from commission.api import adapters
from commission.api.operations import Operation
from commission.core.model.inputs import Where
from commission.core.model.records import Context, Task
from commission.core.query.lists import Page
from commission.core.views import agent_context
from commission.orchestrator.agents import mcp_workspaces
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
_FILTERS = ("labels", "type", "under")
_IN_BRIEF = ("id", "title", "status", "priority", "type", "version", "ready", "blocked")


class Effect(Enum):
    READS = auto()
    # Under a receipt, so that a repeat gets the first answer.
    WRITES = auto()
    # In a process of its own, on this machine. To repeat one is safe by its nature.
    RUNS = auto()


class Tool:
    def __init__(
        self,
        name: str,
        effect: Effect,
        call: Callable[..., Any],
        description: str,
        *,
        only: Collection[str] | None = None,
        omit: Collection[str] = (),
        render: Callable[[Any], object] = lambda result: result,
    ) -> None:
        self.name = f"commission_{name}"
        self.effect, self.description, self.render = effect, description, render
        self.operation = Operation(call, only=only, omit=omit, page=PAGE)

    def effect_of(self, arguments: Mapping[str, Any]) -> Effect:
        only_looks = "claim" in self.operation.arguments and not arguments.get("claim")
        return Effect.READS if only_looks else self.effect


def _prime(ctx: Context) -> str:
    return agent_context.prime(ctx, PRIMER)


def _next(ctx: Context, *, claim: bool = False, lease: float | None = None, **where: Unpack[Where]) -> Task:
    return c.claim_next(ctx, lease, **where) if claim else c.next_task(ctx, **where)


def _show(ctx: Context, task: str, *, cursor: str | None = None) -> dict[str, Any]:
    found = c.detail(ctx, task)
    latest, earlier = adapters.part(found.comments[::-1], PAGE, cursor)
    return {**vars(found), "comments": latest[::-1], "next": earlier}


def _workspaces(session: Session, *, cursor: str | None = None) -> dict[str, Any]:
    return dict(
        zip(
            ("workspaces", "next"), adapters.part(workspace_views.listing(session), PAGE, cursor), strict=True
        )
    )


def _conflicts(session: Session, *, cursor: str | None = None) -> dict[str, Any]:
    return dict(
        zip(
            ("conflicts", "next"),
            adapters.part(workspace_views.conflicts(session), PAGE, cursor),
            strict=True,
        )
    )


def _in_brief(page: Page) -> dict[str, Any]:
    rows = [
        {name: getattr(task, name) for name in _IN_BRIEF}
        | ({"holder": task.claim.actor} if task.claim else {})
        for task in page.tasks
    ]
    return {"tasks": rows, "next": page.next}


READS, WRITES, RUNS = Effect
_EDITABLE = (
    "id", "if_version", "title", "description", "acceptance", "notes", "design", "priority", "parent", "after",
    "unlink", "labels", "remove_labels", "criteria", "touches", "fields", "metadata",
)  # fmt: skip
_RARE = ("estimate_minutes", "owner_only", "urls")

TOOLS = (
    Tool("prime", READS, _prime, "Start here: how to work with these tasks."),
    Tool(
        "next", WRITES, _next, "The best ready task; claim=true takes it.", only=["claim", "lease", *_FILTERS]
    ),
    Tool("claim", WRITES, c.claim, "Take a task. lease is in seconds.", omit=["helper"]),
    Tool("heartbeat", WRITES, c.heartbeat, "Renew your claim.", omit=["lease"]),
    Tool("release", WRITES, c.release, "Give a task back."),
    Tool(
        "bundle",
        READS,
        c.bundle,
        "All you need to start a task.",
        only=["id"],
        render=lambda found: found.text,
    ),
    Tool("show", READS, _show, "A task, with its latest comments."),
    Tool("why", READS, c.why, "What keeps a task from starting or finishing."),
    Tool(
        "list",
        READS,
        c.page,
        "Unfinished tasks. Pass a result's next as cursor.",
        only=["ready", "status", "holder", "limit", "cursor", *_FILTERS],
        render=_in_brief,
    ),
    Tool("search", READS, adapters.search, "Find tasks by words.", render=_in_brief),
    Tool(
        "add",
        WRITES,
        c.add,
        "File a task. Priority 0 is highest; after = blockers; touches = globs.",
        omit=_RARE,
    ),
    Tool(
        "apply",
        WRITES,
        adapters.apply,
        "All or nothing. tasks: as in add, each with a ref that others may name as parent or after. edits: as in edit.",
    ),
    Tool(
        "edit",
        WRITES,
        c.edit,
        "Change a task. Lists are added to.",
        only=_EDITABLE,
    ),
    Tool("note", WRITES, c.note, "Add a comment.", omit=["helper", "work"]),
    Tool("check", WRITES, c.check, "Tick criteria, numbered from 0."),
    Tool("evidence", WRITES, c.attach, "Attach evidence, such as kind test or commit."),
    Tool("ask", WRITES, c.ask, "Put a question to a person."),
    Tool(
        "transition",
        WRITES,
        c.transition,
        "Change status. Cancelling and force need a reason.",
        omit=["link", "duplicate_of"],
    ),
    Tool(
        "workspace_up",
        RUNS,
        mcp_workspaces.up,
        "Claim a task (id, new title, or else the next) and get its worktree.",
    ),
    Tool(
        "workspace_down",
        RUNS,
        mcp_workspaces.down,
        "Remove a worktree. Commits stay; force sets unsaved work aside.",
    ),
    Tool("workspace_list", READS, _workspaces, "The worktrees."),
    Tool("workspace_conflicts", READS, _conflicts, "Worktrees that will conflict."),
)
