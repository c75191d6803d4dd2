"""The client: the process that the user started. In a daemon's worker, that is another process."""

import os
import signal
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

_client: int | None = None
_interrupted_by = 0
_LONGEST_POSTPONEMENT = 3


class NeedsCaller(BaseException):
    """Raised in a daemon's worker to hand the call back to the client, which runs it from the start."""


def serve(client: int) -> None:
    """Record that this process is a worker that runs a call for the process whose pid is `client`."""
    global _client
    _client = client


def served() -> bool:
    """Whether this process is a daemon's worker that runs a call for a client."""
    return _client is not None


def pid() -> int:
    return _client or os.getpid()


def has_terminal() -> bool:
    """Whether the caller could be talking to a person, through its streams or `/dev/tty`."""
    from commission.host import process_table

    return any(map(os.isatty, (0, 1, 2))) or process_table.has_terminal(pid())


def require_own_process() -> None:
    """In a daemon's worker, hand the call back to the client. Otherwise do nothing.

    A command that needs the terminal itself calls this before it changes anything.
    """
    if served():
        raise NeedsCaller


def interrupted_by() -> int:
    """Return the number of the signal that interrupted the command, or 0 if none did.

    The exception is not enough to tell, since libraries sometimes turn it into another error.
    """
    return _interrupted_by


def interrupt_on(numbers: Iterable[int]) -> None:
    """Make the first of these signals raise `KeyboardInterrupt`.

    Later signals raise nothing, so that the command can undo its work undisturbed.
    """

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
    """Postpone the first signal until the block has ended, or for a few seconds. A second takes effect at once."""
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
        signal.signal(signal.SIGALRM, lambda *_: signal.raise_signal(number))
        signal.alarm(_LONGEST_POSTPONEMENT)

    before = {number: signal.signal(number, postpone) for number in numbers}
    try:
        yield
    finally:
        if postponed:
            signal.alarm(0)
        if postponed and not interrupted_by():
            signal.raise_signal(postponed[0])
        elif not postponed:
            restore()
