"""`fleet --dry-run`: the fleet's own state machine and its own look for work, with nothing carried out."""

from collections.abc import Iterator
from dataclasses import dataclass

from commission.core.model.fleets import FleetClaim
from commission.orchestrator.context.session import Session
from commission.orchestrator.fleet import messages, selection
from commission.orchestrator.fleet.driver import Driver
from commission.orchestrator.fleet.messages import Action, Candidate, Verb
from commission.orchestrator.fleet.options import FleetOptions
from commission.orchestrator.fleet.progress import RunPhase


@dataclass(frozen=True)
class Planned:
    id: str
    title: str
    # start; close or review (a parent); ask (its attempts are spent); resume (a dead fleet's run); wait (for an
    # agent, or for work that it overlaps); or why it is passed over.
    action: str


class DryRun(Driver):
    """Every claim succeeds on paper, and no step ever ends."""

    def __init__(self, session: Session, options: FleetOptions) -> None:
        super().__init__(session, options)
        self._ready = list(
            selection.candidates(session, options.bounds, skip=(), from_remote=options.from_remote)
        )
        self._actions: dict[str, str] = {}

    def plan(self) -> list[Planned]:
        """What a fleet would do at once with each task that is ready now."""
        fleet = self._fleet
        # The engine's rounds, until one changes nothing. The agent of an adopted task may have ended, for one.
        while fleet.has_acted and not fleet.draining:
            self._look()
            self._do(fleet.round_over())
            for run in [run for run in fleet.runs.values() if run.phase is RunPhase.WORKING]:
                self._watch_agent(run.task)
            self._do(fleet.tick())
        actions = self._actions | fleet.summary.left
        return [Planned(each.task, each.title, actions.get(each.task, "wait")) for each in self._ready]

    def _carry_out(self, action: Action) -> list[Action]:
        fleet, tasks = self._fleet, self._tasks
        match action:
            case messages.Take(candidate):
                return fleet.taken(candidate, tasks.attempts_spent(candidate.task))
            case messages.Retake(task, delay):
                self._actions[task] = "wait"
                fleet.retaken(task, tasks.attempts_spent(task), delay)
            case messages.BeginStep(task, Verb.START):
                self._actions[task] = "start"
            case messages.HandToPerson(task):
                self._actions[task] = "ask"
            case messages.CloseParent(candidate):
                self._actions[candidate.task] = (
                    "review" if tasks.why_parent_stays_open(candidate.task) else "close"
                )
        return []

    def _adopt(self, orphan: FleetClaim) -> bool:
        is_new = orphan.task not in self._actions
        self._actions.setdefault(orphan.task, "resume")
        return is_new

    def _take_for_shipping(self, task: str) -> bool:
        return True

    def _candidates(self) -> Iterator[Candidate]:
        skip = self._fleet.passes_over() | self._actions.keys()
        return (candidate for candidate in self._ready if candidate.task not in skip)

    def _reads_on(self) -> bool:
        return True
