"""Waiting for descriptors. This uses `poll`, since `select` fails on any descriptor above 1023."""

import select


def readable(files: list[int], seconds: float | None = None) -> set[int]:
    """Wait until some descriptors have input or have ended, and return them. On timeout the set is empty."""
    return _wait(files, select.POLLIN, seconds)


def await_room(file: int) -> None:
    """Wait until a write to the descriptor would not block."""
    _wait([file], select.POLLOUT, None)


def _wait(files: list[int], event: int, seconds: float | None) -> set[int]:
    poller = select.poll()
    for file in files:
        poller.register(file, event)
    milliseconds = None if seconds is None else max(0.0, seconds) * 1000
    return {file for file, _ in poller.poll(milliseconds)}
