"""A fleet that submits has to notice merges: now and then, and once more before it ends."""

import time

from commission.core.model.enums import Status
from commission.orchestrator.context.session import Session
from commission.orchestrator.fleet.options import Orders, Step
from commission.orchestrator.fleet.runs import Command

_EVERY = 15.0


class Syncing:
    def __init__(self, session: Session, orders: Orders) -> None:
        self._session, self._orders = session, orders
        self._next = 0.0
        self.command: Command | None = None
        # Whether a merge may have happened since the last one began.
        self.owed = True

    def start_if_due(self, *, fleet_goes_on: bool) -> None:
        due = time.monotonic() >= self._next if fleet_goes_on else self.owed
        if self._orders.ship == "submit" and due and not self.command:
            self.owed, self._next = False, time.monotonic() + _EVERY
            self.command = Command(self._session, Step(self._orders, "sync", ""))

    def finished(self) -> dict[str, str] | None:
        """If one has just ended: the tasks that it finished, each with its commit."""
        if not (self.command and self.command.ended):
            return None
        answer, self.command = self.command.answer(), None
        merged = answer if isinstance(answer, list) else []
        return {each["task"]: each["commit"] for each in merged if each["status"] == Status.DONE}
