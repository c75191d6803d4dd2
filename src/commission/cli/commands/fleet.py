"""`commission fleet`."""

import os
from typing import Annotated

import typer
from pydantic import TypeAdapter

from commission.cli.options.common import COMMAND, START, JsonFlag, context, option, session, show
from commission.cli.output import fleet_text, terminal
from commission.core.model import validation
from commission.core.model.fleets import Bounds
from commission.core.model.records import SECOND
from commission.orchestrator.fleet import control, steps
from commission.orchestrator.fleet.options import FleetOptions
from commission.refusal import Code
from commission.text import durations

app = typer.Typer()

_BOUNDS = "Bounds"
_STEP_REQUESTS, _OPTIONS = TypeAdapter(steps.StepRequest), TypeAdapter(FleetOptions)


@app.command(rich_help_panel=START)
def fleet(
    agents: Annotated[int, option(metavar="N", help="How many agents to keep busy.")] = 4,
    agent: Annotated[
        str | None, option(metavar="NAME", help="Which agent. Or give any command after --.")
    ] = None,
    land: Annotated[bool, option("--land", help="Merge each result that passes the checks.")] = False,
    submit: Annotated[bool, option("--submit", help="Open a pull request for each instead.")] = False,
    labels: Annotated[
        list[str] | None,
        option("--label", "-l", metavar="L", help="Only tasks with this label.", panel=_BOUNDS),
    ] = None,
    parent: Annotated[
        str | None, option(metavar="ID", help="Only tasks below this one.", panel=_BOUNDS)
    ] = None,
    max_tasks: Annotated[
        int | None, option(metavar="N", help="Take no more tasks than this.", panel=_BOUNDS)
    ] = None,
    until: Annotated[
        str | None, option(metavar="WHEN", help="Start nothing after 8h, or a time.", panel=_BOUNDS)
    ] = None,
    timeout: Annotated[
        str, option(metavar="DURATION", help="The longest that one run may take.", panel=_BOUNDS)
    ] = "2h",
    stall: Annotated[
        str, option(metavar="DURATION", help="How long it may show no sign of life.", panel=_BOUNDS)
    ] = "30m",
    wait: Annotated[bool, option("--wait", help="When nothing can start, stay until something can.")] = False,
    dry_run: Annotated[bool, option("--dry-run", help="Only say what would start.")] = False,
    detach: Annotated[bool, option("--detach", help="Run in the background, with a log.")] = False,
    stop: Annotated[
        bool, option("--stop", help="Drain the fleets that run here. Repeated, stop them.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Work through the backlog with several agents, until nothing runs and nothing can start."""
    if stop and dry_run:
        raise typer.BadParameter("give --stop or --dry-run, not both")
    if stop:
        show(
            {"pids": (pids := control.interrupt(session()))},
            as_json,
            lambda _: fleet_text.interrupted(pids),
        )
        return
    if land and submit:
        raise typer.BadParameter("give --land or --submit, not both")
    options = FleetOptions(
        id=os.urandom(4).hex(),
        agent=agent,
        argv=COMMAND.get(),
        agents=agents,
        ship="land" if land else "submit" if submit else None,
        bounds=Bounds(labels or [], parent),
        max_tasks=max_tasks,
        until=None if until is None else validation.time(context(), "the end", until, ahead=True) / SECOND,
        timeout=durations.parse(timeout),
        stall=durations.parse(stall),
        wait=wait,
    )
    if dry_run:
        show(control.plan(session(), options), as_json, fleet_text.plan)
    elif detach:
        show(control.detach(session(), options), as_json, fleet_text.detached)
    else:
        _work(options, as_json)


@app.command("fleet-step", hidden=True)
def fleet_step(request: str, as_json: JsonFlag = False) -> None:
    """One step that a fleet takes in a process of its own."""
    terminal.as_json(steps.perform(session(), _STEP_REQUESTS.validate_json(request)))


@app.command("fleet-run", hidden=True)
def fleet_run(options: str, as_json: JsonFlag = False) -> None:
    """The process that `fleet --detach` starts."""
    _work(_OPTIONS.validate_json(options), as_json)


def _work(options: FleetOptions, as_json: bool) -> None:
    with fleet_text.LiveView() as view:
        summary = control.run(session(), options, view)
    error = {"error": {"code": Code.PAUSED, "message": summary.paused, "missing": (), "hint": summary.hint}}
    show(vars(summary) | (error if summary.paused else {}), as_json, lambda _: fleet_text.summary(summary))
    raise typer.Exit(130 if summary.stopped else 2 if summary.paused else 0)
