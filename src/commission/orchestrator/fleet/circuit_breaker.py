"""Telling a bad task from an outage, such as a usage limit, in which agents fail at once on every task."""

# An agent that has run for this many seconds is taken to have reached its model.
QUICK = 20.0
# Counts of quick failures in a row, over more than one task. At the first count agents start one at a time,
# and at the second the fleet pauses.
_SUSPICIOUS, _PROVEN = 3, 6
_FIRST_PAUSE, _LONGEST_PAUSE = 15.0, 900.0


class Streak:
    """The failures since the last sign that agents can work."""

    def __init__(self) -> None:
        # The task and the reason of each failure, oldest first.
        self.failures: list[tuple[str, str]] = []
        # The task of each failure that points to an outage.
        self._evidence: list[str] = []

    @property
    def tasks(self) -> list[str]:
        return [task for task, _ in self.failures]

    def add(self, task: str, reason: str, *, quick: bool, attempts_spent: int) -> None:
        """Record a failure. A slow one ends the streak instead, unless an outage is already suspected.

        `attempts_spent` counts all the task's failures, this one included.
        """
        if not quick and not self.suspicious:
            self.clear()
            return
        self.failures.append((task, reason))
        # A task that had failed before this streak is expected to fail again, so it is no evidence of an
        # outage.
        if quick and attempts_spent <= self.tasks.count(task):
            self._evidence.append(task)

    def forget(self, task: str) -> None:
        """Drop the failures of a task that was handed to a person, so that a pause gives it no attempts back.

        They still count as evidence of an outage.
        """
        self.failures = [(other, reason) for other, reason in self.failures if other != task]

    def clear(self) -> None:
        self.failures, self._evidence = [], []

    @property
    def spread(self) -> bool:
        """Whether the failures that point to an outage come from more than one task."""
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
        # When the pause ends, by `Now.awake`.
        self.ends_at = 0.0

    def begin(self, now: float) -> None:
        self.seconds = min(_LONGEST_PAUSE, 2 * self.seconds or _FIRST_PAUSE)
        self.ends_at = now + self.seconds

    def reset(self) -> None:
        self.seconds = 0.0


class Suspects:
    """Tasks that were stopped by what may be an outage, such as a `submit` hook that fails.

    One such task says nothing of the others, so it is only set aside, for longer each time.
    """

    def __init__(self) -> None:
        self._backoffs: dict[str, Backoff] = {}
        # The reason and the hint of each task that was set aside since work was last shipped.
        self.in_a_row: dict[str, tuple[str, str]] = {}
        self.any_shipped = False

    def add(self, task: str, reason: str, hint: str, now: float) -> None:
        self._backoffs.setdefault(task, Backoff()).begin(now)
        self.in_a_row[task] = reason, hint

    def shipped(self) -> None:
        self.in_a_row, self.any_shipped = {}, True

    def give_another_try(self) -> None:
        self._backoffs.clear()

    def set_aside(self, now: float) -> list[str]:
        return [task for task, backoff in self._backoffs.items() if now < backoff.ends_at]

    @property
    def proven(self) -> bool:
        return len(self.in_a_row) >= _SUSPICIOUS
