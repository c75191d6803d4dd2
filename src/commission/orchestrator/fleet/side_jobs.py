"""When a fleet runs the two commands that belong to no task: `sync`, and driving the merge queue."""

_SYNC_EVERY = 15.0
_MOST_DEATHS = 5


class SideJobs:
    def __init__(self) -> None:
        self.syncing = self.driving = False
        # Whether a merge may have happened since the last sync began, and when the next one is due.
        self.sync_owed, self._next_sync = True, 0.0
        self._drive_deaths = 0

    @property
    def running(self) -> bool:
        return self.syncing or self.driving

    def begin_sync(self, now: float, *, fleet_goes_on: bool) -> bool:
        """Whether a sync starts now. A fleet syncs at intervals, and once more before it ends."""
        due = now >= self._next_sync if fleet_goes_on else self.sync_owed
        if self.syncing or not due:
            return False
        self.syncing, self.sync_owed, self._next_sync = True, False, now + _SYNC_EVERY
        return True

    def drive_ended(self, *, died: bool) -> bool:
        """Whether the drive has now died so often in a row that another try is of no use."""
        self.driving = False
        self._drive_deaths = self._drive_deaths + 1 if died else 0
        if self._drive_deaths <= _MOST_DEATHS:
            return False
        self._drive_deaths = 0
        return True
