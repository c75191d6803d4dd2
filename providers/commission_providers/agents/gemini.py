"""Gemini CLI."""

import json
import os
from pathlib import Path

from commission.workspace.contract import Installation, Invocation, Launch, Runtime, hookimpl
from commission_providers.agents import OUTAGE, additional_context, command_hook, mcp_servers


@hookimpl
def commission_runtimes() -> list[Runtime]:
    return [
        Runtime(
            name="gemini",
            markers=["GEMINI_CLI"],
            account=["GEMINI_", "GOOGLE_API_KEY", "GOOGLE_GENAI_"],
            program="gemini",
            launch=launch,
            outage=OUTAGE,
            settings=settings,
            greeting=additional_context,
        )
    ]


def launch(asked: Launch) -> Invocation:
    policy = Path(asked.scratch, "gemini-policy.toml")
    prefixes = json.dumps(list(asked.commands), ensure_ascii=False)
    allowed = (
        f'toolName = "run_shell_command"\ncommandPrefix = {prefixes}',
        'toolName = "*"\nmcpName = "commission"',
    )
    policy.write_text("".join(f'[[rule]]\n{each}\ndecision = "allow"\npriority = 100\n' for each in allowed))
    # Gemini asks whether to trust a new folder, which every workspace is. Headless, it would exit instead.
    start = (
        ["gemini", "-p", asked.prompt, "--skip-trust"] if asked.headless else ["gemini", "-i", asked.prompt]
    )
    return Invocation([*start, "--approval-mode", "auto_edit", "--policy", str(policy), *asked.args])


def settings(where: Installation) -> dict[str, dict[str, object]]:
    top = where.project or os.environ.get("GEMINI_CLI_HOME") or os.path.expanduser("~")
    hooks = {"SessionStart": command_hook(where.hook("start"), name="commission")}
    return {f"{top}/.gemini/settings.json": {"hooks": hooks, "mcpServers": mcp_servers(where.mcp)}}
