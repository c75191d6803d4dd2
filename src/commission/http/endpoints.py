"""Turning a request into its operation's arguments, and the result into a response."""

import re
from collections.abc import Awaitable, Callable
from typing import Any, get_origin
from urllib.parse import parse_qsl, unquote

from starlette.requests import Request
from starlette.responses import Response

from commission.api.dispatch import Dispatcher
from commission.api.tenancy import Credentials, RequestSession
from commission.core.history.idempotency import Retry
from commission.core.model import validation
from commission.http import replies
from commission.http.routes import ServedRoute
from commission.refusal import Refusal, command
from commission.text import json_input


def endpoint(route: ServedRoute, dispatcher: Dispatcher) -> Callable[[Request], Awaitable[Response]]:
    lists = {name for name, (kind, _) in route.call.arguments.items() if get_origin(kind) is list}

    async def serve(request: Request) -> Response:
        credentials: Credentials = request.scope["credentials"]
        credentials.token.require(route.scope)
        given, retry = _query(request.scope["query_string"], lists), None
        if route.has_body:
            given = _joined(given, _body(request.scope["body"]))
        given = _joined(given, {name: unquote(value) for name, value in request.path_params.items()})
        if route.method != "GET":
            given = _joined(given, _precondition(route, request.headers.get("if-match", "*")))
            key = request.headers.get("idempotency-key")
            retry = Retry(key) if key is not None and route.takes_key else None

        def work(session: RequestSession) -> Response:
            result = route.call.run(session, given, retry)
            response = replies.as_json(result, route.status)
            version = result.get("version") if type(result) is dict else getattr(result, "version", None)
            if version:
                response.raw_headers.append((b"etag", b'"%d"' % version))
            return response

        return await dispatcher.run(credentials, route.operation.effect, work)

    return serve


def _query(raw: bytes, lists: set[str]) -> dict[str, Any]:
    """Parse a query string into arguments. A list repeats its name, and a custom field is `fields[KEY]`."""
    given: dict[str, Any] = {}
    for name, value in parse_qsl(raw.decode("latin-1"), keep_blank_values=True) if raw else ():
        if name in lists:
            given.setdefault(name, []).append(value)
        elif (field := re.fullmatch(r"fields\[(.*)\]", name)) and type(
            given.setdefault("fields", {})
        ) is dict:
            given["fields"][field[1]] = value
        elif name != "project":
            given = _joined(given, {name: value})
    return given


def _body(raw: bytes) -> dict[str, Any]:
    try:
        content = json_input.load(raw) if raw.strip() else {}
    except ValueError as error:
        raise _invalid(f"the body is not JSON: {error}") from None
    if type(content) is not dict:
        raise _invalid("the body is not a JSON object")
    return content


def _precondition(route: ServedRoute, header: str) -> dict[str, Any]:
    if header == "*":
        return {}
    if "if_version" not in route.call.arguments:
        raise _invalid("this route takes no If-Match. PATCH /v1/tasks/{id} does")
    if not (version := re.fullmatch(r'(?:W/)?"?([0-9]{1,18})"?', header)):
        raise _invalid('If-Match takes the version from an ETag, such as "3"')
    return {"if_version": int(version[1])}


def _joined(one: dict[str, Any], other: dict[str, Any]) -> dict[str, Any]:
    for name in one.keys() & other.keys():
        if one[name] != other[name]:
            raise _invalid(f"{name[:80]!a} is given twice")
    return one | other


def _invalid(message: str) -> Refusal:
    return validation.invalid(message, hint=command("serve", "--help"))
