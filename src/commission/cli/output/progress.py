"""Progress on stderr: each step with its time, and on a terminal a live line for the running step."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from commission.cli.output import terminal
from commission.cli.output.terminal import ERR, Cell
from commission.refusal import Refusal
from commission.text import durations
from commission.workspace.output.reporter import Reporter, Step

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
# On a pipe, a step that takes longer than this says that it is running.
_LONG = 2.0


@dataclass
class _Running:
    step: Step
    since: float
    # Whether a step of the same name ran inside this one. Then only the inner steps are printed.
    has_parts: bool = False
    announced: bool = False


class Progress(Reporter):
    def __init__(self) -> None:
        self._running: list[_Running] = []
        self._live = False
        self._mid_line = False

    @contextmanager
    def step(self, name: str, detail: str = "") -> Iterator[Step]:
        for outer in self._running:
            outer.has_parts = outer.has_parts or outer.step.name == name
        running = _Running(Step(name, detail), time.monotonic())
        self._running.append(running)
        mark: Cell | None = ("✗", "red")
        try:
            yield running.step
            mark = ("✓", "green")
        except Refusal:
            raise
        except Exception:
            # Print no line for the step: the command either starts over, or ends with a traceback.
            mark = None
            raise
        finally:
            self._running.pop()
            if mark and not running.has_parts and not running.step.quiet:
                self._print(self._cells(mark, running))

    def output(self, data: bytes) -> None:
        if self._running and not self._running[-1].announced:
            self._announce(self._running[-1])
        self._clear()
        terminal.write(ERR, data)
        self._mid_line = not data.endswith(b"\n")

    def tick(self) -> None:
        if not self._running or self._mid_line:
            return
        running = self._running[-1]
        elapsed = time.monotonic() - running.since
        if terminal.interactive(ERR):
            *cells, (detail, style) = self._cells(
                (_SPINNER[int(elapsed * 10) % len(_SPINNER)], "cyan"), running
            )
            room = terminal.columns(ERR) - sum(len(text) for text, _ in cells) - 1
            cells.append((terminal.cut(terminal.printable(detail), room), style))
            terminal.write(ERR, f"\r{terminal.styled(ERR, cells)}\x1b[K")
            self._live = True
        elif elapsed > _LONG and not running.announced:
            self._announce(running)

    def note(self, text: str) -> None:
        first, *rest = text.split("\n")
        self._print([("! ", "yellow"), first])
        for each in rest:
            self._print([each])

    def _announce(self, running: _Running) -> None:
        running.announced = True
        self._print([("▸ ", "cyan"), f"{running.step.name:<22}", (running.step.detail, "dim")])

    def _cells(self, mark: Cell, running: _Running) -> list[tuple[str, str]]:
        took = durations.spell(time.monotonic() - running.since)
        return [
            (f"{mark[0]} ", mark[1]),
            (f"{running.step.name:<13}", ""),
            (f"{took:>7}  ", "dim"),
            (running.step.detail, ""),
        ]

    def _print(self, cells: Sequence[Cell]) -> None:
        self._clear()
        if self._mid_line:
            terminal.write(ERR, "\n")
            self._mid_line = False
        terminal.say(*cells)

    def _clear(self) -> None:
        if self._live:
            terminal.write(ERR, "\r\x1b[K")
            self._live = False
