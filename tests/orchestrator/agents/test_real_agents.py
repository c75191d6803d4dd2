"""The real agents, where they are installed, in a fleet. A script plays their model."""

import json
import shutil

import pytest

from support.scripted_model import scripted

# By agent: its shell tool with that tool's argument, and its name for our tool `commission_note`.
TOOLS = {
    "claude": ("Bash", "command", "mcp__commission__commission_note"),
    "codex": ("exec_command", "cmd", "mcp__commission.commission_note"),
    "gemini": ("run_shell_command", "command", "mcp_commission_commission_note"),
    "opencode": ("bash", "command", "commission_commission_note"),
}


def point_at(shop, url):
    """The variables and settings with which each agent talks to that server and to no other."""
    provider = f'[model_providers.scripted]\nname = "scripted"\nbase_url = "{url}"\nwire_api = "responses"\n'
    gemini = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "model": {"name": "gemini-2.5-flash"},
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False},
    }
    anthropic = {"options": {"baseURL": url, "apiKey": "none"}, "models": {"scripted": {}}}
    settings = {
        ".codex/config.toml": f'model = "scripted"\nmodel_provider = "scripted"\n[analytics]\nenabled = false\n{provider}',
        ".gemini/settings.json": json.dumps(gemini),
        ".config/opencode/opencode.json": json.dumps(
            {"model": "anthropic/scripted", "provider": {"anthropic": anthropic}}
        ),
    }
    shop.write(settings, cwd=shop.machine.env["HOME"])
    return {
        **dict.fromkeys(("ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"), url),
        **dict.fromkeys(("ANTHROPIC_API_KEY", "GEMINI_API_KEY"), "not-a-real-key"),
        **dict.fromkeys(("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "OPENCODE_DISABLE_MODELS_FETCH"), "1"),
    }


@pytest.mark.parametrize("name", TOOLS)
def test_real_agent_commits_and_notes_unattended_but_cannot_change_gits_config(served, name):
    if not shutil.which(name):
        pytest.skip(f"needs {name}")
    shell, argument, note = TOOLS[name]
    commands = (
        "git mv app.py main.py",
        "git commit -m Rename",
        "commission note 'By the shell'",
        "git config my.mark 1",
    )
    calls = [*((shell, {argument: each}) for each in commands), (note, {"id": "shop-1", "text": "By a tool"})]
    served.add("Rename the app")
    with scripted(calls) as (url, requests):
        env = point_at(served, url)
        served.json("setup", name)
        summary = served.json(
            "fleet", "--agent", name, "--land", "--timeout", "100s", "--max-tasks", 1, env=env, code=None
        )
    log = served.run("workspace", "logs", "shop-1").stdout
    assert (summary["landed"], summary["failed_attempts"]) == (["shop-1"], 0), log
    assert served.git("log", "-1", "--format=%s") == "Rename"
    assert [each["text"] for each in served.json("show", "shop-1")["comments"]] == [
        "By the shell",
        "By a tool",
    ], log
    assert "[my]" not in (served.root / ".git/config").read_text()
    assert "Rename the app" in json.dumps(requests) and "it is held" not in json.dumps(requests)
