"""The process that the user started, which in a daemon's worker is not this one."""

import os
import signal
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

_client: int | None = None
_interrupted_by = 0


class NeedsCaller(BaseException):
    """Hands a call back to the client, to run there from the start."""


def serve(client: int) -> None:
    """From now on this process works for `client`."""
    global _client
    _client = client


def served() -> bool:
    return _client is not None


def pid() -> int:
    return _client or os.getpid()


def has_terminal() -> bool:
    """Whether the caller could be talking to a person, through its streams or `/dev/tty`."""
    import psutil

    return any(map(os.isatty, (0, 1, 2))) or psutil.Process(pid()).terminal() is not None


def require_own_process() -> None:
    """For whatever needs the terminal itself. Call it before anything has changed."""
    if served():
        raise NeedsCaller


def interrupted_by() -> int:
    """The signal that ended the command, or 0. Libraries sometimes turn the interrupt into another error."""
    return _interrupted_by


def interrupt_on(numbers: Iterable[int]) -> None:
    """Have these signals raise `KeyboardInterrupt`, once, so that a command undoes its work undisturbed."""

    def interrupt(number: int, _frame: object) -> None:
        global _interrupted_by
        _interrupted_by = number
        for each in numbers:
            # An impatient second Ctrl-C still ends the process; the next command then finishes the undoing.
            signal.signal(each, signal.SIG_DFL if each == signal.SIGINT == number else lambda *_: None)
        raise KeyboardInterrupt

    for number in numbers:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, interrupt)


@contextmanager
def undisturbed() -> Iterator[None]:
    """Put the first signal off until the block has ended. A second one takes effect at once."""
    numbers = [
        each for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if callable(signal.getsignal(each))
    ]
    postponed: list[int] = []

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, handler)

    def postpone(number: int, _frame: object) -> None:
        postponed.append(number)
        restore()

    before = {number: signal.signal(number, postpone) for number in numbers}
    try:
        yield
    finally:
        if postponed and not interrupted_by():
            signal.raise_signal(postponed[0])
        elif not postponed:
            restore()
