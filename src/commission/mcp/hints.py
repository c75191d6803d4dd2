"""Turning a refusal's hint from a shell command into a tool call, for a client that has tools and no shell."""

from typing import Any

from commission.refusal import Hint
from commission.text import json_output

_Call = tuple[str, dict[str, Any]]

# For each command that lists something, the tool call that lists the same.
_LISTS: dict[str, _Call] = {
    "ready": ("list", {"ready": True}),
    "list": ("list", {}),
    "board": ("list", {}),
    "workspace list": ("workspace_list", {}),
}
# The commands whose tool has the same name and arguments.
_ALIKE = ("show", "why", "bundle", "claim", "release", "check", "workspace up", "workspace down")
# For each command that changes a task's status, the new status.
_TRANSITIONS = {"done": "done", "review": "review", "reopen": "open"}
# The commands that are left to a person. `why` tells an agent what the task waits for.
_FOR_PEOPLE = ("approve", "reject", "answer", "resume", "hold", "cancel")
_FALLBACK: _Call = ("prime", {})


def as_tool_call(hint: str) -> str:
    tool, arguments = _call(hint) if isinstance(hint, Hint) else _FALLBACK
    return f"commission_{tool} {json_output.compact(arguments)}"


def _call(hint: Hint) -> _Call:
    if hint.task is None:
        return _LISTS.get(hint.name, _FALLBACK)
    if hint.name in _ALIKE:
        return hint.name.replace(" ", "_"), {"id": hint.task, **hint.arguments}
    if hint.name in _TRANSITIONS:
        return "transition", {"id": hint.task, "to": _TRANSITIONS[hint.name]}
    if hint.name == "evidence":
        items = [{"kind": kind, "ref": ref} for kind, ref in hint.arguments["evidence"].items()]
        return "evidence", {"id": hint.task, "evidence": items}
    if hint.name in _FOR_PEOPLE:
        return "why", {"id": hint.task}
    return _FALLBACK
