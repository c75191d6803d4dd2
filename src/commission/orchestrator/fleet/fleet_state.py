"""What a fleet knows, and what its driver may ask of that. Only `machine` changes it."""

from collections import Counter

from commission.core.model.fleets import RedBase
from commission.orchestrator.fleet.circuit_breaker import Backoff, Streak, Suspects
from commission.orchestrator.fleet.messages import (
    BeginStep,
    Now,
    Verb,
)
from commission.orchestrator.fleet.options import FleetOptions
from commission.orchestrator.fleet.progress import Run, RunPhase, Summary
from commission.orchestrator.fleet.side_jobs import SideJobs

# Seconds. An agent that ends sooner may be failing, and the fleet must know before it starts many more.
_AT_ONCE = 2.0


class FleetState:
    def __init__(self, options: FleetOptions, now: Now) -> None:
        self.options = options
        # The driver keeps these two current. The second is the most seconds that a step may take.
        self.now, self.step_limit = now, float("inf")
        self.runs: dict[str, Run] = {}
        self.summary = Summary()
        # At 1 the fleet drains, and from 2 it stops.
        self._interrupts = 0
        self._stopped_at = 0.0
        self._streak, self._backoff, self._suspects = Streak(), Backoff(), Suspects()
        self._taken: set[str] = set()
        # For each task that is being skipped, the time by `Now.awake` until which it is.
        self._avoided: dict[str, float] = {}
        self._busy_globs: list[str] = []
        # Whether the fleet has done something since it last looked for work, and when the next look is due
        # anyway.
        self.has_acted, self._next_look = True, 0.0
        self._side_jobs = SideJobs()
        # The task that is to repair the base, once that has been red.
        self._repair: str | None = None

    @property
    def stopping(self) -> bool:
        return self._interrupts > 1

    @property
    def draining(self) -> bool:
        """Whether the fleet starts nothing more."""
        late = self.options.until is not None and self.now.wall >= self.options.until
        return bool(self._interrupts or late or (self.summary.paused and not self.options.wait))

    @property
    def idle(self) -> bool:
        """Whether nothing runs, and the latest look for work found none."""
        return not (self.runs or self._side_jobs.running or self.has_acted)

    @property
    def finished(self) -> bool:
        if self.draining:
            return not (self.runs or self._side_jobs.running)
        waits_for_more = self.options.wait and not self._reached_max_tasks()
        return self.idle and not waits_for_more

    @property
    def may_ship(self) -> bool:
        return self.options.ship is not None and not self._pausing()

    @property
    def has_room(self) -> bool:
        """Whether another agent may start now."""
        if self.draining or self._pausing():
            return False
        if (self._streak.suspicious or self.summary.paused) and self._awaits_proof():
            return False
        phases = Counter(run.phase for run in self.runs.values())
        # Each of these is a process. What waits in the merge queue is not, and does not count.
        if phases[RunPhase.COLLECTING] + phases[RunPhase.SHIPPING] >= 2 * self.options.agents:
            return False
        return phases[RunPhase.STARTING] + phases[RunPhase.WORKING] < self.options.agents

    @property
    def red_base(self) -> RedBase | None:
        """The base that queued work waits on because it fails by itself. Then only its repair starts."""
        return next((run.red for run in self.runs.values() if run.red), None)

    @property
    def queued(self) -> list[str]:
        return [run.task for run in self.runs.values() if run.phase is RunPhase.QUEUED]

    @property
    def may_drive(self) -> bool:
        return bool(self.queued) and not self._side_jobs.driving and not self.stopping

    def is_urgent(self, step: BeginStep) -> bool:
        """Whether a step goes before the others: it starts or stops an agent, or judges one that ended at once."""
        if step.verb is Verb.COLLECT:
            return step.stop is not None or self.runs[step.task].lasted < _AT_ONCE
        return step.verb is Verb.START

    def passes_over(self) -> set[str]:
        """Return the tasks not to offer: those that the fleet has claimed already, or is avoiding for now."""
        avoided = (task for task, until in self._avoided.items() if until > self.now.awake)
        return {*self.runs, *avoided, *self._suspects.set_aside(self.now.awake)}

    def wants_to_look(self, *, store_changed: bool) -> bool:
        due = store_changed or self.has_acted or self.now.awake >= self._next_look
        return not self.draining and (due or not self.runs)

    def _may_start(self, task: str) -> bool:
        return self.has_room and (self.red_base is None or task == self._repair)

    def _awaits_proof(self) -> bool:
        """Whether a run is under way that may yet show that agents can work."""
        young = (RunPhase.STARTING, RunPhase.WORKING, RunPhase.COLLECTING)
        return any(run.phase in young and not run.proved_healthy for run in self.runs.values())

    def _pausing(self) -> bool:
        return bool(self.summary.paused) and self.now.awake < self._backoff.ends_at

    def _seems_stalled(self, run: Run) -> bool:
        return bool(self.options.stall) and self.now.awake - max(run.began, run.active) > self.options.stall

    def _reached_max_tasks(self) -> bool:
        return self.options.max_tasks is not None and len(self._taken) >= self.options.max_tasks
