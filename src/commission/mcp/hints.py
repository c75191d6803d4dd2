"""A hint is a command. For a client that has only tools, this is the call that does the same."""

import shlex
from typing import Any

from commission.text import json_output

_OF_A_TASK = ("show", "why", "bundle", "claim", "release", "workspace up", "workspace down")
_MOVES = {"done": "done", "review": "review", "reopen": "open"}
_ALONE: dict[str, tuple[str, dict[str, Any]]] = {
    "ready": ("list", {"ready": True}),
    "list": ("list", {}),
    "board": ("list", {}),
    "workspace list": ("workspace_list", {}),
}
# What a person has to do. An agent can find out what they are being waited for.
_FOR_PEOPLE = ("approve", "reject", "answer", "resume", "hold")


def as_tool_call(hint: str) -> str:
    tool, arguments = _call(shlex.split(hint)[1:] if hint.startswith("commission ") else [])
    return f"commission_{tool} {json_output.compact(arguments)}"


def _call(words: list[str]) -> tuple[str, dict[str, Any]]:
    length = 2 if words[:1] == ["workspace"] else 1
    name, rest = " ".join(words[:length]), words[length:]
    if name in _ALONE:
        return _ALONE[name]
    if not rest or rest[0].startswith("-"):
        return "prime", {}
    task, *more = rest
    if name in _OF_A_TASK:
        return name.replace(" ", "_"), {"id": task} | ({"force": True} if "--force" in more else {})
    if name in _MOVES and not more:
        return "transition", {"id": task, "to": _MOVES[name]}
    if name == "check":
        return "check", {"id": task, "numbers": [int(word) for word in more if word.isdecimal()]}
    if name == "evidence":
        pairs = (word.partition("=") for word in more)
        return "evidence", {"id": task, "evidence": [{"kind": kind, "ref": ref} for kind, _, ref in pairs]}
    return ("why", {"id": task}) if name in (*_FOR_PEOPLE, *_MOVES, "cancel") else ("prime", {})
