"""Arguments, options and helpers that several commands share, and the session of the current call."""

from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Annotated, Any, Concatenate, ParamSpec, TypeVar

import typer

from commission.cli.output import task_text, terminal
from commission.core.model.git_facts import GitContext
from commission.core.model.records import Change
from commission.core.query import lists, reads
from commission.orchestrator.context.local import LocalContext
from commission.orchestrator.context.session import Session
from commission.text import durations

_Value = TypeVar("_Value")
_Arguments = ParamSpec("_Arguments")

# The panel of --help that comes first.
START = "Start here"

SESSION: ContextVar[Session] = ContextVar("session")
# The words after `--`, for the commands that run another program.
COMMAND: ContextVar[list[str]] = ContextVar("command")


def session() -> Session:
    return SESSION.get()


def context() -> LocalContext:
    """Return the current call's context, which core's operations take as their first argument."""
    return session().context


def named(task: str | None) -> str:
    """Return the given task id, or if it was left out, the id of the task whose workspace the caller is in."""
    return session().here.task_id(task)


def write(
    key: str | None,
    call: Callable[Concatenate[GitContext, _Arguments], _Value],
    /,
    *args: _Arguments.args,
    **kwargs: _Arguments.kwargs,
) -> _Value:
    """Make a write, under the idempotency key if one was given."""
    context().require_no_secret([key, args, kwargs], next(iter(args), None))
    if key is None:
        return call(context(), *args, **kwargs)
    from commission.core.history import idempotency

    return idempotency.once(context(), idempotency.Retry(key), call, *args, **kwargs)


def show(value: _Value, as_json: bool, render: Callable[[_Value], object]) -> None:
    terminal.as_json(value) if as_json else render(value)


def show_change(
    change: Change, as_json: bool, unchanged: str = "is like that already", did: str = ""
) -> None:
    """Print the task after a write, and say so if nothing changed.

    `unchanged` completes that remark. `did` confirms a change that the task's line would not show.
    """
    if not change.changed:
        terminal.say(f"Nothing changed: {change.task.id} {unchanged}.")
    elif did and not as_json:
        terminal.say(("✓ ", "green"), did)
    show(
        {**vars(change.task), "changed": change.changed}, as_json, lambda _: task_text.task_line(change.task)
    )


def given(**options: Any) -> Any:
    """Drop the options that are None or empty, and return the rest for use as one of core's typed dicts."""
    return {name: value for name, value in options.items() if value not in (None, [], {})}


def pairs(words: Iterable[str] | None, option: str) -> list[tuple[str, str]]:
    split = [word.partition("=") for word in words or ()]
    for name, equals, _ in split:
        if not name or not equals:
            raise typer.BadParameter(f"{name[:80]!r} is not NAME=VALUE", param_hint=option)
    return [(name, value) for name, _, value in split]


def settings(words: Iterable[str] | None, option: str) -> dict[str, Any]:
    """Parse `NAME=VALUE` words into a dict. An empty value becomes None, which removes the name."""
    return {name: value or None for name, value in pairs(words, option)}


def id_and_rest(words: list[str] | None, is_rest: Callable[[str], bool]) -> tuple[str, list[str]]:
    """Split the words into a task id and the remaining arguments.

    Inside a workspace the id may be left out, so the first word is taken as the id only if `is_rest` rejects
    it.
    """
    if not words or is_rest(words[0]):
        return named(None), words or []
    return words[0], words[1:]


def id_and_text(first: str, second: str | None) -> tuple[str, str]:
    """Resolve the arguments `[ID] TEXT`. A single argument is the text, and is refused if it is a task's id."""
    if second is not None:
        return first, second
    if reads.show_all(context(), [first]):
        raise typer.BadParameter(f"{first} is a task: give the text after it", param_hint="TEXT")
    return named(None), first


def seconds(duration: str | None) -> float | None:
    return None if duration is None else durations.parse(duration)


def task_ids(incomplete: str) -> list[tuple[str, str]]:
    """Return shell completions for a task id, each with the task's title as its description."""
    tasks = lists.list_tasks(context(), limit=1000)
    # The shells' completion scripts evaluate descriptions, so only harmless characters go there.
    return [(task.id, _harmless(task.title)) for task in tasks if task.id.startswith(incomplete)]


def _harmless(title: str) -> str:
    return "".join(letter if letter.isalnum() or letter in ".,-_/" else " " for letter in title[:60])


def option(*names: str, metavar: str | None = None, help: str, panel: str | None = None) -> Any:
    completion = task_ids if metavar == "ID" else None
    return typer.Option(
        *names,
        metavar=metavar,
        help=help,
        autocompletion=completion,
        rich_help_panel=panel,
        case_sensitive=False,
    )


TaskArg = Annotated[
    str | None,
    typer.Argument(
        metavar="[ID]", help="The task. Inside its workspace it may be left out.", autocompletion=task_ids
    ),
]
IdOrText = Annotated[
    str,
    typer.Argument(
        metavar="[ID]", help="The task. Inside its workspace it may be left out.", autocompletion=task_ids
    ),
]
Text = Annotated[str | None, typer.Argument(metavar="TEXT", help="What to say.", show_default=False)]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]
Lease = Annotated[
    str | None,
    option(metavar="DURATION", help="How long the claim lasts: 90s, 15m, 8h, 7d. 0 never expires."),
]
Message = Annotated[str | None, option("--message", "-m", metavar="WHY", help="A reason, for the log.")]
Key = Annotated[
    str | None,
    option("--idempotency-key", metavar="KEY", help="Repeated with this key, the write is made only once."),
]
IfVersion = Annotated[
    int | None, option(metavar="N", help="Refuse unless the task is still at this version.")
]
Limit = Annotated[
    int | None,
    typer.Option(
        min=0, metavar="N", help="The most to print; 0 prints all. Default: a page, or all as JSON."
    ),
]
Helper = Annotated[str | None, option(metavar="NAME", help="The agent through which the holder works.")]
