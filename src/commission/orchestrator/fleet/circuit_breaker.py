"""Telling a bad task from an outage. At a usage limit an agent just fails at once, on whatever it is given."""

# A run that has lasted this many seconds has reached its model.
QUICK = 20.0
# Failures in a row, over more than one task: from here agents start one at a time, and from here not at all.
_SUSPICIOUS, _PROVEN = 3, 6


class Streak:
    """The failures since the last sign that agents can work."""

    def __init__(self) -> None:
        self.tasks: list[str] = []
        self._evidence: list[str] = []

    def failed(self, task: str, *, quick: bool, failures: int) -> None:
        """`failures` counts all of the task's, with this one."""
        if not quick and not self.suspicious:
            self.clear()
            return
        self.tasks.append(task)
        # A task that failed while others did not is expected to fail again.
        if quick and failures <= self.tasks.count(task):
            self._evidence.append(task)

    def clear(self) -> None:
        self.tasks, self._evidence = [], []

    @property
    def spread(self) -> bool:
        return len(set(self._evidence)) > 1

    @property
    def suspicious(self) -> bool:
        return self.spread and len(self._evidence) >= _SUSPICIOUS

    @property
    def proven(self) -> bool:
        return self.spread and len(self._evidence) >= _PROVEN
