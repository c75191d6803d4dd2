"""OpenCode."""

import json
import os

from commission.workspace.contract import Installation, Invocation, Launch, Runtime, hookimpl
from commission_providers.agents import OUTAGE


@hookimpl
def commission_runtimes() -> list[Runtime]:
    return [
        Runtime(
            name="opencode",
            markers=["OPENCODE", "OPENCODE_PID"],
            session=["OPENCODE_PID"],
            pid="OPENCODE_PID",
            account=["OPENCODE_", "OPENROUTER_"],
            program="opencode",
            launch=launch,
            outage=OUTAGE,
            settings=settings,
        )
    ]


def launch(asked: Launch) -> Invocation:
    if not asked.headless:
        return Invocation(["opencode", *asked.args, "--prompt", asked.prompt])
    # By default OpenCode may run any command. Of the patterns that match a command, the last one wins.
    shell = {"*": "deny"} | {f"{command} *": "allow" for command in asked.commands}
    permission = {"edit": "allow", "bash": shell, "external_directory": "deny"}
    return Invocation(
        ["opencode", "run", *asked.args, asked.prompt], {"OPENCODE_PERMISSION": json.dumps(permission)}
    )


def settings(where: Installation) -> dict[str, dict[str, object]]:
    own = f"{os.environ.get('XDG_CONFIG_HOME') or os.path.expanduser('~/.config')}/opencode"
    servers = {"commission": {"type": "local", "command": list(where.mcp)}}
    return {f"{where.project or own}/opencode.json": {"instructions": [where.primer], "mcp": servers}}
