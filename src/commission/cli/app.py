"""The root command, and what every call goes through: refusals, faults, signals and exit codes."""

import gc
import os
import signal
import sys
import traceback
from contextlib import closing, suppress
from functools import cache
from importlib import import_module
from typing import Annotated, Any

import typer

from commission.cli import usage
from commission.cli.options import common
from commission.cli.output import terminal
from commission.cli.output.progress import Progress
from commission.core.model.shipping import QueueState
from commission.core.query import queue_entries
from commission.host import client_process
from commission.orchestrator.context import relocation
from commission.orchestrator.context.session import Session, open_session
from commission.refusal import Code, Refusal, command, disk_full, is_disk_full
from commission.workspace.state.records import any_unsettled

DONE, FAULT, REFUSED = 0, 1, 2

_SKIP_RECOVERY = (
    "workspace",
    "ws",
    "doctor",
    "daemon",
    "init",
    "trust",
    "fleet-step",
    "fleet-run",
    "shell",
    "mcp",
)
_NEED_NO_PROJECT = ("daemon", "shell")
# The modules of the commands on the task graph, the most used first.
_TASK_MODULES = ("tasks", "status", "edits", "inbox", "reports")

_whole: Any = None


def main(argv: list[str], session: Session | None = None) -> int:
    """Run one command line and return its exit code. This runs in the caller's process or in a daemon's worker."""
    # A view of 100,000 tasks makes millions of objects and no cycles. With the default thresholds, garbage
    # collection would take a third of its time.
    gc.set_threshold(200_000, 100, 100)
    words, agent = _split(argv)
    as_json = "--json" in (words[: words.index("--")] if "--" in words else words)
    try:
        with closing(session or open_session(reporter=Progress())) as serving:
            common.SESSION.set(serving)
            common.COMMAND.set(agent)
            return _dispatch(words, as_json)
    except (Exception, KeyboardInterrupt) as error:  # noqa: BLE001 (the last resort)
        if client_process.interrupted_by() or isinstance(error, KeyboardInterrupt):
            return 128 + (client_process.interrupted_by() or signal.SIGINT)
        if isinstance(error, Refusal):
            return _refuse(error, as_json)
        if is_disk_full(error):
            return _refuse(disk_full(str(error)), as_json)
        terminal.write(terminal.ERR, traceback.format_exc())
        if as_json:
            fault = {
                "code": "fault",
                "message": f"{type(error).__name__}: {error}",
                "missing": (),
                "hint": None,
            }
            terminal.as_json({"error": fault})
        return FAULT
    finally:
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError, ValueError, AttributeError):
                stream.flush()


def whole() -> Any:
    """Return the whole tree of commands. It is built on first use, and every later call then uses it."""
    global _whole
    if _whole is None:
        from commission.cli.commands import backup, daemon, fleet, policy, serve, setup, workspace

        root = _root(completion=True)
        root.add_typer(workspace.app, name="workspace", rich_help_panel=common.START)
        root.add_typer(workspace.app, name="ws", hidden=True)
        root.add_typer(fleet.app)
        for module in _TASK_MODULES:
            root.add_typer(_commands_in(module))
        root.add_typer(policy.app)
        root.add_typer(serve.app)
        root.add_typer(backup.app)
        root.add_typer(setup.app)
        root.add_typer(daemon.app, name="daemon", rich_help_panel="Set-up")
        _whole = usage.built(root)
    return _whole


def _refuse(refusal: Refusal, as_json: bool) -> int:
    if as_json:
        terminal.as_json({"error": refusal.as_json()})
    else:
        terminal.refusal(refusal)
    return REFUSED


def _dispatch(words: list[str], as_json: bool) -> int:
    # These two options find the user's shell among the process's parents, so a worker cannot run them.
    if words[:1] in (["--install-completion"], ["--show-completion"]):
        client_process.require_own_process()
    tree = _whole or _single_command_tree(words[0] if words else "") or whole()
    try:
        if "_COMMISSION_COMPLETE" in os.environ:
            whole().main(words, "commission")
        with tree.make_context("commission", list(words)) as context:
            tree.invoke(context)
    except typer.Exit as leaving:
        return leaving.exit_code
    except SystemExit as leaving:
        return int(leaving.code or 0)
    except typer.Abort:
        raise KeyboardInterrupt from None
    except BrokenPipeError:
        return DONE
    except typer.TyperException as error:
        where = getattr(error, "ctx", None)
        if type(error).__name__ == "NoArgsIsHelpError" and not as_json:
            return REFUSED
        hint = command(where.command_path.removeprefix("commission") if where else "", "--help")
        raise Refusal(Code.USAGE, error.format_message(), hint=hint) from None
    return DONE


def _split(argv: list[str]) -> tuple[list[str], list[str]]:
    """Split the arguments into commission's own and the command to run, which follows `--`.

    The parser could not do this: it cannot tell that command's name from a task id.
    """
    runs = argv[:1] == ["fleet"] or (argv[:1] in (["workspace"], ["ws"]) and argv[1:2] in (["run"], ["exec"]))
    if runs and "--" in argv:
        return argv[: argv.index("--")], argv[argv.index("--") + 1 :]
    return argv, []


@cache
def _single_command_tree(name: str) -> Any:
    """Build a tree with just this task command, or just the workspace or fleet commands. None for any other name.

    Building all the other commands would double a call's time.
    """
    if name in ("workspace", "ws"):
        root = _root(completion=False)
        root.add_typer(_commands_in("workspace"), name=name)
        return usage.built(root)
    if name in ("fleet", "fleet-run", "fleet-step"):
        root = _root(completion=False)
        root.add_typer(_commands_in("fleet"))
        return usage.built(root)
    for module in _TASK_MODULES:
        for info in _commands_in(module).registered_commands:
            if name == (info.name or getattr(info.callback, "__name__", "")):
                root = _root(completion=False)
                root.registered_commands.append(info)
                return usage.built(root)
    return None


def _commands_in(module: str) -> typer.Typer:
    commands: typer.Typer = import_module(f"commission.cli.commands.{module}").app
    return commands


def _root(*, completion: bool) -> typer.Typer:
    root = typer.Typer(
        add_completion=completion,
        no_args_is_help=True,
        context_settings={"help_option_names": ["--help", "-h"]},
    )
    root.callback()(_commission)
    return root


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        terminal.line(terminal.OUT, f"commission {version('commission')}")
        raise typer.Exit


def _commission(
    ctx: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """One lease for a coding agent's task, worktree, ports and processes.

    Start with: commission workspace up --new "Fix the login bug"
    """
    session = common.session()
    if ctx.invoked_subcommand not in _NEED_NO_PROJECT:
        relocation.follow(session)
    # Even a task command finishes what a dead command left half done, or it could see a claim that nobody holds.
    if ctx.invoked_subcommand not in _SKIP_RECOVERY and _may_be_half_done(session):
        from commission.orchestrator.supervision import recovery

        recovery.recover(session)


def _may_be_half_done(session: Session) -> bool:
    if not os.path.exists(session.home.db):
        return False
    with suppress(Refusal):  # A command that needs the store says what is wrong with it.
        return any_unsettled(session.home) or bool(
            queue_entries.projects_in(session.context, QueueState.MERGING)
        )
    return False
