"""Codex."""

import os

from commission.workspace.contract import Installation, Invocation, Launch, Runtime, hookimpl
from commission_providers.agents import OUTAGE, additional_context, command_hook, mcp_servers


@hookimpl
def commission_runtimes() -> list[Runtime]:
    return [
        Runtime(
            name="codex",
            markers=["CODEX_THREAD_ID"],
            session=["CODEX_THREAD_ID"],
            account=["OPENAI_", "CODEX_"],
            program="codex",
            launch=launch,
            outage=OUTAGE,
            settings=settings,
            greeting=additional_context,
        )
    ]


def launch(asked: Launch) -> Invocation:
    # Codex's sandbox lets any command run and only limits where it writes, so only folders are listed.
    folders = [word for folder in asked.folders for word in ("--add-dir", folder)]
    start = ["codex", "exec"] if asked.headless else ["codex"]
    # A login shell would reset PATH, and lose commission and the workspace's virtualenv.
    start += ["--config", "allow_login_shell=false"]
    return Invocation([*start, "--sandbox", "workspace-write", *folders, *asked.args, "--", asked.prompt])


def settings(where: Installation) -> dict[str, dict[str, object]]:
    own = os.environ.get("CODEX_HOME") or os.path.expanduser("~/.codex")
    hooks = {"SessionStart": command_hook(where.hook("start"))}
    folder = f"{where.project}/.codex" if where.project else own
    # Codex passes an MCP server only the environment variables that its config names.
    passed = ["COMMISSION_DB", "COMMISSION_ACTOR", "COMMISSION_CLAIM", "COMMISSION_OWNER", "XDG_DATA_HOME"]
    return {
        f"{folder}/hooks.json": {"hooks": hooks},
        f"{folder}/config.toml": {"mcp_servers": mcp_servers(where.mcp, env_vars=passed)},
    }
