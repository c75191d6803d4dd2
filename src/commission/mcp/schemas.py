"""A tool's input schema, cut down to what a model needs to make a call. The server still validates in full."""

from typing import Any

from pydantic import TypeAdapter

from commission.mcp.tools import ServedTool

KEY = "idempotency_key"

_KEPT = ("type", "enum", "required")
# The schema leaves out the fields of a nested object that has more. The tool's description explains those.
_MOST_NESTED_FIELDS = 4


def of(tool: ServedTool) -> dict[str, Any]:
    whole = TypeAdapter(tool.call.shape("Arguments")).json_schema()
    properties = {name: _short(each, whole.get("$defs", {})) for name, each in whole["properties"].items()}
    if tool.declared.shows_key:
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
