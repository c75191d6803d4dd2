"""What a fleet is told to do, and what one of its steps reports."""

import json
from dataclasses import asdict, dataclass
from typing import Literal

from commission.core.history import attempts
from commission.core.history.attempts import Outcome
from commission.core.model.inputs import Where
from commission.core.model.records import Actor
from commission.host import daemon_control
from commission.orchestrator.agents.prompts import Program

MOST_AGENTS = 200

# The last two are for no one task: `workspace sync` as the fleet, and the whole of a detached fleet.
Verb = Literal["start", "collect", "ship", "sync", "all"]


@dataclass(frozen=True)
class Orders:
    id: str
    program: Program
    agents: int
    ship: Literal["land", "submit"] | None
    labels: list[str]
    parent: str | None
    max_tasks: int | None
    # Seconds since 1970, after which nothing new is started.
    until: float | None
    # Seconds that one run may take, and may show no sign of life. 0 is no limit.
    timeout: float
    stall: float
    # Stay when nothing can start, for new tasks, approvals, merges and the end of an outage.
    wait: bool

    @property
    def actor(self) -> Actor:
        return Actor(self.program.agent or "fleet", session=attempts.FLEET + self.id)

    @property
    def where(self) -> Where:
        return Where(labels=self.labels, mine=True) | ({"under": self.parent} if self.parent else {})


@dataclass(frozen=True)
class Step:
    orders: Orders
    verb: Verb
    task: str
    # For `collect`: why the agent is to be stopped, if it still runs.
    stop: str | None = None

    def argv(self) -> list[str]:
        """The command that takes it."""
        return [*daemon_control.python("commission"), "fleet-step", json.dumps(asdict(self))]


@dataclass(frozen=True)
class Result:
    outcome: Outcome
    reason: str = ""
    hint: str = ""
    # No other task would fare better, so the fleet has to pause.
    outage: bool = False
    # A failure in which no work was done, as all are when an agent cannot reach its model.
    idle: bool = False
    # For a task that was dropped: do not take it again for now.
    avoid: bool = False
