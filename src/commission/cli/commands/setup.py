"""Commands that set commission up, check it, and take it away."""

import os
from typing import Annotated, Literal

import typer

from commission.cli.commands import shells
from commission.cli.options.common import JsonFlag, session, show
from commission.cli.output import terminal
from commission.host import client_process
from commission.orchestrator.admin import doctor as examining, project_setup, uninstall as removing
from commission.orchestrator.agents import agent_hooks
from commission.refusal import Code, Refusal, command

app = typer.Typer()

_PANEL = "Set-up"


@app.command(rich_help_panel=_PANEL)
def init(
    prefix: Annotated[str | None, typer.Option(metavar="P", help="What task ids start with.")] = None,
    add: Annotated[bool, typer.Option("--add", help="Add what an existing config lacks.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Write .commission.json with the hooks and services that fit, or show what it lacks. Optional."""
    can_ask = _can_ask()
    show(project_setup.init(session(), prefix, add=add), as_json, _initialised)
    if pending := project_setup.untrusted(session()):
        if can_ask and session().actor.human and _agrees(pending):
            project_setup.grant(session())
        else:
            terminal.say("Its commands run once a person has trusted them: commission trust")


@app.command(rich_help_panel=_PANEL)
def trust(
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False, as_json: JsonFlag = False
) -> None:
    """Allow the commands in .commission.json to run. Only a person can."""
    project_setup.require_person(session())
    pending = project_setup.untrusted(session())
    if pending and not yes and not (_can_ask() and _agrees(pending)):
        raise Refusal(
            Code.UNTRUSTED,
            "these commands were not agreed to",
            missing=pending,
            hint=command("trust", "--yes"),
        )
    trusted = project_setup.grant(session())
    show({"trusted": trusted}, as_json, lambda _: _trusted(pending))


@app.command(rich_help_panel=_PANEL)
def setup(
    agent: Annotated[str, typer.Argument(metavar="AGENT", help="An agent, as --agent names it.")],
    project: Annotated[
        bool, typer.Option("--project", help="In this repository's settings, not yours.")
    ] = False,
    remove: Annotated[bool, typer.Option("--remove", help="Take out what was put in.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Merge commission's hooks and MCP server into an agent's settings."""
    result = agent_hooks.set_up(session(), agent, project=project, remove=remove)
    if not result.changed:
        terminal.say("Nothing changed: it is like that already.")
    show(result, as_json, lambda _: terminal.lines(terminal.OUT, [[path] for path in result.files]))


@app.command(hidden=True)
def hook(agent: str, event: str) -> None:
    """What an agent's hooks run."""
    raw = b"" if os.isatty(0) else terminal.read_input(1 << 20)
    if printed := agent_hooks.on_event(session(), agent, event, raw):
        terminal.write(terminal.OUT, printed + "\n")


@app.command(rich_help_panel=_PANEL)
def shell(
    name: Annotated[Literal["bash", "zsh", "fish"], typer.Argument(metavar="bash|zsh|fish")],
    as_json: JsonFlag = False,
) -> None:
    """Print a shell function with which `commission workspace cd` works.

    In a start-up file: eval "$(commission shell bash)", or for fish: commission shell fish | source
    """
    show({"text": shells.FUNCTIONS[name]}, as_json, lambda value: terminal.text(value["text"]))


@app.command(rich_help_panel=_PANEL)
def doctor(
    fix: Annotated[bool, typer.Option("--fix", help="Repair what can be repaired.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Check git, the store, workspaces, plugins and disk use."""
    show(examining.examine(session(), fix=fix), as_json, _findings)


@app.command(rich_help_panel=_PANEL)
def uninstall(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Remove the daemon, spares and clean workspaces. The store and your branches stay."""
    show(removing.uninstall(session(), dry_run=dry_run), as_json, _plan)


def _initialised(result: project_setup.Initialised) -> None:
    done = "Wrote" if result.written else "Left as it is:"
    terminal.line(terminal.OUT, f"{done} {result.config}. Ids start with {result.prefix}-.")
    mark = ("added      ", "green") if result.written else ("proposed   ", "cyan")
    for each in result.summary:
        terminal.line(terminal.OUT, mark, each)
    for gap in result.not_found:
        terminal.line(terminal.OUT, ("not set up ", "yellow"), f"{gap.topic}: {gap.message}")
    if result.proposed and not result.written:
        terminal.say("To add what is proposed, and keep all that is there: commission init --add")


def _findings(report: examining.Checkup) -> None:
    marks = {"ok": ("✓", "green"), "fixed": ("✓ fixed:", "yellow"), "problem": ("✗", "red")}
    for each in report.findings:
        terminal.line(terminal.OUT, (f"{each.check:<13}", "dim"), marks[each.status], " ", each.message)
        if each.hint:
            terminal.line(terminal.OUT, " " * 15, ("hint: ", "cyan"), each.hint)


def _plan(plan: removing.Removal) -> None:
    for each in plan.removed:
        terminal.line(terminal.OUT, ("would remove " if plan.dry_run else "removed ", "yellow"), each)
    for each in plan.stays:
        terminal.line(terminal.OUT, ("keeps ", "green"), each)


def _can_ask() -> bool:
    if os.isatty(0) and os.isatty(2):
        client_process.require_own_process()
        return True
    return False


def _agrees(commands: list[str]) -> bool:
    terminal.say("This repository's config runs these commands:")
    for each in commands:
        terminal.say(("  " + each, "bold"))
    return typer.confirm("Trust them?", err=True)


def _trusted(commands: list[str]) -> None:
    for each in commands:
        terminal.line(terminal.OUT, ("trusted  ", "green"), each)
    if not commands:
        terminal.say("Nothing new to trust.")
