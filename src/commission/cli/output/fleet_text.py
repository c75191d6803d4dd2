"""A fleet's output: a line for each event, and on a terminal a live table below those lines."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress

from commission.cli.output import terminal
from commission.cli.output.terminal import ERR, OUT, Cell
from commission.orchestrator.context.session import Session
from commission.orchestrator.fleet import activity
from commission.orchestrator.fleet.control import Detached
from commission.orchestrator.fleet.dry_run import Planned
from commission.orchestrator.fleet.machine import FleetMachine
from commission.orchestrator.fleet.messages import Announce, News
from commission.orchestrator.fleet.progress import RunPhase, Summary
from commission.text import durations
from commission.text.wording import counted, without_escapes

_REDRAW_EVERY = 0.2
_MOST_DETAIL = 4
_COLOURS = {
    **dict.fromkeys((News.LANDED, News.SUBMITTED, News.FINISHED), "green"),
    **dict.fromkeys(
        (News.REVIEW, News.ASKED, News.LEFT, News.AGAIN, News.WARNING, News.DRAINING, News.STOPPING), "yellow"
    ),
    **dict.fromkeys((News.FAILED, News.RED_BASE, News.PAUSED), "red"),
}
_SHIPPING: dict[str | None, str] = {"land": "landing", "submit": "submitting"}


class LiveView:
    def __init__(self) -> None:
        self._live = terminal.interactive(ERR)
        self._drawn = 0
        self._next_drawing = 0.0

    def __enter__(self) -> "LiveView":
        return self

    def __exit__(self, *_exception: object) -> None:
        self._draw([])

    def announce(self, event: Announce) -> None:
        task, what = event.task, event.news if event.attempt == 1 else f"attempt {event.attempt}"
        first, *rest = without_escapes(event.detail).split("\n")
        head: list[Cell] = [
            (time.strftime("%H:%M:%S  "), "dim"),
            (f"{what:<10}", _COLOURS.get(event.news, "")),
        ]
        lines = [[*head, (f"{task}  " if task else "", "bold"), first]]
        lines += [[(" " * 20 + line.strip(), "dim")] for line in rest[-_MOST_DETAIL:]]
        self._draw([])
        terminal.lines(ERR, lines)
        self._next_drawing = 0.0

    def refresh(self, session: Session, fleet: FleetMachine) -> None:
        if self._live and time.monotonic() >= self._next_drawing:
            self._next_drawing = time.monotonic() + _REDRAW_EVERY
            self._draw(_table(session, fleet))

    def _draw(self, lines: Sequence[Sequence[Cell]]) -> None:
        up = f"\r\x1b[{self._drawn}A" if self._drawn else ""
        if up or lines:
            terminal.write(
                ERR, up + "".join(f"{terminal.styled(ERR, line)}\x1b[K\n" for line in lines) + "\x1b[J"
            )
        self._drawn = len(lines)


def plan(planned: Sequence[Planned]) -> None:
    rows: list[list[Cell]] = [[(each.id, "bold"), each.action, each.title] for each in planned]
    terminal.table(["ID", "WOULD", "TITLE"], rows, "No task is ready.")


def detached(started: Detached) -> None:
    terminal.say(f"The fleet runs as pid {started.pid}. `commission fleet --stop` drains it. Its log:")
    terminal.line(OUT, started.log)


def interrupted(pids: Sequence[int]) -> None:
    terminal.say(
        f"Told {counted(len(pids), 'fleet')} to end." if pids else "Nothing changed: no fleet runs here."
    )


def summary(result: Summary) -> None:
    groups = {
        "landed": result.landed,
        "submitted": result.submitted,
        "finished": result.finished,
        "in review": result.review,
        "in the inbox": result.asked,
    }
    lines: list[list[Cell]] = [
        [(f"{len(tasks):>4} {name:<13}", "bold"), " ".join(tasks)] for name, tasks in groups.items() if tasks
    ]
    lines += [
        [(f"{'left':>9}{'':<9}", "yellow"), f"{task}: {why.splitlines()[0]}"]
        for task, why in result.left.items()
    ]
    failed = f", with {counted(result.failed_attempts, 'failed attempt')}" if result.failed_attempts else ""
    ending = (
        "Stopped" if result.stopped else "Paused" if result.paused else "Nothing more can start. It ended"
    )
    lines.append([f"{ending} after {durations.spell(result.seconds)}{failed}."])
    lines += [[(line, "red")] for line in without_escapes(result.paused or "").splitlines()]
    if hint := result.hint or ("commission inbox" if result.review or result.asked else None):
        lines.append([("hint: ", "cyan"), hint])
    if result.warning:
        lines.append([(result.warning, "yellow")])
    terminal.lines(OUT, lines)


def _table(session: Session, fleet: FleetMachine) -> list[list[Cell]]:
    """Build the lines of the live table, cut to the terminal's width and height.

    If a line wrapped or scrolled away, the next redraw would start in the wrong place.
    """
    width, height = terminal.columns(ERR) - 1, 24
    with suppress(OSError):
        height = os.get_terminal_size(ERR).lines or height
    shown = sorted(fleet.runs.values(), key=lambda run: run.phase is not RunPhase.WORKING)[
        : max(1, height - 4)
    ]
    ids = max((terminal.width(run.task) for run in shown), default=4)
    rows = [(f"{'TASK':<{ids}}  {'AGENT':<8}  {'DOING':<10}  {'TIME':>5}  LAST LINE", "dim")]
    for run in shown:
        workspace = session.state.for_task(run.task)
        process = workspace.agent.process if workspace and workspace.agent else None
        said = without_escapes(activity.last_line(session, run.task)).strip().expandtabs(1) or run.title
        minutes, seconds = divmod(int(time.time() - run.since), 60)
        doing = _SHIPPING[fleet.options.ship] if run.phase is RunPhase.SHIPPING else run.phase
        text = f"{run.task:<{ids}}  {process.pid if process else '':<8}  {doing:<10}  {minutes:>2}:{seconds:02}  {said}"
        rows.append((text, "" if run.phase is RunPhase.WORKING else "dim"))
    result = fleet.summary
    counts = {
        "landed": result.landed,
        "submitted": result.submitted,
        "in review": result.review,
        "asked": result.asked,
    }
    totals = (
        ", ".join(f"{len(tasks)} {name}" for name, tasks in counts.items() if tasks) or "nothing finished yet"
    )
    state = "paused" if result.paused else "draining" if fleet.draining else "working"
    rows.append(
        (
            f"{fleet.options.agents} x {fleet.options.agent or fleet.options.argv[0]}, {state}: {totals}",
            "bold",
        )
    )
    lines: list[list[Cell]] = [
        [(terminal.cut(terminal.printable(text), width), style)] for text, style in rows
    ]
    return [[], *lines]
