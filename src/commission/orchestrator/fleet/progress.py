"""A fleet's progress: the state of each task that it has claimed, and the summary of all its work."""

from dataclasses import dataclass, field
from enum import StrEnum

from commission.core.model.fleets import RedBase
from commission.orchestrator.fleet.messages import BeginStep, News


class RunPhase(StrEnum):
    STARTING = "starting"
    WORKING = "working"
    COLLECTING = "collecting"
    SHIPPING = "shipping"
    # Its work waits in the merge queue, which takes no agent and no process.
    QUEUED = "queued"
    # Backing off, or waiting for a free agent.
    RESTING = "resting"
    # Out of attempts. It goes to a person once it is clear that no outage used them up.
    SPENT = "spent"


@dataclass
class Run:
    """The fleet's work on one task that it has claimed."""

    task: str
    title: str
    touches: tuple[str, ...] = ()
    phase: RunPhase = RunPhase.RESTING
    attempt: int = 1
    # When the phase began, in seconds since 1970.
    since: float = 0.0
    # By `Now.awake`: when the phase began, when resting ends, and the agent's last known sign of life.
    began: float = 0.0
    due: float = 0.0
    active: float = 0.0
    # How long the latest agent has run, and whether that was long enough to show that agents can work.
    lasted: float = 0.0
    proved_healthy: bool = False
    # Whether the task was taken over from a fleet that died. Its agent may then have ended when the computer
    # went down.
    adopted: bool = False
    # The step that is under way, and how many times in a row its process has died.
    step: BeginStep | None = None
    deaths: int = 0
    # By `Now.awake`, when the step is to be terminated.
    deadline: float = 0.0
    # The red base that its queued work waits on.
    red: RedBase | None = None


@dataclass
class Summary:
    landed: list[str] = field(default_factory=list)
    submitted: list[str] = field(default_factory=list)
    review: list[str] = field(default_factory=list)
    # Tasks that are out of attempts, each with a question in the inbox.
    asked: list[str] = field(default_factory=list)
    # Parents that were closed, and submitted tasks that were merged.
    finished: list[str] = field(default_factory=list)
    # Tasks that the fleet could not start or complete, each with the reason.
    left: dict[str, str] = field(default_factory=dict)
    failed_attempts: int = 0
    seconds: float = 0.0
    # Why the fleet could not go on, and a command that helps.
    paused: str | None = None
    hint: str | None = None
    stopped: bool = False
    # Set if the fleet lands work that nothing has checked.
    warning: str | None = None

    def file_under(self, task: str, news: News) -> None:
        """Put a task into the list for this news, and take it out of any list that it was in before."""
        lists = {
            News.LANDED: self.landed,
            News.SUBMITTED: self.submitted,
            News.REVIEW: self.review,
            News.ASKED: self.asked,
            News.FINISHED: self.finished,
        }
        self.left.pop(task, None)
        for tasks in lists.values():
            if task in tasks:
                tasks.remove(task)
        lists[news].append(task)
