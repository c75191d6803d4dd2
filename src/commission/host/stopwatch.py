"""Measuring time for a deadline, without the time in which we were not running."""

import time

# The loops that read a stopwatch do so several times a second. A longer gap between two readings means that the
# machine slept or that this process was stopped, and no clock of the system leaves out both.
_LONGEST_GAP = 0.5


class Stopwatch:
    """Counts the seconds for which this process has been awake. It has to be read often, as in a polling loop."""

    def __init__(self) -> None:
        self._read_at = time.monotonic()
        self._seconds = 0.0

    def read(self) -> float:
        now = time.monotonic()
        self._seconds += min(now - self._read_at, _LONGEST_GAP)
        self._read_at = now
        return self._seconds
