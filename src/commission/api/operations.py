"""Every operation of the library, the HTTP API, the MCP server and the web view, each declared once.

A declaration names the function, its effect, and how it appears on each surface. Its arguments and its
result come from the function's signature. A declaration that is given a name here is a function of the library.
"""

from typing import TYPE_CHECKING

from commission.api import adapters, paged_backups, tool_adapters
from commission.api.declarations import Effect, Form, Route, Table, Tool
from commission.core.editing import create, edits, plans
from commission.core.history import log as event_log
from commission.core.query import field_values, lists, reads, search as full_text
from commission.core.settings import custom_fields, gates, policy as policies
from commission.core.transfer import backups
from commission.core.transfer.beads import exporter, importer
from commission.core.views import (
    agent_context,
    batches as batch_view,
    board_markdown,
    boards,
    details,
    divergences as divergence_view,
    explanations,
    inbox as inbox_view,
    reports,
)
from commission.core.workflow import approvals, claims, delivery, holds, questions, transitions
from commission.orchestrator.agents import mcp_workspaces
from commission.orchestrator.inspect import bundles, queue_view, reviews, workspace_views

TABLE = Table()
_declare = TABLE.declare
_QUICK, _READ, _WRITE, _HOOKS = Effect.QUICK_READ, Effect.READ, Effect.WRITE, Effect.RUNS_HOOKS

# These narrow the arguments that MCP tools offer, since listing all would take too much of an agent's
# context.
_FILTERS = ("labels", "type", "under")
_RARE = ("estimate_minutes", "owner_only", "urls")
_EDITABLE = (
    "id", "if_version", "title", "description", "acceptance", "notes", "design", "priority", "parent", "after",
    "unlink", "labels", "remove_labels", "criteria", "touches", "fields", "metadata",
)  # fmt: skip

# Starting on a task. Agents see the tools in the order in which they are declared here.

prime = _declare(agent_context.prime, _READ, Route("GET /prime", omit=["primer"]))
_declare(tool_adapters.prime, _READ, Tool("prime", "Start here: how to work with these tasks."))
next_task = _declare(lists.next_task, _QUICK, Route("GET /next", omit=["skip", "ready", "mine"]))
claim_next = _declare(claims.claim_next, _WRITE, Route("POST /next", omit=["ready", "mine"]))
_declare(
    tool_adapters.next_task,
    _WRITE,
    Tool(
        "next",
        "The best ready task; claim=true takes it.",
        only=["claim", "lease", *_FILTERS],
        shows_key=True,
        writes_only_with="claim",
    ),
)
claim = _declare(
    claims.claim,
    _WRITE,
    Route("POST /tasks/{id}/claim"),
    Tool("claim", "Take a task. lease is in seconds.", omit=["helper"]),
)
heartbeat = _declare(
    claims.heartbeat,
    _WRITE,
    Route("POST /tasks/{id}/heartbeat"),
    # On stdio the server renews its client's claims by itself.
    Tool("heartbeat", "Renew your claim.", omit=["lease"], on_stdio=False),
)
release = _declare(
    claims.release, _WRITE, Route("POST /tasks/{id}/release"), Tool("release", "Give a task back.")
)
bundle = _declare(
    bundles.bundle,
    _READ,
    Route("GET /tasks/{id}/bundle", omit=["last_step"]),
    Tool("bundle", "All you need to start a task.", only=["id"], render=lambda found: found.text),
)

# Reading

show = _declare(reads.show, _QUICK)
detail = _declare(details.detail, _QUICK, Route("GET /tasks/{id}"))
_declare(tool_adapters.show, _QUICK, Tool("show", "A task, with its latest comments."))
why = _declare(
    explanations.why,
    _READ,
    Route("GET /tasks/{id}/why"),
    Tool("why", "What keeps a task from starting or finishing."),
)
list_tasks = _declare(lists.list_tasks, _READ)
page = _declare(
    lists.page,
    _QUICK,
    Route("GET /tasks"),
    Tool(
        "list",
        "Unfinished tasks. Pass a result's next as cursor.",
        only=["ready", "status", "holder", "limit", "cursor", *_FILTERS],
        render=tool_adapters.in_brief,
    ),
)
ready = _declare(lists.ready, _READ)
_declare(adapters.ready, _QUICK, Route("GET /ready", omit=["ready"]))
search = _declare(full_text.search, _READ)
_declare(
    adapters.search,
    _READ,
    Route("GET /search"),
    Tool("search", "Find tasks by words.", render=tool_adapters.in_brief),
)
log = _declare(event_log.log, _QUICK, Route("GET /tasks/{id}/log"), Route("GET /log", omit=["id"]))
changes = _declare(event_log.changes, _READ, Route("GET /changes"))

# Filing and changing

add = _declare(
    create.add,
    _WRITE,
    Route("POST /tasks", status=201),
    Tool(
        "add",
        "File a task. Priority 0 is highest; after = blockers; touches = globs.",
        omit=_RARE,
        shows_key=True,
    ),
)
apply = _declare(plans.apply, _WRITE)
_declare(
    adapters.apply,
    _WRITE,
    Route("POST /apply"),
    Tool(
        "apply",
        "All or nothing. tasks: as in add, each with a ref that others may name as parent or after. edits: as in edit.",
        shows_key=True,
    ),
)
edit = _declare(
    edits.edit,
    _WRITE,
    Route("PATCH /tasks/{id}"),
    Tool("edit", "Change a task. Lists are added to.", only=_EDITABLE),
)
add_link = _declare(edits.add_link, _WRITE, Route("POST /tasks/{id}/links"))
remove_link = _declare(edits.remove_link, _WRITE, Route("DELETE /tasks/{id}/links/{target}"))
hold = _declare(holds.hold, _WRITE, Route("POST /tasks/{id}/hold"))
resume = _declare(holds.resume, _WRITE, Route("DELETE /tasks/{id}/hold"))

