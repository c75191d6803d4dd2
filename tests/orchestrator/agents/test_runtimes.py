"""Launching and setting up real agents, each played here by a program that records how it was called."""

import json
import os
import pty
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from support import eventually, kill

PROGRAMS = {
    "claude": "claude",
    "codex": "codex",
    "gemini": "gemini",
    "cursor": "agent",
    "opencode": "opencode",
}
RECORDER = f"""#!{sys.executable}
import json, os, sys
told = dict(argv=sys.argv, environ=dict(os.environ), terminal=os.isatty(0), cwd=os.getcwd())
with open(os.environ["OUT"] + "/called.new", "w") as file:
    json.dump(told, file)
os.rename(file.name, os.environ["OUT"] + "/called")
"""


@pytest.fixture
def played(served):
    served.write({f"bin/{program}": RECORDER for program in PROGRAMS.values()}, cwd=served.out)
    served.sh('chmod +x "$OUT"/bin/*')
    served.machine.env["PATH"] = f"{served.out}/bin:{served.machine.env['PATH']}"
    agents = {name: {"args": ["--model", "large"]} for name in PROGRAMS}
    workspace = {"pool": 0, "hooks": {"verify": ["npm run lint && npm test"]}}
    served.write({".commission.json": json.dumps({"agents": agents, "workspace": workspace})})
    served.json("trust", "--yes")
    return served


def called(shop):
    eventually((shop.out / "called").exists)
    return json.loads((shop.out / "called").read_text())


def launch(shop, name, *, terminal):
    (shop.out / "called").unlink(missing_ok=True)
    ours, theirs = pty.openpty()
    how = {"stdin": theirs} if terminal else {}
    shop.run("ws", "run", "--new", "Fix login", "--agent", name, env={"CLAUDECODE": "1"}, **how)
    os.close(ours)
    os.close(theirs)
    return called(shop)


@pytest.mark.parametrize("name", PROGRAMS)
def test_agent_gets_its_task_its_arguments_and_the_least_that_it_needs(played, name):
    headless, interactive = (launch(played, name, terminal=each) for each in (False, True))
    assert (headless["terminal"], interactive["terminal"]) == (False, True)
    assert {"-p", "exec", "run"} & set(headless["argv"]) and not {"-p", "exec", "run"} & set(
        interactive["argv"]
    )
    for call in (headless, interactive):
        argv = call["argv"]
        assert sum("Fix login" in word for word in argv) == 1 and argv[argv.index("--model") + 1] == "large"
        assert "CLAUDECODE" not in call["environ"] and call["cwd"] == call["environ"]["COMMISSION_WORKSPACE"]
        options = [word for word in argv if "\n" not in word]
        assert not re.search(r"danger|yolo|bypass|--force|--auto\b|full-access", " ".join(options))
    granted = " ".join(word for word in headless["argv"] if "\n" not in word) + headless["environ"].get(
        "OPENCODE_PERMISSION", ""
    )
    granted += "".join(Path(word).read_text() for word in headless["argv"] if word.endswith(".toml"))
    if name == "codex":
        assert f"{played.root}/.git/objects" in granted and str(played.machine.data) in granted
        assert f"{played.root}/.git" not in headless["argv"]
    elif name != "cursor":
        assert all(
            command in granted for command in ("git commit", "npm run lint", "npm test", "commission check")
        )
        assert "git push" not in granted and "workspace exec" not in granted


@pytest.mark.parametrize("name", ["claude", "codex", "gemini", "opencode"])
def test_real_program_lists_the_options_that_it_is_given(played, name):
    if not (real := shutil.which(name)):
        pytest.skip(f"needs {name}")
    for terminal in (False, True):
        argv = launch(played, name, terminal=terminal)["argv"]
        verb = [word for word in argv[1:2] if word in ("exec", "run")]
        done = subprocess.run([real, *verb, "--help"], env=played.machine.env, capture_output=True, text=True)
        options = [word for word in argv if re.fullmatch(r"--?[a-zA-Z-]+", word) and word != "--"]
        assert [word for word in options if not re.search(rf"{word}\b", done.stdout + done.stderr)] == []


