"""`serve`: the HTTP API, MCP and the web view on one port."""

import socket
from collections.abc import Callable, Collection
from dataclasses import dataclass

import uvicorn
from mcp.server.streamable_http_manager import StreamableHTTPASGIApp
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from commission.api.dispatch import Dispatcher
from commission.api.tenancy import Tenants
from commission.api.tokens import Keyring
from commission.http import auth, endpoints, openapi, replies, sse
from commission.http.routes import ROUTES
from commission.mcp import streamable_http
from commission.orchestrator.context.session import Session
from commission.refusal import Code, Refusal, command
from commission.web import pages, templating
from commission.workspace.git import lookups

DEFAULT_PORT = 7420


@dataclass(frozen=True)
class Serving:
    url: str
    # A link that signs a browser in as whoever started the server. It works until the server stops.
    link: str


def serve(
    session: Session,
    address: str,
    port: int | None,
    names: Collection[str],
    announce: Callable[[Serving], object],
) -> None:
    listener = _listen(address, port)
    port = listener.getsockname()[1]
    name = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(address, f"[{address}]" if ":" in address else address)
    keyring, url = Keyring(session.home), f"http://{name}:{port}"
    # A store that cannot be used is refused now, and not at each request.
    session.tasks.write_counter()
    lookups.use_libgit2()
    app = auth.Guard(_app(Dispatcher(Tenants(session))), keyring, [name, *names], port, _as_page)
    # The access log is off, because it would record the token in the sign-in link.
    config = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,
        proxy_headers=bool(names),
        server_header=False,
        ws="none",
        timeout_graceful_shutdown=2,
    )
    announce(Serving(url, f"{url}/sign-in?token={keyring.lend(session)}"))
    uvicorn.Server(config).run([listener])


def _app(dispatcher: Dispatcher) -> ASGIApp:
    mcp = streamable_http.manager(dispatcher, auth.LARGEST_BODY)
    routes = [
        Route("/mcp", StreamableHTTPASGIApp(mcp), methods=["POST"]),
        *(Route(each.path, endpoints.endpoint(each, dispatcher), methods=[each.method]) for each in ROUTES),
        Route(sse.PATH, sse.endpoint(dispatcher)),
        *(
            Route(path, lambda _: replies.as_json(openapi.document()))
            for path in ("/openapi.json", "/v1/openapi.json")
        ),
        *pages.routes(dispatcher),
    ]
    refusals = dict.fromkeys((Refusal, HTTPException), _refuse)
    app = Starlette(routes=routes, exception_handlers=refusals, lifespan=lambda _app: mcp.run())
    app.router.redirect_slashes = False
    return app


async def _refuse(request: Request, error: Exception) -> Response:
    status = error.status_code if isinstance(error, HTTPException) else None
    if not isinstance(error, Refusal):
        message = f"there is no route {request.method} {request.url.path[:200]!a}. /openapi.json has them all"
        error = Refusal(Code.NOT_FOUND, message, hint=command("serve", "--help"))
    return (
        replies.refused(error, status) if request.url.path.startswith(auth.FOR_PROGRAMS) else _as_page(error)
    )


def _as_page(refusal: Refusal) -> Response:
    return templating.page("refused.html", replies.status_of(refusal), refusal=refusal)


def _listen(address: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    try:
        return socket.create_server(
            (address, DEFAULT_PORT if port is None else port), family=family, backlog=2048
        )
    except OSError as error:
        if port is None:
            return _listen(address, 0)
        message = f"cannot listen on {address} port {port}: {error.strerror}"
        raise Refusal(Code.PORT_TAKEN, message, hint=command("serve", "--help")) from None
