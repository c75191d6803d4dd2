"""Every route under /v1, and the call that it makes."""

from collections.abc import Callable, Collection
from typing import Any

from commission import library as c
from commission.api import adapters, paged_backups
from commission.api.dispatch import Pace
from commission.api.operations import Operation
from commission.api.tokens import Scope
from commission.orchestrator.inspect import reviews, workspace_views

QUICK, SLOW = Pace.QUICK, Pace.SLOW


class Route:
    def __init__(
        self,
        request: str,
        call: Callable[..., Any],
        pace: Pace = Pace.WRITE,
        *,
        omit: Collection[str] = (),
        status: int = 200,
        admin: bool = False,
    ) -> None:
        self.method, path = request.split()
        self.path, self.pace, self.status = f"/v1{path}", pace, status
        self.operation = Operation(call, omit=omit)
        self.scope = Scope.ADMIN if admin else Scope.READ if self.method == "GET" else Scope.WRITE
        self.has_body = self.method not in ("GET", "DELETE")
        self.takes_key = self.scope is Scope.WRITE or call is adapters.create_project


# They are tried in this order, so the most used come first.
ROUTES = (
    Route("GET /tasks/{id}", c.detail, QUICK),
    Route("GET /tasks", c.page, QUICK),
    Route("GET /ready", adapters.ready, QUICK, omit=["ready"]),
    Route("GET /next", c.next_task, QUICK, omit=["skip", "ready", "mine"]),
    Route("POST /next", c.claim_next, omit=["ready", "mine"]),
    Route("POST /tasks", c.add, status=201),
    Route("PATCH /tasks/{id}", c.edit),
    Route("POST /tasks/{id}/transition", c.transition),
    Route("POST /tasks/{id}/claim", c.claim),
    Route("POST /tasks/{id}/heartbeat", c.heartbeat),
    Route("POST /tasks/{id}/release", c.release),
    Route("POST /tasks/{id}/comments", c.note),
    Route("POST /tasks/{id}/check", c.check),
    Route("POST /tasks/{id}/evidence", c.attach),
    Route("POST /tasks/{id}/links", c.add_link),
    Route("DELETE /tasks/{id}/links/{target}", c.remove_link),
    Route("POST /tasks/{id}/hold", c.hold),
    Route("DELETE /tasks/{id}/hold", c.resume),
    Route("POST /tasks/{id}/questions", c.ask),
    Route("POST /tasks/{id}/answer", c.answer),
    Route("POST /tasks/{id}/approve", c.approve),
    Route("POST /tasks/{id}/reject", c.reject),
    Route("GET /tasks/{id}/why", c.why, SLOW),
    Route("GET /tasks/{id}/bundle", c.bundle, SLOW, omit=["last_step"]),
    Route("GET /tasks/{id}/review", reviews.review, SLOW),
    Route("GET /tasks/{id}/log", c.log, QUICK),
    Route("POST /apply", adapters.apply),
    Route("GET /search", adapters.search, SLOW),
    Route("GET /log", c.log, QUICK, omit=["id"]),
    Route("GET /changes", c.changes, SLOW),
    Route("GET /board", adapters.board, SLOW),
    Route("GET /inbox", c.inbox, SLOW),
    Route("GET /standup", c.standup, SLOW),
    Route("GET /batches", c.batches, SLOW),
    Route("GET /divergences", c.divergences, SLOW),
    Route("GET /epics", c.epics, SLOW),
    Route("GET /lint", c.lint, SLOW),
    Route("GET /stats", c.stats, SLOW),
    Route("GET /export", c.export, SLOW),
    Route("GET /prime", c.prime, SLOW, omit=["primer"]),
    Route("POST /delivery", c.report_delivery),
    Route("GET /policy", c.policy, QUICK),
    Route("PATCH /policy", c.set_policy),
    Route("GET /gates", c.list_gates, QUICK),
    Route("PUT /gates/{name}", c.set_gate),
    Route("DELETE /gates/{name}", c.remove_gate),
    Route("GET /fields", c.list_fields, QUICK),
    Route("POST /fields", c.define_field, status=201),
    Route("DELETE /fields/{key}", c.retire_field),
    Route("GET /workspaces", workspace_views.listing, SLOW),
    Route("GET /conflicts", workspace_views.conflicts, SLOW, omit=["of"]),
    Route("GET /projects", adapters.projects, QUICK),
    Route("POST /projects", adapters.create_project, status=201, admin=True),
    Route("POST /backups", paged_backups.start_backup, SLOW, status=201, admin=True),
    Route("GET /backups/{backup}/pages/{number}", paged_backups.backup_page, SLOW, admin=True),
    Route("POST /loads", paged_backups.start_load, SLOW, status=201, admin=True),
    Route("PUT /loads/{load}/pages/{number}", paged_backups.load_page, SLOW, admin=True),
    Route("POST /loads/{load}/commit", paged_backups.commit_load, admin=True),
)
