"""What a fleet is told to do."""

from dataclasses import dataclass
from typing import Literal

from commission.core.model.fleets import SESSION_PREFIX, Bounds
from commission.core.model.records import Actor

MOST_AGENTS = 200


@dataclass(frozen=True)
class FleetOptions:
    id: str
    # The agent by its name, or else any command.
    agent: str | None
    argv: list[str]
    # How many agents to keep busy.
    agents: int
    ship: Literal["land", "submit"] | None
    bounds: Bounds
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
        return Actor(self.agent or "fleet", session=SESSION_PREFIX + self.id)
