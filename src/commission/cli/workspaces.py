"""`commission workspace`."""

import os
import shlex
import time
from collections.abc import Sequence
from typing import Annotated

import typer

from commission import durations
from commission.cli import render, terminal
from commission.cli.options import COMMAND, JsonFlag, Lease, TaskArg, seconds, session, show
from commission.cli.terminal import OUT, Cell
from commission.orchestrator import agents, daemons, pool, run, upkeep, views
from commission.orchestrator import down as taking_down
from commission.orchestrator import up as bringing_up
from commission.orchestrator.up import Request

app = typer.Typer(help="Prepared git worktrees, one for each task.", no_args_is_help=True)

Next = Annotated[bool, typer.Option("--next", help="Take the best ready task.")]
New = Annotated[str | None, typer.Option(metavar="TITLE", help="File a task and take it.")]
Base = Annotated[
    str | None, typer.Option(metavar="REF", help="Start from this, not from the default branch.")
]
Branch = Annotated[
    str | None, typer.Option(metavar="REF", help="Work on a branch that exists, here or on the remote.")
]
Ports = Annotated[
    list[str] | None, typer.Option("--port", metavar="NAME=N", help="Use this port. Repeatable.")
]


@app.callback()
def before_any(ctx: typer.Context) -> None:
    if ctx.invoked_subcommand not in ("refill", "tidy"):
        upkeep.before_command(session())


