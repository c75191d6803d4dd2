"""What a caller asks of `up`, and what it gets."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from commission.core.interface import ClaimTerms, Occupant, new_nonce
from commission.refusal import Code, Refusal, command
from commission.text import name_patterns
from commission.workspace.job import Job
from commission.workspace.provision.kept import Kept


@dataclass(frozen=True)
class Request:
    task: str | None = None
    next: bool = False
    new: str | None = None
    base: str | None = None
    branch: str | None = None
    ports: Mapping[str, int] = field(default_factory=dict)
    lease: float | None = None
    # Whether a process will be tied to the claim, which then gets a short lease.
    tied_to_process: bool = False
    # The name of the agent that is to be launched for the work, even if it is a person who asks.
    for_agent: str | None = None
    # With `new`: whether to file a scratch task, which exists only for its workspace and ends with it.
    scratch: bool = False
    restore: Kept | None = None
    # Whether to bring the workspace up even if the task cannot be claimed, such as a finished or blocked one.
    even_unclaimed: bool = False
    # Whether a new branch starts from what the remote has of the base, as work that is to be submitted does.
    from_remote: bool = False
    # Whether a branch that lacks the work of the task's blockers gets the base merged in.
    catch_up: bool = True

    def __post_init__(self) -> None:
        if (self.task is not None) + self.next + (self.new is not None) > 1:
            raise _usage_error("give one of a task id, --next and --new")
        if self.base is not None and self.branch is not None:
            raise _usage_error("give --base to start a branch, or --branch to take one over, not both")
        for name, port in self.ports.items():
            if not re.fullmatch(name_patterns.NAME, name) or port not in range(1, 65536):
                raise _usage_error(f"{name}={port} is not a name and a port from 1 to 65535")

    def terms(self, occupant: Occupant | None = None) -> ClaimTerms:
        """Return the terms on which the task is to be claimed, with a new nonce."""
        return ClaimTerms(
            new_nonce(),
            self.lease,
            renew=self.lease is not None and not self.tied_to_process,
            only_if_ready=self.next,
            even_unclaimed=self.even_unclaimed,
            occupant=occupant,
            launches=self.for_agent,
        )


@dataclass(frozen=True)
class Handle:
    job: Job
    # Whether this call took the claim, and whether it made the workspace.
    took: bool
    made: bool


class Overtaken(Exception):
    """Another caller changed the task or its workspace first, so look again."""


def _usage_error(message: str) -> Refusal:
    return Refusal(Code.USAGE, message, hint=command("workspace up", "--help"))
