"""`commission workspace`."""

import time
from typing import Annotated, Literal

import typer
from pydantic import TypeAdapter

from commission.cli.commands import shipping
from commission.cli.options.common import COMMAND, START, JsonFlag, Lease, TaskArg, seconds, session, show
from commission.cli.output import terminal, workspace_text
from commission.cli.output.terminal import OUT
from commission.orchestrator.agents import mcp_workspaces, multiplexing, run
from commission.orchestrator.agents.mcp_workspaces import DownCall, UpCall
from commission.orchestrator.agents.prompts import Program
from commission.orchestrator.context import lookup
from commission.orchestrator.inspect import logs, workspace_views
from commission.orchestrator.lifecycle import cleanup, down as taking_down, kept_work, pool, service_control
from commission.orchestrator.lifecycle.request import Request
from commission.orchestrator.supervision import leases
from commission.refusal import Code, Refusal, command

app = typer.Typer(help="Prepared git worktrees, one for each task. `ws` for short.", no_args_is_help=True)

_TOOL_CALLS: TypeAdapter[UpCall | DownCall] = TypeAdapter(UpCall | DownCall)
_INSIDE, _KEEPING = "In a workspace", "Kept work and spares"
app.add_typer(shipping.app)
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
    if ctx.invoked_subcommand not in ("refill", "recycle", "tidy"):
        cleanup.before_command(session())


@app.command(rich_help_panel=START)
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
        run.up_for_caller(session(), request)
        if watch_pid is None
        else run.watch(session(), request, watch_pid)
    )
    show(view, as_json, lambda view: workspace_text.ready(view, started))


@app.command("run", rich_help_panel=START)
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
    tmux: Annotated[bool, typer.Option("--tmux", help="Run it in a tmux window, to attach to.")] = False,
    agent: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="An agent, started on the task. Or give any command after --."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Run an agent in a workspace. The claim lasts for as long as it lives."""
    started = time.monotonic()
    request = Request(task, take_next, new, base, branch, _ports(ports), seconds(lease))
    program = Program(agent, COMMAND.get())
    if detach and tmux:
        raise typer.BadParameter("give --detach or --tmux, not both")
    if tmux:
        show(multiplexing.open_window(session(), request, program, "tmux"), as_json, workspace_text.window)
    elif detach:
        show(
            run.detached(session(), request, program),
            as_json,
            lambda view: workspace_text.ready(view, started),
        )
    else:
        _exit_as(run.foreground(session(), request, program, output_to_stderr=as_json), as_json)


@app.command("list", rich_help_panel=START)
def list_workspaces(
    kept: Annotated[bool, typer.Option("--kept", help="List the work that `down` has kept instead.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """List workspaces, with their changes, agents and services."""
    if kept:
        show(kept_work.listing(session()), as_json, workspace_text.kept_table)
        return
    show(
        workspace_views.listing(session()),
        as_json,
        lambda listed: workspace_text.overview(listed, kept_work.listing(session())),
    )


@app.command(rich_help_panel=START)
def down(
    task: TaskArg = None,
    force: Annotated[bool, typer.Option("--force", help="Set uncommitted work aside, and go on.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Remove a workspace and give its task back. Commits stay on the branch."""
    show(taking_down.down(session(), task, force=force), as_json, workspace_text.removed)


@app.command(rich_help_panel=_KEEPING)
def restore(
    task: TaskArg = None,
    name: Annotated[
        str | None, typer.Option("--from", metavar="NAME", help="Which of several to restore.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Bring back a workspace with all that `down` kept of it."""
    started = time.monotonic()
    show(kept_work.restore(session(), task, name), as_json, lambda view: workspace_text.ready(view, started))


@app.command(rich_help_panel=_KEEPING)
def purge(
    tasks: Annotated[
        list[str] | None, typer.Argument(metavar="[ID]...", help="By default, this workspace's.")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Of all tasks of this project.")] = False,
    older_than: Annotated[
        str | None, typer.Option(metavar="D", help="Only what is older, such as 7d.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Delete for good what `down` kept of tasks, and their logs."""
    purged = kept_work.purge(session(), tasks or (), everything=everything, older_than=seconds(older_than))
    show(purged, as_json, workspace_text.purged)


@app.command(rich_help_panel=_INSIDE)
def service(
    action: Annotated[Literal["start", "stop", "restart"], typer.Argument(metavar="start|stop|restart")],
    name: Annotated[str, typer.Argument(metavar="NAME", help="A service from the config.")],
    task: TaskArg = None,
    as_json: JsonFlag = False,
) -> None:
    """Start a service and wait until its port answers, or stop it."""
    view, changed = service_control.control(
        session(), task, name, stop=action != "start", start=action != "stop"
    )
    show(view, as_json, lambda _: workspace_text.service(view, name, changed))


@app.command("exec", rich_help_panel=_INSIDE)
def execute(task: TaskArg = None, as_json: JsonFlag = False) -> None:
    """Run the command given after -- with the workspace's variables and env files."""
    _exit_as(run.execute(session(), task, COMMAND.get(), output_to_stderr=as_json), as_json)


@app.command(rich_help_panel=_INSIDE)
def path(task: TaskArg = None, as_json: JsonFlag = False) -> None:
    """Print a workspace's path."""
    show(workspace_views.view(session(), lookup.usable(session(), task)), as_json, workspace_text.path)


@app.command(rich_help_panel=_INSIDE)
def cd(task: TaskArg = None, as_json: JsonFlag = False) -> None:
    """Change into a workspace. It needs the shell function from `commission shell`."""
    message = (
        'only a shell can change its folder. Put this into its start-up file: eval "$(commission shell bash)"'
    )
    raise Refusal(Code.USAGE, message, hint=command("shell", "--help"))


@app.command(rich_help_panel=_INSIDE)
def env(task: TaskArg = None, as_json: JsonFlag = False) -> None:
    """Print a workspace's own variables for a shell, and the names of those in its env files."""
    show(workspace_views.variables(session(), task), as_json, workspace_text.exports)


@app.command("logs", rich_help_panel=_INSIDE)
def print_logs(
    task: TaskArg = None,
    service: Annotated[str | None, typer.Option(metavar="NAME", help="Only this service's log.")] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until it has ended.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Print the masked output of a task's hooks, agents and services."""
    chunks = logs.read(session(), task, service, follow=follow)
    if as_json:
        terminal.as_json({"log": b"".join(chunks).decode(errors="replace")})
    else:
        all(terminal.write(OUT, chunk) for chunk in chunks)


@app.command(rich_help_panel=_INSIDE)
def stop(task: TaskArg = None, as_json: JsonFlag = False) -> None:
    """Stop a workspace's agent. The workspace stays."""
    view, stopped = leases.stop(session(), task)
    show(
        view,
        as_json,
        lambda _: terminal.say(f"Stopped the agent of {view.task}." if stopped else "No agent was running."),
    )


@app.command(rich_help_panel=_KEEPING)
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
    cleanup.refill(session())


@app.command(hidden=True)
def recycle(git_dir: str) -> None:
    """The daemon's recycling of used trees."""
    cleanup.recycle(session(), git_dir)


@app.command(hidden=True)
def tidy() -> None:
    """The daemon's clean-up."""
    cleanup.tidy(session())


@app.command("tool-call", hidden=True)
def tool_call(call: str, as_json: JsonFlag = False) -> None:
    """The MCP server's own `up` and `down`."""
    terminal.as_json(mcp_workspaces.perform(session(), _TOOL_CALLS.validate_json(call)))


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
