"""The OpenAPI document, generated from the types of the routes' arguments and results."""

import inspect
import re
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from typing import Any

from pydantic import TypeAdapter

from commission.http import replies, sse
from commission.http.routes import ROUTES, ServedRoute
from commission.refusal import Code


@dataclass
class Error:
    code: Code
    message: str
    missing: list[str]
    hint: str


@dataclass
class Refused:
    error: Error


def _text(place: str, name: str, description: str) -> dict[str, Any]:
    return {"in": place, "name": name, "description": description, "schema": {"type": "string"}}


_PROJECT = _text("query", "project", "The prefix of the project that lists and new tasks belong to.")
_KEY = _text("header", "Idempotency-Key", "Repeated with this key, the write is made only once.")
_MATCH = _text("header", "If-Match", "Refuse unless the task still has this ETag.")
_RESUME = _text("header", "Last-Event-ID", "The cursor to go on after. It overrides `after`.")


@cache
def document() -> dict[str, Any]:
    shapes: list[Any] = [("refused", "serialization", TypeAdapter(Refused))]
    for route in ROUTES:
        name = "".join(map(str.capitalize, _name(route).split("_")))
        shapes += [
            ((route, "all"), "validation", TypeAdapter(route.call.shape(f"{name}Arguments"))),
            (
                (route, "body"),
                "validation",
                TypeAdapter(route.call.shape(f"{name}Body", _in_path(route))),
            ),
            ((route, "result"), "serialization", TypeAdapter(route.call.result)),
        ]
    keyed, shared = TypeAdapter.json_schemas(shapes, ref_template="#/components/schemas/{model}")
    found, schemas = {key: schema for (key, _), schema in keyed.items()}, shared["$defs"]
    refusals = {
        str(status): {"description": "Refused", "content": _json(found["refused"])}
        for status in sorted({422, *replies.STATUSES.values()})
    }
    paths: dict[str, dict[str, Any]] = {}
    for route in ROUTES:
        arguments = schemas.pop(found[route, "all"]["$ref"].rpartition("/")[2])
        result = {str(route.status): {"description": "Done", "content": _json(found[route, "result"])}}
        paths.setdefault(route.path, {})[route.method.lower()] = described = {
            "operationId": _name(route),
            "summary": (inspect.getdoc(route.operation.function) or "").partition("\n")[0],
            "parameters": _parameters(route, arguments),
            "responses": result | refusals,
        }
        if route.has_body:
            described["requestBody"] = {"content": _json(found[route, "body"])}
        else:
            del schemas[found[route, "body"]["$ref"].rpartition("/")[2]]
    events = {"200": {"description": "One event each", "content": {"text/event-stream": {}}}}
    after = _text("query", "after", "The cursor to start after. By default, now.")
    following = {
        "operationId": "stream_log",
        "summary": "The log as server-sent events, with cursors as ids.",
    }
    paths[sse.PATH] = {
        "get": following | {"parameters": [_PROJECT, after, _RESUME], "responses": events | refusals}
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "commission", "version": version("commission")},
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"token": []}],
    }


def _name(route: ServedRoute) -> str:
    return "_".join([route.method.lower(), *re.findall("[a-z]+", route.path.removeprefix("/v1"))])


def _in_path(route: ServedRoute) -> list[str]:
    return re.findall(r"\{(\w+)\}", route.path)


def _parameters(route: ServedRoute, arguments: dict[str, Any]) -> list[dict[str, Any]]:
    parameters = [_PROJECT] + [_KEY] * route.takes_key + [_MATCH] * ("if_version" in route.call.arguments)
    for name, schema in arguments.get("properties", {}).items():
        if name in _in_path(route):
            parameters.append({"in": "path", "name": name, "required": True, "schema": schema})
        elif not route.has_body:
            style = {"style": "deepObject", "explode": True} if schema.get("type") == "object" else {}
            required = name in arguments.get("required", ())
            parameters.append({"in": "query", "name": name, "required": required, "schema": schema, **style})
    return parameters


def _json(schema: dict[str, Any]) -> dict[str, Any]:
    return {"application/json": {"schema": schema}}
