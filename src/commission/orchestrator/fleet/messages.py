"""What passes between a fleet's state machine and whoever drives it: facts go in, and actions come out."""

from dataclasses import dataclass
from enum import StrEnum

from commission.core.model.fleets import Outcome
from commission.workspace.state.exits import Exit


class Verb(StrEnum):
    """The steps of an attempt."""

    START = "start"
    COLLECT = "collect"
    SHIP = "ship"


class News(StrEnum):
    """What a fleet announces. The value is the word that it prints."""

    STARTED = "started"
    RESUMED = "resumed"
    FAILED = "failed"
    LEFT = "left"
    LANDED = "landed"
    SUBMITTED = "submitted"
    REVIEW = "review"
    ASKED = "asked"
    FINISHED = "finished"
    PAUSED = "paused"
    DRAINING = "draining"
    STOPPING = "stopping"


@dataclass(frozen=True)
class Now:
    # Seconds since 1970, for what is compared with the times of files and with `--until`.
    wall: float
    # For pauses, which a change of the clock must not stretch or cut.
    monotonic: float


@dataclass(frozen=True)
class Candidate:
    """A ready task."""

    task: str
    title: str
    touches: tuple[str, ...] = ()
    # Its children are finished and it has no work of its own, so it needs `done` and no agent.
    is_parent: bool = False
    # Its done blockers whose work the base lacks.
    missing_work: tuple[str, ...] = ()


@dataclass(frozen=True)
class StepResult:
    outcome: Outcome
    reason: str = ""
    hint: str = ""
    # No other task would fare better, so the fleet has to pause.
    outage: bool = False
    # A failure in which no work was done, as all are when an agent cannot reach its model.
    idle: bool = False
    # For a task that was dropped: do not take it again for now.
    avoid: bool = False
    # How the agent ended, for an attempt that failed by that.
    exit: Exit | None = None


# The actions. Where one has an answer, its docstring names the machine's method that takes it.


@dataclass(frozen=True)
class BeginStep:
    """Run a step in a process of its own: `step_ended`, or `step_died`."""

    task: str
    verb: Verb
    # For `collect`: why the agent is to be stopped, if it still runs.
    stop: Exit | None = None


@dataclass(frozen=True)
class TerminateStep:
    task: str


@dataclass(frozen=True)
class CheckActivity:
    """Find the agent's latest sign of life: `activity_seen`."""

    task: str


@dataclass(frozen=True)
class Take:
    """Claim a ready task: `taken`, if that worked."""

    candidate: Candidate


@dataclass(frozen=True)
class Retake:
    """Hold a task again for its next attempt, which may start after `delay` seconds: `retaken` or `retake_refused`."""

    task: str
    delay: float


@dataclass(frozen=True)
class CloseParent:
    """Finish a task whose children are finished: `parent_closed`, if it was still ready."""

    candidate: Candidate


@dataclass(frozen=True)
class RecordAttempt:
    task: str
    outcome: Outcome
    reason: str | None


@dataclass(frozen=True)
class LetGo:
    """End the fleet's claim on a task."""

    task: str
    reason: str | None


@dataclass(frozen=True)
class HandToPerson:
    task: str


@dataclass(frozen=True)
class BeginSync:
    """Run `workspace sync` in a process of its own: `sync_ended`."""


@dataclass(frozen=True)
class Announce:
    news: News
    # Empty for news of the fleet itself.
    task: str = ""
    detail: str = ""
    # Of a start.
    attempt: int = 1


Action = (
    BeginStep
    | TerminateStep
    | CheckActivity
    | Take
    | Retake
    | CloseParent
    | RecordAttempt
    | LetGo
    | HandToPerson
    | BeginSync
    | Announce
)
