"""Claude Code."""

import os

from commission.workspace.contract import Installation, Invocation, Launch, Runtime, hookimpl
from commission_providers.agents import OUTAGE, command_hook, mcp_servers


@hookimpl
def commission_runtimes() -> list[Runtime]:
    return [
        Runtime(
            name="claude",
            markers=["CLAUDE_CODE_CHILD_SESSION", "CLAUDE_PID"],
            session=["CLAUDE_PID"],
            # CLAUDECODE is not a marker: it is also set in the terminals of people who have the IDE
            # extension.
            also_sets=["CLAUDECODE"],
            pid="CLAUDE_PID",
            account=["ANTHROPIC_", "CLAUDE_"],
            program="claude",
            launch=launch,
            outage=OUTAGE,
            settings=settings,
        )
    ]


def launch(asked: Launch) -> Invocation:
    # The prompt comes first, since the list of tools takes every word up to the next option.
    start = ["claude", "-p", asked.prompt] if asked.headless else ["claude", asked.prompt]
    tools = ["mcp__commission", *(f"Bash({command} *)" for command in asked.commands)]
    return Invocation([*start, "--permission-mode", "acceptEdits", "--allowedTools", *tools, *asked.args])


def settings(where: Installation) -> dict[str, dict[str, object]]:
    own = os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude")
    hooks = {
        "SessionStart": command_hook(where.hook("start")),
        "WorktreeCreate": command_hook(where.hook("worktree-create")),
        "WorktreeRemove": command_hook(where.hook("worktree-remove")),
    }
    state = f"{os.environ.get('CLAUDE_CONFIG_DIR') or os.path.expanduser('~')}/.claude.json"
    return {
        f"{f'{where.project}/.claude' if where.project else own}/settings.json": {"hooks": hooks},
        f"{where.project}/.mcp.json" if where.project else state: {
            "mcpServers": mcp_servers(where.mcp, type="stdio")
        },
    }
