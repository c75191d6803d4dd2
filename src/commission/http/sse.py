"""The log as server-sent events."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial

from sse_starlette import EventSourceResponse
from starlette.requests import Request
from starlette.responses import Response

from commission.api.declarations import Effect
from commission.api.dispatch import Dispatcher
from commission.api.tenancy import RequestSession
from commission.api.tokens import Scope
from commission.core.history import log
from commission.core.model import validation
from commission.refusal import command
from commission.text import json_output

PATH = "/v1/log/stream"
_PAUSE = 0.1


def endpoint(dispatcher: Dispatcher) -> Callable[[Request], Awaitable[Response]]:
    async def serve(request: Request) -> Response:
        credentials = request.scope["credentials"]
        credentials.token.require(Scope.READ)
        start = request.headers.get("last-event-id") or request.query_params.get("after")
        if start is not None and not (start.isascii() and start.isdecimal() and len(start) < 19):
            raise validation.invalid("the cursor is not a number", hint=command("log", "--help"))
        # Read once before the stream begins, so that a refusal can still be sent as an error response.
        _, end = await dispatcher.run(credentials, Effect.QUICK_READ, partial(_follow, after=None))

        async def events() -> AsyncIterator[dict[str, str]]:
            cursor = end if start is None else int(start)
            while request.scope["still_valid"]():
                found, cursor = await dispatcher.run(
                    credentials, Effect.QUICK_READ, partial(_follow, after=cursor)
                )
                for event in found:
                    yield {"id": str(event.cursor), "data": json_output.compact(event)}
                await asyncio.sleep(0 if found else _PAUSE)

        return EventSourceResponse(events())

    return serve


def _follow(session: RequestSession, after: int | None) -> tuple[list[log.Event], int]:
    return log.follow(session.context, after)
