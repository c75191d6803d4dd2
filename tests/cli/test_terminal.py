import os
import re
import select
import subprocess
import sys
from contextlib import contextmanager

import pytest

from support import COMMISSION, PATIENCE

# Makes the terminal the command's own, as a shell's would be.
_ATTACH = (
    "import fcntl, os, sys, termios; fcntl.ioctl(0, termios.TIOCSCTTY); os.execv(sys.argv[1], sys.argv[1:])"
)


class Terminal:
    def __init__(self, master, process):
        self.master = master
        self.process = process
        self.screen = ""

    def expect(self, text):
        while text not in self.screen:
            assert select.select([self.master], [], [], PATIENCE)[0], self.screen
            try:
                self.screen += os.read(self.master, 65536).decode(errors="replace")
            except OSError:
                pytest.fail(f"no {text!r} in {self.screen!r}")

    def type(self, keys):
        os.write(self.master, keys.encode())


@contextmanager
def terminal(shop, *args, env=None):
    master, slave = os.openpty()
    process = subprocess.Popen(
        [sys.executable, "-c", _ATTACH, COMMISSION, *args],
        cwd=shop.root,
        env=shop.machine.env | {"TERM": "xterm"} | (env or {}),
        start_new_session=True,
        **dict.fromkeys(("stdin", "stdout", "stderr"), slave),
    )
    os.close(slave)
    try:
        yield Terminal(master, process)
        process.wait(PATIENCE)
    finally:
        process.kill()
        os.close(master)


def test_up_on_a_pipe_times_each_step_without_colour_and_prints_only_the_path(shop):
    shop.configure(hooks={"setup": ["true", "echo installing"]})
    done = shop.run("workspace", "up", "--new", "A task")
    steps = re.findall(r"^✓ (\S+) +[\d.]+m?s  ", done.stderr, re.M)
    assert steps == ["claim", "worktree", "setup", "setup", "branch", "ports"]
    assert os.path.isdir(done.stdout.removesuffix("\n"))
    assert "\x1b" not in done.stderr + shop.run("workspace", "list").stdout + shop.run("--help").stdout


def test_terminal_gets_colour_and_a_live_line_for_a_long_step(shop):
    shop.configure(hooks={"setup": ['while ! test -e "$OUT/go"; do sleep 0.05; done']})
    with terminal(shop, "workspace", "up", "--new", "A task") as screen:
        screen.expect("⠹")
        (shop.out / "go").touch()
        screen.expect("is ready in")
        assert "\x1b[32m✓" in screen.screen
    with terminal(shop, "list", env={"NO_COLOR": "1"}) as screen:
        screen.expect("A task")
        assert "\x1b" not in screen.screen


def test_tables_line_up_and_control_characters_stay_text(shop):
    shop.add("Plain")
    shop.json("claim", shop.add("\x1b]0;owned\x07 and\na new line"), env={"COMMISSION_ACTOR": "日本"})
    assert shop.run("list").stdout.splitlines() == [
        "ID      PRI  STATUS       HELD BY        TITLE",
        "shop-1  P2   ready                       Plain",
        r"shop-2  P2   in progress  日本, 8h left  \x1b]0;owned\x07 and\na new line",
    ]


def test_init_asks_for_trust_on_the_spot(shop):
    shop.write({"uv.lock": ""})
    with terminal(shop, "init") as screen:
        screen.expect("Trust them?")
        assert "setup: recipe uv" in screen.screen
        screen.type("y\n")
    assert shop.json("trust")["trusted"] == ["setup: recipe uv"]


def test_foreground_agent_has_the_terminal_and_the_claim_stays_with_the_person(shop):
    shop.write({".env": "API_KEY=one-two-three\n"})
    agent = 'trap "echo caught; exit 9" INT; read word < /dev/tty; echo "$word $(cat .env)"; while :; do sleep 0.1; done'
    with terminal(shop, "workspace", "run", "--new", "A task", "--", "sh", "-c", agent) as screen:
        screen.type("typed\n")
        screen.expect("typed API_KEY=one-two-three")
        screen.type("\x03")
        screen.expect("caught")
    assert screen.process.returncode == 9
    assert shop.json("show", "shop-1")["claim"]
    assert "typed" not in shop.run("workspace", "logs", "shop-1").stdout


def test_bash_completes_commands_options_and_task_ids(shop):
    shop.add("$(touch hacked)")
    script = shop.run(env={"_COMMISSION_COMPLETE": "source_bash"}).stdout

    def complete(*words):
        call = 'COMP_WORDS=(commission "$@"); COMP_CWORD=$#; _commission_completion commission; echo "${COMPREPLY[*]}"'
        argv = ["bash", "-c", f"{script}\n{call}", "bash", *words]
        return subprocess.check_output(argv, cwd=shop.root, env=shop.machine.env, text=True).split()

    assert complete("wor") == ["workspace"]
    assert complete("ws", "up", "--ne") == ["--next", "--new"]
    assert complete("workspace", "down", "sh") == ["shop-1"]
    zsh = {"_COMMISSION_COMPLETE": "complete_zsh", "_TYPER_COMPLETE_ARGS": "commission show "}
    assert "$" not in shop.run(env=zsh).stdout
