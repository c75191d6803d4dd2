"""Telling a bad task from an outage. At a usage limit an agent just fails at once, on whatever it is given."""

# A run that has lasted this many seconds has reached its model.
QUICK = 20.0
# Failures in a row, over more than one task: from here agents start one at a time, and from here not at all.
_SUSPICIOUS, _PROVEN = 3, 6
_FIRST_PAUSE, _LONGEST_PAUSE = 15.0, 900.0


class Streak:
    """The failures since the last sign that agents can work."""

    def __init__(self) -> None:
        # The task and the reason of each, oldest first.
        self.failures: list[tuple[str, str]] = []
        # The tasks of those that point to an outage.
        self._evidence: list[str] = []

    @property
    def tasks(self) -> list[str]:
        return [task for task, _ in self.failures]

    def add(self, task: str, reason: str, *, quick: bool, attempts_spent: int) -> None:
        """`attempts_spent` counts all the task's failures, this one included."""
        if not quick and not self.suspicious:
            self.clear()
            return
        self.failures.append((task, reason))
        # A task that failed while others did not is expected to fail again.
        if quick and attempts_spent <= self.tasks.count(task):
            self._evidence.append(task)

    def forget(self, task: str) -> None:
        """A task that has gone to a person gets no attempts back. Its failures still point to an outage."""
        self.failures = [(other, reason) for other, reason in self.failures if other != task]

    def clear(self) -> None:
        self.failures, self._evidence = [], []

    @property
    def spread(self) -> bool:
        """Whether more than one task has failed as in an outage."""
        return len(set(self._evidence)) > 1

    @property
    def suspicious(self) -> bool:
        return self.spread and len(self._evidence) >= _SUSPICIOUS

    @property
    def proven(self) -> bool:
        return self.spread and len(self._evidence) >= _PROVEN


class Backoff:
    """How long a fleet pauses: twice as long each time, until agents work again."""

    def __init__(self) -> None:
        self.seconds = 0.0
        # On the monotonic clock.
        self.ends_at = 0.0

    def begin(self, now: float) -> None:
        self.seconds = min(_LONGEST_PAUSE, 2 * self.seconds or _FIRST_PAUSE)
        self.ends_at = now + self.seconds

    def reset(self) -> None:
        self.seconds = 0.0
