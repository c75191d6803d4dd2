"""What the real engine and the dry run share: the look for work, and passing actions to and fro."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress

from commission.core.model.fleets import FleetClaim
from commission.orchestrator.context.session import Session
from commission.orchestrator.fleet import selection
from commission.orchestrator.fleet.clock import FleetClock
from commission.orchestrator.fleet.machine import FleetMachine
from commission.orchestrator.fleet.messages import Action, Candidate
from commission.orchestrator.fleet.options import FleetOptions
from commission.refusal import Refusal


class Driver(ABC):
    """Whatever starts a process or writes to the store is one of the abstract methods.

    The exception is filing the repair of a red base, which a dry run never meets.
    """

    def __init__(self, session: Session, options: FleetOptions) -> None:
        self._session, self._tasks, self._options = session, session.tasks, options
        self._clock = FleetClock()
        self._fleet = FleetMachine(options, self._clock.now())

    @abstractmethod
    def _carry_out(self, action: Action) -> list[Action]:
        """Carry out one action, give its result to the state machine, and return the actions that follow."""

    @abstractmethod
    def _adopt(self, orphan: FleetClaim) -> bool:
        """Take over the claim of a fleet that has died. False if another fleet was quicker."""

    @abstractmethod
    def _take_for_shipping(self, task: str) -> bool:
        """Claim a task in review. False if that cannot be done."""

    def _do(self, actions: list[Action]) -> None:
        for action in actions:
            self._do(self._carry_out(action))
            self._fleet.now = self._clock.now()

    def _watch_agent(self, task: str) -> None:
        workspace = self._session.state.for_task(task)
        alive = bool(workspace and workspace.agent and workspace.agent.alive)
        self._do(self._fleet.agent_seen(task, alive=alive))

    def _look(self) -> None:
        """Tell the machine of the work that there is: first what has been begun, and then what is ready."""
        fleet, session, tasks, bounds = self._fleet, self._session, self._tasks, self._options.bounds
        fleet.looking()
        for orphan in selection.orphans(session, bounds):
            if self._adopt(orphan):
                task, failures = tasks.show(orphan.task), tasks.attempts_spent(orphan.task)
                self._do(fleet.adopted(task.id, task.title, task.status, orphan.outcome, failures))
        if fleet.may_ship:
            # git may fail on one task's branch, and that must not keep others from starting.
            with suppress(Refusal):
                for task in tasks.shippable(bounds, list(fleet.passes_over())):
                    if self._take_for_shipping(task.id):
                        self._do(fleet.taken_for_shipping(task.id, task.title))
        if red := fleet.red_base:
            self._do(fleet.repair_seen(*selection.repair(session, red, bounds)))
        elif self._reads_on():
            fleet.globs_in_use(tasks.busy_globs(selection.with_workspace(session)))
            for candidate in self._candidates():
                self._do(fleet.offered(candidate))
                if not self._reads_on():
                    break

    def _candidates(self) -> Iterator[Candidate]:
        return selection.candidates(
            self._session,
            self._options.bounds,
            self._fleet.passes_over(),
            from_remote=self._options.from_remote,
        )

    def _reads_on(self) -> bool:
        """Whether to read more of the frontier, which may be long."""
        return self._fleet.has_room
