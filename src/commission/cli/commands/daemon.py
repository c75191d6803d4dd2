"""`commission daemon`."""

from typing import Annotated

import typer

from commission.cli.options.common import JsonFlag, session, show
from commission.cli.output import terminal
from commission.orchestrator.supervision import daemon

app = typer.Typer(
    help="The process that renews leases, keeps spares and makes commands fast.", no_args_is_help=True
)


@app.command()
def status(as_json: JsonFlag = False) -> None:
    """Say whether the daemon runs."""
    show(daemon.status(session()), as_json, _report)


@app.command()
def start(as_json: JsonFlag = False) -> None:
    """Start the daemon. Workspace commands do so by themselves."""
    if not daemon.start(session()):
        terminal.say("It was running already.")
    status(as_json)


@app.command()
def stop(
    force: Annotated[bool, typer.Option("--force", help="Stop running agents too.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Stop the daemon."""
    if not daemon.stop(session(), force=force):
        terminal.say("It was not running.")
    status(as_json)


@app.command()
def restart(as_json: JsonFlag = False) -> None:
    """Replace the daemon. Agents run on."""
    daemon.start(session(), restart=True)
    status(as_json)


@app.command()
def run(as_json: JsonFlag = False) -> None:
    """Be the daemon, in the foreground, for systemd or launchd."""
    daemon.become(session(), lambda report: show(report, as_json, _report))


def _report(report: daemon.DaemonStatus) -> None:
    state = (f"running as pid {report.pid}", "green") if report.running else ("not running", "dim")
    terminal.line(terminal.OUT, state, f" for {report.db}")
