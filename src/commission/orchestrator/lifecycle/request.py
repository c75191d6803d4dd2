"""What a caller asks of `up`, and the claim that this gets them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from commission import core
from commission.orchestrator.context.session import Session
from commission.refusal import Code, Refusal, command
from commission.text import name_patterns
from commission.workspace.job import Job
from commission.workspace.provision.kept import Kept

_NOT_CLAIMABLE = (Code.WRONG_STATUS, Code.BLOCKED, Code.OPEN_CHILDREN, Code.ON_HOLD, Code.UNANSWERED)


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
    attended: bool = False
    # Whether an agent will do the work, even if it is a person who asks.
    for_agent: bool = False
    # With `new`: the task only stands for the workspace.
    scratch: bool = False
    restore: Kept | None = None
    # For work that has to be reached although its task cannot be claimed, being finished or held back.
    even_unclaimed: bool = False

    def __post_init__(self) -> None:
        if (self.task is not None) + self.next + (self.new is not None) > 1:
            raise _wrong("give one of a task id, --next and --new")
        if self.base is not None and self.branch is not None:
            raise _wrong("give --base to start a branch, or --branch to take one over, not both")
        for name, port in self.ports.items():
            if not re.fullmatch(name_patterns.NAME, name) or port not in range(1, 65536):
                raise _wrong(f"{name}={port} is not a name and a port from 1 to 65535")


@dataclass(frozen=True)
class Handle:
    job: Job
    # Whether this call took the claim, and whether it made the workspace.
    took: bool
    made: bool


@dataclass(frozen=True)
class Hold:
    """The caller's claim. Its id is empty for work that is restored although its task cannot be claimed."""

    id: str
    actor: str
    took: bool


class Overtaken(Exception):
    """Another caller changed the task or its workspace first, so look again."""


def hold(session: Session, request: Request, task_id: str) -> Hold:
    """Inside a write."""
    task = core.show(session, task_id)
    if request.next and not task.ready:
        raise Overtaken
    if task.claim and core.is_holder(session, task):
        if request.lease is not None and not request.attended:
            core.renew(session, task.id, task.claim.id, request.lease)
        return Hold(task.claim.id, task.claim.actor, took=False)
    # An agent whose lease lapsed unnoticed must get its own claim back: it knows no other.
    if (
        not task.claim
        and session.actor.claim
        and core.renew(session, task.id, session.actor.claim, request.lease)
    ):
        return Hold(session.actor.claim, session.actor.name, took=False)
    try:
        claim = core.claim(session, task.id, request.lease).claim
    except Refusal as refusal:
        if request.even_unclaimed and refusal.code in _NOT_CLAIMABLE:
            return Hold("", session.actor.name, took=False)
        raise
    if claim is None:
        raise _wrong("the lease is too short to be of use")
    return Hold(claim.id, claim.actor, took=True)


def _wrong(message: str) -> Refusal:
    return Refusal(Code.USAGE, message, hint=command("workspace", "up", "--help"))
