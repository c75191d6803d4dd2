"""What a fleet is told to do."""

from dataclasses import dataclass
from typing import Literal

from commission.core.model.fleets import SESSION_PREFIX, Bounds
from commission.core.model.records import Actor

MOST_AGENTS = 200


@dataclass(frozen=True)
class FleetOptions:
    id: str
    # What to run: the name of an agent, or else a command in `argv`.
    agent: str | None
    argv: list[str]
    # How many agents to keep busy.
    agents: int
    ship: Literal["land", "submit"] | None
    bounds: Bounds
    max_tasks: int | None
    # Seconds since 1970, after which nothing new is started.
    until: float | None
    # The seconds that one run may take (`timeout`), and may go with no activity (`stall`). 0 means no limit.
    timeout: float
    stall: float
    # Whether to keep running when nothing can start, and wait for new tasks, approvals, merges or the end of
    # an outage.
    wait: bool

    @property
    def from_remote(self) -> bool:
        """Work that is to be published starts from the remote's base, so that it takes no local commit along."""
        return self.ship == "submit"

    @property
    def actor(self) -> Actor:
        return Actor(self.agent or "fleet", session=SESSION_PREFIX + self.id)
