"""The web view's routes: the data that each page shows, and the forms that a person submits."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, quote

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from commission import library as c
from commission.api import adapters
from commission.api.declarations import Effect
from commission.api.dispatch import Dispatcher
from commission.api.operations import TABLE
from commission.api.signatures import UntypedCall
from commission.api.tenancy import Credentials, RequestSession
from commission.api.tokens import Scope
from commission.core.history import log
from commission.core.query import reads
from commission.core.views import subgraph
from commission.orchestrator.inspect import logs, reviews, workspace_views
from commission.web import graph_layout, templating

_Page = Callable[[RequestSession, dict[str, str]], dict[str, Any]]

_PROJECT_COOKIE = "commission_project"
_MOST_CARDS, _MOST_BOXES, _MOST_ROWS, _LOG_BYTES = 40, 150, 200, 1 << 16


def _board(session: RequestSession, _asked: dict[str, str]) -> dict[str, Any]:
    return {"board": c.board(session, limit=_MOST_CARDS)}


def _list(session: RequestSession, asked: dict[str, str]) -> dict[str, Any]:
    words, cursor = asked.get("q", "").strip(), asked.get("cursor")
    if words:
        return {
            "words": words,
            "page": adapters.search(session.context, words, limit=_MOST_ROWS, cursor=cursor),
        }
    return {"words": "", "page": c.page(session, limit=_MOST_ROWS, cursor=cursor, finished=True)}


def _inbox(session: RequestSession, asked: dict[str, str]) -> dict[str, Any]:
    items = c.inbox(session)
    chosen = asked.get("task") or next((item.task for item in items), None)
    return {
        "items": items,
        "shown": items[:_MOST_ROWS],
        "review": reviews.review(session, chosen) if chosen else None,
        "source": f"/inbox?task={quote(chosen, safe='')}" if chosen else "/inbox",
    }


def _task(session: RequestSession, asked: dict[str, str]) -> dict[str, Any]:
    review = reviews.review(session, asked["id"])
    task = review.task
    named = [
        task.parent or "",
        *task.after,
        *task.children,
        *(link.task for link in (*task.links, *task.linked_from)),
    ]
    return {
        "review": review,
        "related": {each.id: each for each in reads.show_all(session.context, named)},
        "history": c.log(session, task.id, limit=_MOST_ROWS, latest=True),
        "has_workspace": session.state.for_task(task.id) is not None,
    }


def _graph(session: RequestSession, asked: dict[str, str]) -> dict[str, Any]:
    found = subgraph.neighbourhood(session.context, asked.get("task"), limit=_MOST_BOXES)
    return {
        "picture": graph_layout.arrange(found.tasks),
        "more": found.more,
        "around": asked.get("task"),
        "box": graph_layout,
    }


def _workspaces(session: RequestSession, asked: dict[str, str]) -> dict[str, Any]:
    listed = workspace_views.listing(session)
    chosen = asked.get("task") or next((each.task for each in listed), None)
    return {
        "workspaces": listed,
        "chosen": chosen,
        "log": logs.tail(session, chosen, _LOG_BYTES) if chosen else "",
    }


_PAGES: dict[str, tuple[str, _Page]] = {
    "/": ("board", _board),
    "/tasks": ("list", _list),
    "/inbox": ("inbox", _inbox),
    "/tasks/{id:path}": ("task", _task),
    "/graph": ("graph", _graph),
    "/workspaces": ("workspaces", _workspaces),
}


def routes(dispatcher: Dispatcher) -> list[BaseRoute]:
    def route(path: str, name: str, gather: _Page) -> Route:
        async def show(request: Request) -> Response:
            asked = {**request.query_params, **request.path_params}

            def work(session: RequestSession) -> Response:
                # Read the log's cursor first, so that a write during the rendering makes the page refresh.
                frame = _shared_values(session, name)
                values = frame | gather(session, asked)
                values["waiting"] = len(values["items"] if "items" in values else c.inbox(session))
                return templating.page(f"{name}.html", **values)

            response = await dispatcher.run(await credentials_of(request, Scope.READ), Effect.READ, work)
            if "project" in asked:
                response.set_cookie(_PROJECT_COOKIE, asked["project"], httponly=True, samesite="lax")
            return response

        return Route(path, show)

    async def credentials_of(request: Request, scope: Scope) -> Credentials:
        credentials: Credentials = request.scope["credentials"]
        credentials.token.require(scope)
        remembered = request.cookies.get(_PROJECT_COOKIE)
        if credentials.project or not remembered:
            return credentials
        known = await dispatcher.run(
            credentials, Effect.QUICK_READ, lambda session: session.context.projects()
        )
        return (
            replace(credentials, project=remembered)
            if any(each.prefix == remembered for each in known)
            else credentials
        )

    async def pulse(request: Request) -> Response:
        credentials = await credentials_of(request, Scope.READ)
        return Response(
            await dispatcher.run(credentials, Effect.QUICK_READ, _log_cursor),
            headers={"Cache-Control": "no-store"},
        )

    def form(name: str, call: UntypedCall) -> Route:
        async def send(request: Request) -> Response:
            fields = parse_qsl(request.scope["body"].decode("latin-1"), keep_blank_values=True)
            given = {key: value.replace("\r\n", "\n") for key, value in fields if value or key != "reason"}
            to_inbox = given.pop("from", "") == "inbox"
            credentials = await credentials_of(request, Scope.WRITE)
            result = await dispatcher.run(credentials, Effect.WRITE, lambda session: call.run(session, given))
            task = result["id"] if isinstance(result, dict) else result.id
            return RedirectResponse("/inbox" if to_inbox else f"/tasks/{quote(task, safe='')}", 303)

        return Route(f"/{name}", send, methods=["POST"])

    return [
        *(route(path, *page) for path, page in _PAGES.items()),
        *(form(each.name, UntypedCall(operation, only=each.only)) for each, operation in TABLE.forms),
        Route("/pulse", pulse),
        Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
    ]


def _shared_values(session: RequestSession, name: str) -> dict[str, Any]:
    project = session.context.registered()
    here = {"project": project, "projects": session.context.projects(), "actor": session.actor}
    return {"name": name, "pulse": _log_cursor(session), "source": "", **here}


def _log_cursor(session: RequestSession) -> str:
    """Return the log's latest cursor. Pages poll it to learn that the store has changed."""
    return str(log.follow(session.context, None)[1])
