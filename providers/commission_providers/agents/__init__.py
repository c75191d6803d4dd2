"""The coding agents that commission recognises, launches and sets up, and what several of them have in common."""

import json
from collections.abc import Sequence

# Matches an agent that is logged out or at a usage limit. If an agent did no work and its last lines of
# output match, it would fail on any other task too.
OUTAGE = (
    r"(usage|session|weekly|rate)[ _-]limit|hit your .{0,20}limit|quota|credit balance|not (logged|signed) in"
    r"|run /login|invalid api key|401 unauthorized|auth(entication)? (method|required|failed)"
)


def command_hook(command: str, **options: object) -> list[object]:
    """Return the settings entry for one hook event, in Claude Code's format, which other agents share."""
    return [{"hooks": [{"type": "command", "command": command, **options}]}]


def additional_context(text: str) -> str:
    """Return the JSON that a SessionStart hook prints to add `text` to the agent's conversation."""
    return json.dumps({"hookSpecificOutput": {"hookEventName": "SessionStart", "additionalContext": text}})


def mcp_servers(command: Sequence[str], **options: object) -> dict[str, object]:
    return {"commission": {"command": command[0], "args": list(command[1:]), **options}}