def test_prompt_is_masked_and_fits_into_one_argument(played):
    played.add("A task", "-d", "Use very-secret-value " + "é" * 60_000, "--design", "x" * 60_000)
    played.write({".env": "API_TOKEN=very-secret-value\n"})
    played.json("ws", "run", "shop-1", "--detach", "--", "claude", "{prompt}", "not {prompt}")
    _, prompt, other = called(played)["argv"]
    assert ("Use ***" in prompt, prompt.endswith("has the rest.)"), other) == (True, True, "not {prompt}")


@pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")
def test_tmux_gives_the_agent_a_window_to_attach_to(played, tmp_path_factory):
    played.machine.env["TMUX_TMPDIR"] = str(tmp_path_factory.mktemp("t"))
    script = 'claude "$0"; read line; echo "$line" > "$OUT/typed"'
    window = played.json(
        "ws", "run", "--new", "Fix login", "--tmux", "--", "sh", "-c", script, "it's; $HOME;"
    )
    assert (window["attach"], bool(window["agent"])) == ("tmux attach -t =shop-1", True)
    assert (called(played)["terminal"], called(played)["argv"][1]) == (True, "it's; $HOME;")
    played.refused("agent_running", "ws", "run", "shop-1", "--tmux", "--agent", "claude")
    played.sh("tmux send-keys -t =shop-1: hello Enter")
    eventually(lambda: played.json("ws", "list")[0]["agent"] is None)
    assert (played.out / "typed").read_text() == "hello\n" and played.json("show", "shop-1")["claim"]


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_agent_that_calls_up_by_itself_is_watched_through_its_runtime(served, name):
    marker = "CLAUDE_PID=$$" if name == "claude" else "CODEX_THREAD_ID=7"
    served.write(
        {
            f"bin/{name}": f'#!/bin/sh\n{marker} sh -c "commission ws up --new Mine --json > $OUT/up.new"\nmv $OUT/up.new $OUT/up\nread line\n'
        },
        cwd=served.out,
    )
    (served.out / "bin" / name).chmod(0o755)
    with subprocess.Popen(
        [served.out / "bin" / name], cwd=served.root, env=served.machine.env, stdin=subprocess.PIPE
    ) as runtime:
        eventually((served.out / "up").exists)
        assert json.loads((served.out / "up").read_text())["agent"] == {"pid": runtime.pid}
        kill(runtime.pid)
        eventually(lambda: served.ready_ids() == ["shop-1"])


