"""What passes between a fleet's state machine and whoever drives it: facts go in, and actions come out."""

from dataclasses import dataclass
from enum import Enum, StrEnum, auto

from commission.core.model.fleets import Outcome
from commission.workspace.state.exits import Exit


class Verb(StrEnum):
    """The steps of an attempt."""

    START = "start"
    COLLECT = "collect"
    SHIP = "ship"
    # Once its entry in the merge queue has ended: take a task down that has landed, or learn why it has not.
    CONCLUDE = "conclude"


class News(StrEnum):
    """What a fleet announces. The value is the word that it prints."""

    STARTED = "started"
    RESUMED = "resumed"
    FAILED = "failed"
    AGAIN = "again"
    LEFT = "left"
    LANDED = "landed"
    SUBMITTED = "submitted"
    REVIEW = "review"
    ASKED = "asked"
    FINISHED = "finished"
    RED_BASE = "red base"
    WARNING = "warning"
    PAUSED = "paused"
    DRAINING = "draining"
    STOPPING = "stopping"


@dataclass(frozen=True)
class Now:
    # Seconds since 1970, for `--until` and for display.
    wall: float
    # Seconds for which the fleet has been running, without the time in which it was asleep or stopped. Every
    # pause, time-out and deadline is measured by this.
    awake: float


@dataclass(frozen=True)
class Candidate:
    """A ready task, as it is offered to the state machine."""

    task: str
    title: str
    touches: tuple[str, ...] = ()
    # Whether its children are finished and it has no work of its own. Then it needs `done`, and no agent.
    is_parent: bool = False
    # Why it cannot start although it is ready, as when the base lacks the work of a blocker.
    obstacle: str | None = None


class RepairState(Enum):
    """Where the task stands that is to repair a red base."""

    READY = auto()
    # It is claimed, or waits in the merge queue.
    UNDER_WAY = auto()
    NEEDS_A_PERSON = auto()


@dataclass(frozen=True)
class StepResult:
    outcome: Outcome
    reason: str = ""
    hint: str = ""
    # Whether any other task would fail in the same way, so that the fleet has to pause.
    outage: bool = False
    # Whether that may be so, although this task alone could be the cause.
    maybe_outage: bool = False
    # Whether the attempt failed with no work done, as every attempt does when the agent cannot reach its
    # model.
    idle: bool = False
    # Whether the fleet should avoid this dropped task for a while.
    avoid: bool = False
    # How the agent ended, if that is why the attempt failed.
    exit: Exit | None = None


# The actions. Where an action has a result, its docstring names the `FleetMachine` method that receives it.


@dataclass(frozen=True)
class BeginStep:
    """Run a step in a separate process. The result goes to `step_ended` or `step_died`."""

    task: str
    verb: Verb
    # For `collect`: why the agent is to be stopped, if it still runs.
    stop: Exit | None = None


@dataclass(frozen=True)
class TerminateStep:
    task: str
    # Whether it has had its time to end by itself.
    kill: bool = False


@dataclass(frozen=True)
class CheckActivity:
    """Find when the agent was last active, by `Now.awake`. The result goes to `activity_seen`."""

    task: str


@dataclass(frozen=True)
class Take:
    """Claim a ready task. If that works, the result goes to `taken`."""

    candidate: Candidate


@dataclass(frozen=True)
class Retake:
    """Renew or retake the claim on a task for its next attempt, which may start after `delay` seconds.

    The result goes to `retaken` or `retake_refused`.
    """

    task: str
    delay: float


@dataclass(frozen=True)
class CloseParent:
    """Finish a task whose children are finished. If it was still ready, the result goes to `parent_closed`."""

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
    """Run `workspace sync` in a separate process. The result goes to `sync_ended`."""


@dataclass(frozen=True)
class BeginDrive:
    """Drive the merge queue in a separate process. The result goes to `drive_ended`."""


@dataclass(frozen=True)
class TerminateSideJobs:
    """End the sync and the drive, if they run."""

    kill: bool = False


@dataclass(frozen=True)
class Announce:
    news: News
    # Empty for news of the fleet itself.
    task: str = ""
    detail: str = ""
    # For `News.STARTED`: the number of the attempt.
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
    | BeginDrive
    | TerminateSideJobs
    | Announce
)
