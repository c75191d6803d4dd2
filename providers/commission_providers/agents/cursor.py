"""Cursor's command-line agent."""

import json
import os

from commission.workspace.contract import Installation, Invocation, Launch, Runtime, hookimpl
from commission_providers.agents import OUTAGE, mcp_servers


@hookimpl
def commission_runtimes() -> list[Runtime]:
    return [
        Runtime(
            name="cursor",
            markers=["CURSOR_AGENT"],
            account=["CURSOR_"],
            program="agent",
            launch=launch,
            outage=OUTAGE,
            settings=settings,
            greeting=lambda text: json.dumps({"additional_context": text}),
        )
    ]


def launch(asked: Launch) -> Invocation:
    # Cursor has no option to allow single commands. Commands that can run in its sandbox need no approval.
    unattended = ["-p", "--trust", "--sandbox", "enabled"] if asked.headless else []
    return Invocation(["agent", *unattended, *asked.args, asked.prompt])


def settings(where: Installation) -> dict[str, dict[str, object]]:
    folder = f"{where.project or os.path.expanduser('~')}/.cursor"
    permissions = {"permissions": {"allow": ["Shell(commission)", "Mcp(commission:*)"], "deny": []}}
    return {
        f"{folder}/hooks.json": {"version": 1, "hooks": {"sessionStart": [{"command": where.hook("start")}]}},
        f"{folder}/{'cli.json' if where.project else 'cli-config.json'}": dict(permissions),
        f"{folder}/mcp.json": {"mcpServers": mcp_servers(where.mcp)},
    }