@app.command()
def up(
    task: TaskArg = None,
    take_next: Next = False,
    new: New = None,
    base: Base = None,
    branch: Branch = None,
    ports: Ports = None,
    lease: Lease = None,
    watch_pid: Annotated[
        int | None, typer.Option(metavar="PID", help="Renew the lease for as long as this process lives.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Claim a task and prepare its workspace. Prints the path."""
    started = time.monotonic()
    request = Request(task, take_next, new, base, branch, _ports(ports), seconds(lease))
    view = (
        bringing_up.up(session(), request) if watch_pid is None else run.watch(session(), request, watch_pid)
    )
    show(view, as_json, lambda view: _ready(view, started))


@app.command("run")
def run_agent(
    task: TaskArg = None,
    take_next: Next = False,
    new: New = None,
    base: Base = None,
    branch: Branch = None,
    ports: Ports = None,
    lease: Lease = None,
    detach: Annotated[
        bool, typer.Option("--detach", help="Run it in the background, with its output logged.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Run the agent given after -- in a workspace. The claim lasts for as long as it lives."""
    started = time.monotonic()
    request = Request(task, take_next, new, base, branch, _ports(ports), seconds(lease))
    if detach:
        show(run.detached(session(), request, COMMAND.get()), as_json, lambda view: _ready(view, started))
    else:
        _exit_as(run.foreground(session(), request, COMMAND.get(), output_to_stderr=as_json), as_json)


@app.command("list")
def list_workspaces(as_json: JsonFlag = False) -> None:
    """List workspaces, with their changes and agents."""
    show(views.listing(session()), as_json, _table)
    daemons.ensure(session(), (daemons.LISTED,))


@app.command()
def down(
    task: TaskArg = None,
    force: Annotated[bool, typer.Option("--force", help="Set uncommitted work aside, and go on.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Remove a workspace and give its task back. Commits stay on the branch."""
    show(taking_down.down(session(), task, force=force), as_json, _removed)


@app.command("exec")
def execute(task: TaskArg = None, as_json: JsonFlag = False) -> None:
    """Run the command given after -- with the workspace's variables and env files."""
    _exit_as(run.execute(session(), task, COMMAND.get(), output_to_stderr=as_json), as_json)


@app.command()
def path(task: TaskArg = None, as_json: JsonFlag = False) -> None:
    """Print a workspace's path."""
    show(views.view(session(), views.find(session(), task)), as_json, _path)


@app.command()
def env(task: TaskArg = None, as_json: JsonFlag = False) -> None:
    """Print a workspace's own variables for a shell, and the names of those in its env files."""
    show(views.variables(session(), task), as_json, _exports)


@app.command()
def logs(
    task: TaskArg = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the agent has ended.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Print the masked output of a task's hooks and agents."""
    chunks = views.log(session(), task, follow=follow)
    if as_json:
        terminal.as_json({"log": b"".join(chunks).decode(errors="replace")})
    else:
        all(terminal.write(OUT, chunk) for chunk in chunks)


@app.command()
def stop(task: TaskArg = None, as_json: JsonFlag = False) -> None:
    """Stop a workspace's agent. The workspace stays."""
    view, stopped = agents.stop(session(), task)
    show(
        view,
        as_json,
        lambda _: terminal.say(f"Stopped the agent of {view.task}." if stopped else "No agent was running."),
    )


@app.command()
def warm(as_json: JsonFlag = False) -> None:
    """Fill the pool of spare worktrees, and wait until it is full."""
    show(
        pool.warm(session()),
        as_json,
        lambda full: terminal.say(f"Spares ready for {full.project}: {len(full.spares)}."),
    )


@app.command(hidden=True)
def refill() -> None:
    """The daemon's own `warm`."""
    upkeep.refill(session())


@app.command(hidden=True)
def tidy() -> None:
    """The daemon's clean-up."""
    upkeep.tidy(session())


def _ports(pairs: list[str] | None) -> dict[str, int]:
    ports = {}
    for pair in pairs or ():
        name, _, number = pair.partition("=")
        if not (number.isascii() and number.isdigit() and len(number) < 10):
            raise typer.BadParameter(f"{pair!r} is not NAME=NUMBER", param_hint="--port")
        ports[name] = int(number)
    return ports


def _exit_as(code: int, as_json: bool) -> None:
    if as_json:
        terminal.as_json({"exit_code": code})
    raise typer.Exit(code)


def _ready(view: views.View, started: float) -> None:
    agent = f", with its agent as pid {view.agent.pid}" if view.agent else ""
    terminal.say((view.task, "bold"), f" is ready in {durations.spell(time.monotonic() - started)}{agent}")
    _path(view)


def _path(view: views.View) -> None:
    if os.isatty(OUT):
        terminal.line(OUT, view.path)
    else:
        terminal.write(OUT, view.path + "\n")


def _removed(removed: taking_down.Removed) -> None:
    for name in removed.kept[:20]:
        terminal.say(("  kept ", "dim"), name)
    if removed.kept_in:
        terminal.say(f"Kept in {removed.kept_in}")
    branch = (
        f"the branch {removed.branch} stays"
        if removed.branch_kept
        else "its branch had nothing new and is gone"
    )
    terminal.line(OUT, (removed.task, "bold"), f" is down; {branch}")


def _exports(variables: dict[str, str | None]) -> None:
    lines = (
        f"# {name} is in an env file\n" if value is None else f"export {name}={shlex.quote(value)}\n"
        for name, value in variables.items()
    )
    terminal.write(OUT, "".join(lines))


def _table(listed: Sequence[views.Listed]) -> None:
    if not listed:
        terminal.say("No workspaces. Make one: commission workspace up --new TITLE")
        return
    rows: list[list[Cell]] = [
        [
            (each.task, "bold"),
            render.status(each.status),
            ("?" if each.changed is None else str(each.changed), "yellow" if each.changed else "dim"),
            "?" if each.ahead is None else f"+{each.ahead} -{each.behind}",
            " ".join(f"{name}:{port}" for name, port in each.ports.items()),
            (str(each.agent.pid), "green") if each.agent else ("-", "dim"),
            render.holder(each.claim) or ("-", "dim"),
            each.title,
        ]
        for each in listed
    ]
    terminal.table(["TASK", "STATUS", "CHANGED", "COMMITS", "PORTS", "AGENT", "HELD BY", "TITLE"], rows)
