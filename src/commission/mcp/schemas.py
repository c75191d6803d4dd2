"""A tool's schema, in as few tokens as still tell a model what to send. The server checks the whole shape."""

from typing import Any

from pydantic import TypeAdapter

from commission.mcp.tools import Effect, Tool

KEY = "idempotency_key"

_KEPT = ("type", "enum", "required")
# An object with more is explained by its tool's description.
_MOST_NESTED_FIELDS = 4
# Every write takes a key. These are the ones that an agent may well mean to repeat.
_SHOW_KEY = ("commission_add", "commission_apply", "commission_note", "commission_next")


def of(tool: Tool) -> dict[str, Any]:
    whole = TypeAdapter(tool.operation.shape("Arguments")).json_schema()
    properties = {name: _short(each, whole.get("$defs", {})) for name, each in whole["properties"].items()}
    if tool.effect is Effect.WRITES and tool.name in _SHOW_KEY:
        properties[KEY] = {"type": "string"}
    return {"type": "object", "properties": properties} | {
        name: whole[name] for name in _KEPT if name in whole
    }


def _short(schema: dict[str, Any], shared: dict[str, Any]) -> dict[str, Any]:
    if "$ref" in schema:
        return _short(shared[schema["$ref"].rpartition("/")[2]], shared)
    if "anyOf" in schema:
        return _short(schema["anyOf"][0], shared)
    short = {name: schema[name] for name in _KEPT if name in schema}
    if "items" in schema:
        short["items"] = _short(schema["items"], shared)
    if 0 < len(schema.get("properties", ())) <= _MOST_NESTED_FIELDS:
        short["properties"] = {name: _short(each, shared) for name, each in schema["properties"].items()}
    else:
        short.pop("required", None)
    return short