def hook(shop, settings, event, **given):
    """Call a hook as Claude Code does."""
    (command,) = (
        each["command"]
        for group in settings["hooks"][event]
        for each in group["hooks"]
        if "commission" in each["command"]
    )
    payload = json.dumps({"session_id": "1", "cwd": str(shop.root), "hook_event_name": event} | given)
    done = subprocess.run(
        command, shell=True, input=payload, cwd="/", env=shop.machine.env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_claude_gets_warm_workspaces_and_a_primer_through_its_hooks(served):
    path, _ = served.json("setup", "claude")["files"]
    settings = json.loads(Path(path).read_text())
    assert hook(served, settings, "SessionStart") == ""
    served.add("A real task")
    assert served.run("prime").stdout in hook(served, settings, "SessionStart")
    served.json("ws", "warm")
    place = hook(served, settings, "WorktreeCreate", name="brave-otter").splitlines()[-1]
    assert hook(served, settings, "WorktreeCreate", name="brave-otter", cwd=place).strip() == place
    (listed,) = served.json("ws", "list")
    assert (listed["path"], listed["warm"], listed["claim"]["actor"], served.ready_ids()) == (
        place,
        True,
        "claude",
        ["shop-1"],
    )
    served.write({"draft": "precious"}, cwd=place)
    hook(served, settings, "WorktreeRemove", worktree_path=place)
    assert (os.path.exists(place), served.json("ws", "list", "--kept")[0]["files"]) == (False, ["draft"])

    place = hook(served, settings, "WorktreeCreate", name="shop-1").strip()
    assert "# shop-1: A real task" in hook(served, settings, "SessionStart", cwd=place)
    hook(served, settings, "WorktreeRemove", worktree_path=str(served.root))
    assert os.path.exists(place)


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.parametrize("scope", [(), ("--project",)], ids=["user", "project"])
def test_setup_adds_to_settings_and_takes_out_exactly_what_it_added(served, name, scope):
    paths = [Path(each) for each in served.json("setup", name, *scope)["files"]]
    assert all(path.is_relative_to(served.root if scope else served.out / "home") for path in paths)
    assert not served.json("setup", name, *scope)["changed"]
    assert served.json("setup", name, "--remove", *scope)["changed"] and not any(map(Path.exists, paths))

    own = {
        "theme": "dark é",
        "version": 1,
        "instructions": ["mine.md"],
        "hooks": {"SessionStart": [{"hooks": []}]},
    }
    dotfile = served.out / "dotfile.json"
    dotfile.write_bytes(json.dumps(own, indent=4).replace("\n", "\r\n").encode("utf-8-sig"))
    paths[0].symlink_to(dotfile)
    served.json("setup", name, *scope)
    assert paths[0].is_symlink() and (
        "commission hook" in dotfile.read_text() or "primer.md" in dotfile.read_text()
    )
    served.json("uninstall")
    assert json.loads(dotfile.read_text()) == own


@pytest.mark.parametrize("content", ['{"a": 1 // mine\n}', "[]", '{"hooks": {"SessionStart": 1}}'])
def test_settings_that_cannot_be_merged_into_are_left_alone(served, content):
    served.write({"home/.gemini/settings.json": content}, cwd=served.out)
    assert "settings.json" in served.refused("bad_config", "setup", "gemini")["message"]
    assert (served.out / "home/.gemini/settings.json").read_text() == content


@pytest.mark.parametrize(
    ("name", "key"),
    [("gemini", "additionalContext"), ("codex", "additionalContext"), ("cursor", "additional_context")],
)
def test_other_agents_are_greeted_in_their_own_format(served, name, key):
    served.add()
    answer = json.loads(served.sh(f"echo {{}} | commission hook {name} start"))
    assert answer.get("hookSpecificOutput", answer)[key].startswith("# commission")


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_shell_function_changes_into_a_workspace(served, shell):
    if not shutil.which(shell):
        pytest.skip(f"needs {shell}")
    path = served.up()["path"]
    load = "commission shell fish | source" if shell == "fish" else f'eval "$(commission shell {shell})"'
    script = f"{load}; commission ws cd shop-9; pwd; commission ws cd shop-1; pwd; commission show --json"
    done = subprocess.run(
        [shell, "-c", script], cwd=served.root, env=served.machine.env, capture_output=True, text=True
    )
    assert done.stdout.splitlines()[:2] == [str(served.root), path] and '"shop-1"' in done.stdout
    served.follow(served.refused("usage", "ws", "cd", "shop-1"))


@pytest.mark.parametrize(
    "own", ["# Mine\n", 'model = "small"  # cheap\n\n[mcp_servers.other]\ncommand = "other"\n']
)
def test_server_is_registered_in_toml_and_its_comments_stay(served, own):
    path = served.out / "home/.codex/config.toml"
    served.write({path: own})
    served.json("setup", "codex")
    assert tomllib.loads(path.read_text())["mcp_servers"]["commission"]["args"] == ["mcp", "--agent", "codex"]
    served.json("setup", "codex", "--remove")
    assert path.read_text().strip() == own.strip()
