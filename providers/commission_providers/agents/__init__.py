"""The coding agents that commission recognises, launches and sets up, and what several of them have in common."""

import json
from collections.abc import Sequence

# In the last lines of an agent that has done no work, these say that no other task would fare better.
OUTAGE = (
    r"(usage|session|weekly|rate)[ _-]limit|hit your .{0,20}limit|quota|credit balance|not (logged|signed) in"
    r"|run /login|invalid api key|401 unauthorized|auth(entication)? (method|required|failed)"
)


def command_hook(command: str, **options: object) -> list[object]:
    """One event's entry, in the shape that Claude Code began and others follow."""
    return [{"hooks": [{"type": "command", "command": command, **options}]}]


def additional_context(text: str) -> str:
    return json.dumps({"hookSpecificOutput": {"hookEventName": "SessionStart", "additionalContext": text}})


def mcp_servers(command: Sequence[str], **options: object) -> dict[str, object]:
    return {"commission": {"command": command[0], "args": list(command[1:]), **options}}
