"""All that `import commission` offers. Each function takes a session from `connect` first."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager

from commission.core.editing.create import add
from commission.core.editing.edits import add_link, attach, check, edit, note, remove_link
from commission.core.editing.plans import Applied, Plan, PlannedTask, apply
from commission.core.graph.attachments import Comment, Evidence, Url
from commission.core.history.idempotency import Retry, once
from commission.core.history.log import Changes, Event, changes, log
from commission.core.model.enums import (
    EventType,
    FieldType,
    LinkType,
    Order,
    Resolution,
    Stage,
    Status,
    TaskType,
    UrlKind,
)
from commission.core.model.inputs import Closing, Edit, Fields, Move, OtherEdit, Where, Work
from commission.core.model.records import Change, Claim, Criterion, Delivery, Hold, Link, Task
from commission.core.query.lists import Page, list_tasks, next_task, page, ready
from commission.core.query.overlaps import batches
from commission.core.query.reads import show
from commission.core.query.search import search
from commission.core.settings.custom_fields import Field, define_field, list_fields, retire_field
from commission.core.settings.gates import Gate, list_gates, remove_gate, set_gate
from commission.core.settings.policy import Policy, policy, set_policy
from commission.core.transfer.backups import Restored, backup, restore
from commission.core.transfer.beads.exporter import export_beads
from commission.core.transfer.beads.importer import Imported, import_beads
from commission.core.views.agent_context import Bundle, prime
from commission.core.views.board_markdown import export
from commission.core.views.boards import Board, Standup, board, standup
from commission.core.views.details import Detail, detail
from commission.core.views.divergences import Divergence, divergences
from commission.core.views.explanations import Why, why
from commission.core.views.inbox import Item, inbox
from commission.core.views.reports import Epic, Finding, Stats, Tally, epics, lint, stats
from commission.core.workflow.approvals import Verdict, approve, reject
from commission.core.workflow.claims import claim, claim_next, heartbeat, release
from commission.core.workflow.completion import Unmet
from commission.core.workflow.delivery import report_delivery
from commission.core.workflow.holds import hold, resume
from commission.core.workflow.questions import Question, answer, ask
from commission.core.workflow.transitions import transition
from commission.home import Home
from commission.orchestrator.context.session import Session
from commission.orchestrator.inspect.bundles import bundle
from commission.refusal import Code, Refusal

__all__ = [
    "Applied", "Board", "Bundle", "Change", "Changes", "Claim", "Closing", "Code", "Comment", "Criterion",
    "Delivery", "Detail", "Divergence", "Edit", "Epic", "Event", "EventType", "Evidence", "Field",
    "FieldType", "Fields", "Finding", "Gate", "Hold", "Imported", "Item", "Link", "LinkType", "Move",
    "Order", "OtherEdit", "Page", "Plan", "PlannedTask", "Policy", "Question", "Refusal", "Resolution",
    "Restored", "Retry", "Session", "Stage", "Standup", "Stats", "Status", "Tally", "Task", "TaskType",
    "Unmet", "Url", "UrlKind", "Verdict", "Where", "Why", "Work", "add", "add_link", "answer", "apply",
    "approve", "ask", "attach", "backup", "batches", "board", "bundle", "changes", "check", "claim",
    "claim_next", "connect", "define_field", "detail", "divergences", "edit", "epics", "export",
    "export_beads", "heartbeat", "hold", "import_beads", "inbox", "lint", "list_fields", "list_gates",
    "list_tasks", "log", "next_task", "note", "once", "page", "policy", "prime", "ready", "reject",
    "release", "remove_gate", "remove_link", "report_delivery", "restore", "resume", "retire_field",
    "search", "set_gate", "set_policy", "show", "standup", "stats", "transition", "why",
]  # fmt: skip


@contextmanager
def connect(
    folder: str | os.PathLike[str] | None = None,
    *,
    db: str | os.PathLike[str] | None = None,
    actor: str | None = None,
) -> Iterator[Session]:
    """A session on the store, for one thread. It acts as the command would in `folder`.

    `db` and `actor` stand in for `COMMISSION_DB` and `COMMISSION_ACTOR`.
    """
    with closing(Session(None if db is None else Home(os.fspath(db)))) as session:
        if folder is not None:
            session.folder = os.path.realpath(folder)
        if actor is not None:
            session.act_as(session.identify(actor))
        yield session