# Working on a task

note = _declare(
    edits.note,
    _WRITE,
    Route("POST /tasks/{id}/comments"),
    Tool("note", "Add a comment.", omit=["helper", "work"], shows_key=True),
    Form("note", only=["id", "text"]),
)
check = _declare(
    edits.check, _WRITE, Route("POST /tasks/{id}/check"), Tool("check", "Tick criteria, numbered from 0.")
)
attach = _declare(
    edits.attach,
    _WRITE,
    Route("POST /tasks/{id}/evidence"),
    Tool("evidence", "Attach evidence, such as kind test or commit."),
)
ask = _declare(
    questions.ask, _WRITE, Route("POST /tasks/{id}/questions"), Tool("ask", "Put a question to a person.")
)
transition = _declare(
    transitions.transition,
    _WRITE,
    Route("POST /tasks/{id}/transition"),
    Tool("transition", "Change status. Cancelling and force need a reason.", omit=["link", "duplicate_of"]),
)
report_delivery = _declare(delivery.report_delivery, _WRITE, Route("POST /delivery"))

# What only a person does. None of these is an MCP tool.

inbox = _declare(inbox_view.inbox, _READ, Route("GET /inbox"))
_declare(reviews.review, _READ, Route("GET /tasks/{id}/review"))
answer = _declare(questions.answer, _WRITE, Route("POST /tasks/{id}/answer"), Form("answer"))
approve = _declare(approvals.approve, _WRITE, Route("POST /tasks/{id}/approve"), Form("approve"))
reject = _declare(approvals.reject, _WRITE, Route("POST /tasks/{id}/reject"), Form("reject"))

# Views

board = _declare(boards.board, _READ)
_declare(adapters.board, _READ, Route("GET /board"))
standup = _declare(boards.standup, _READ, Route("GET /standup"))
batches = _declare(batch_view.batches, _READ, Route("GET /batches"))
divergences = _declare(divergence_view.divergences, _READ, Route("GET /divergences"))
epics = _declare(reports.epics, _READ, Route("GET /epics"))
lint = _declare(reports.lint, _READ, Route("GET /lint"))
stats = _declare(reports.stats, _READ, Route("GET /stats"))
export = _declare(board_markdown.export, _READ, Route("GET /export"))

# The project's settings

policy = _declare(policies.policy, _QUICK, Route("GET /policy"))
set_policy = _declare(policies.set_policy, _WRITE, Route("PATCH /policy"))
list_gates = _declare(gates.list_gates, _QUICK, Route("GET /gates"))
set_gate = _declare(gates.set_gate, _WRITE, Route("PUT /gates/{name}"))
remove_gate = _declare(gates.remove_gate, _WRITE, Route("DELETE /gates/{name}"))
list_fields = _declare(field_values.list_fields, _QUICK, Route("GET /fields"))
define_field = _declare(custom_fields.define_field, _WRITE, Route("POST /fields", status=201))
retire_field = _declare(custom_fields.retire_field, _WRITE, Route("DELETE /fields/{key}"))

# Workspaces

_declare(
    mcp_workspaces.up,
    _HOOKS,
    Tool("workspace_up", "Claim a task (id, new title, or else the next) and get its worktree."),
)
_declare(
    mcp_workspaces.down,
    _HOOKS,
    Tool("workspace_down", "Remove a worktree. Commits stay; force sets unsaved work aside."),
)
_declare(workspace_views.listing, _READ, Route("GET /workspaces"))
_declare(tool_adapters.workspaces, _READ, Tool("workspace_list", "The worktrees."))
_declare(queue_view.listing, _READ, Route("GET /queue"))
_declare(workspace_views.conflicts, _READ, Route("GET /conflicts", omit=["of"]))
_declare(tool_adapters.conflicts, _READ, Tool("workspace_conflicts", "Worktrees that will conflict."))

# Whole projects and stores. In a paged backup or load, only `commit_load` writes to the store.

import_beads = _declare(importer.import_beads, _WRITE)
export_beads = _declare(exporter.export_beads, _READ)
backup = _declare(backups.backup, _READ)
restore = _declare(backups.restore, _WRITE)
_declare(adapters.projects, _QUICK, Route("GET /projects"))
_declare(adapters.create_project, _WRITE, Route("POST /projects", status=201, admin=True))
_declare(paged_backups.start_backup, _READ, Route("POST /backups", status=201, admin=True))
_declare(paged_backups.backup_page, _READ, Route("GET /backups/{backup}/pages/{number}", admin=True))
_declare(paged_backups.start_load, _READ, Route("POST /loads", status=201, admin=True))
_declare(paged_backups.load_page, _READ, Route("PUT /loads/{load}/pages/{number}", admin=True))
_declare(paged_backups.commit_load, _WRITE, Route("POST /loads/{load}/commit", admin=True, keyed=False))

# The names that `library` imports. Type checkers cannot evaluate this, and find the same names without it.
if not TYPE_CHECKING:
    __all__ = [name for name, value in globals().items() if callable(value) and value in TABLE.operations]
