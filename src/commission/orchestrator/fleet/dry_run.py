"""`fleet --dry-run`: the fleet's own state machine takes its first look for work, and nothing is carried out."""

from dataclasses import dataclass

from commission.orchestrator.context.session import Session
from commission.orchestrator.fleet import selection
from commission.orchestrator.fleet.engine import current_time
from commission.orchestrator.fleet.machine import FleetMachine
from commission.orchestrator.fleet.messages import Candidate, CloseParent, Take
from commission.orchestrator.fleet.options import FleetOptions
from commission.orchestrator.fleet.progress import RunPhase


@dataclass(frozen=True)
class Planned:
    id: str
    title: str
    # start, close (a parent), wait (for an agent, or for work that it overlaps), or why it is passed over.
    action: str


def plan(session: Session, options: FleetOptions) -> list[Planned]:
    """What a fleet would do with each task that is ready now."""
    tasks, fleet = session.tasks, FleetMachine(options, current_time())
    # This fleet would adopt the tasks of a fleet that has died, which leaves less room for new agents.
    for orphan in selection.orphans(session, options.bounds):
        task, failures = tasks.show(orphan.task), len(tasks.failures(orphan.task))
        fleet.adopted(task.id, task.title, task.status, orphan.outcome, failures)
    fleet.globs_in_use(tasks.busy_globs(selection.with_workspace(session)))
    candidates = selection.candidates(session, options.bounds, skip=())
    return [Planned(each.task, each.title, _action(session, fleet, each)) for each in candidates]


def _action(session: Session, fleet: FleetMachine, candidate: Candidate) -> str:
    if candidate.task in fleet.runs:
        return "wait" if fleet.draining else "start"
    match fleet.offered(candidate):
        case [CloseParent()]:
            return "close"
        case [Take()]:
            fleet.taken(candidate, len(session.tasks.failures(candidate.task)))
            spent = fleet.runs[candidate.task].phase is RunPhase.SPENT
            return "its attempts are spent, so a person is asked" if spent else "start"
    return fleet.summary.left.get(candidate.task, "wait")
