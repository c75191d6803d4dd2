"""Arguments and options that several commands share, and the call that is being served."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Annotated, TypeVar

import typer

from commission import core, durations
from commission.cli import terminal
from commission.orchestrator.session import Session

_Value = TypeVar("_Value")

SESSION: ContextVar[Session] = ContextVar("session")
# What stood after `--`, for the commands that run one.
COMMAND: ContextVar[list[str]] = ContextVar("command")


def session() -> Session:
    return SESSION.get()


def show(value: _Value, as_json: bool, render: Callable[[_Value], object]) -> None:
    terminal.as_json(value) if as_json else render(value)


def seconds(duration: str | None) -> float | None:
    return None if duration is None else durations.parse(duration)


def task_ids(incomplete: str) -> list[tuple[str, str]]:
    tasks = core.list_tasks(session(), limit=1000)
    # The shells' completion scripts evaluate descriptions, so only harmless characters go there.
    return [(task.id, _harmless(task.title)) for task in tasks if task.id.startswith(incomplete)]


def _harmless(title: str) -> str:
    return "".join(letter if letter.isalnum() or letter in ".,-_/" else " " for letter in title[:60])


TaskArg = Annotated[
    str | None,
    typer.Argument(
        metavar="[ID]", help="The task. Inside its workspace it may be left out.", autocompletion=task_ids
    ),
]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]
Lease = Annotated[
    str | None,
    typer.Option(metavar="DURATION", help="How long the claim lasts: 90s, 15m, 8h, 7d. 0 never expires."),
]
