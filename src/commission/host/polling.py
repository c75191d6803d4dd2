"""Waiting for descriptors.

This uses `poll` on Linux, since `select` fails on any descriptor above 1023. On macOS it uses `select` where it
can, since there `poll` never reports that a named pipe has lost its writer, which is how the daemon's death shows.
"""

import select

from commission.host import system

_FD_SETSIZE = 1024


def readable(files: list[int], seconds: float | None = None) -> set[int]:
    """Wait until some descriptors have input or have ended, and return them. On timeout the set is empty."""
    seconds = None if seconds is None else max(0.0, seconds)
    if _needs_select(files):
        return set(select.select(files, [], [], seconds)[0])  # noqa: TID251
    return _poll(files, select.POLLIN, seconds)


def await_room(file: int) -> None:
    """Wait until a write to the descriptor would not block."""
    if _needs_select([file]):
        select.select([], [file], [])  # noqa: TID251
    else:
        _poll([file], select.POLLOUT, None)


def _needs_select(files: list[int]) -> bool:
    return not system.LINUX and max(files, default=0) < _FD_SETSIZE


def _poll(files: list[int], event: int, seconds: float | None) -> set[int]:
    poller = select.poll()
    for file in files:
        poller.register(file, event)
    return {file for file, _ in poller.poll(None if seconds is None else seconds * 1000)}
