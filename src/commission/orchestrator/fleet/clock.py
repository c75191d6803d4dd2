"""A fleet's clock, which stands still while the machine sleeps or the fleet is stopped."""

import time
from collections import deque

from commission.host.stopwatch import Stopwatch
from commission.orchestrator.fleet.messages import Now

# The two clocks drift apart by less than this between readings, unless one of them has jumped.
_SMALLEST_JUMP = 0.1
_MOST_JUMPS = 10_000


class FleetClock:
    def __init__(self) -> None:
        self._stopwatch = Stopwatch()
        # The first reading, and the first after each sleep or change of the wall clock. From each of them up to
        # the next, the two clocks ran together.
        self._starts = deque([Now(time.time(), 0.0)], maxlen=_MOST_JUMPS)

    def now(self) -> Now:
        now, start = Now(time.time(), self._stopwatch.read()), self._starts[-1]
        if abs((now.wall - start.wall) - (now.awake - start.awake)) > _SMALLEST_JUMP:
            self._starts.append(now)
        return now

    def awake_at(self, wall: float) -> float:
        """Convert a past time, such as a file's, to the fleet's own. A time during a sleep gives that sleep's end."""
        end = self.now().awake
        for start in reversed(self._starts):
            if wall >= start.wall:
                return min(end, start.awake + wall - start.wall)
            end = start.awake
        return end
