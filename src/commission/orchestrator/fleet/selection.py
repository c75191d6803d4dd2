"""The facts from which a fleet chooses its work: ready tasks, and the tasks of fleets that have died."""

from collections.abc import Collection, Iterator

from commission.core.model.fleets import SESSION_PREFIX, Bounds, FleetClaim
from commission.core.model.records import Task
from commission.orchestrator.context import lookup
from commission.orchestrator.context.session import Session
from commission.orchestrator.fleet.messages import Candidate
from commission.orchestrator.lifecycle import start_point
from commission.orchestrator.supervision import fleet_registry
from commission.workspace.git import patches


def with_workspace(session: Session) -> list[str]:
    """The tasks that have a workspace on this machine."""
    return [each.task for each in session.state.all().values() if each.task]


def candidates(session: Session, bounds: Bounds, skip: Collection[str]) -> Iterator[Candidate]:
    """Yield the ready tasks, best first. Pages are read, and git is asked about a task, only as needed."""
    cursor = None
    while True:
        page = session.tasks.frontier(bounds, with_workspace(session), cursor)
        for task in page.tasks:
            if task.id in skip:
                continue
            if task.id in page.parents and not _has_work(session, task):
                yield Candidate(task.id, task.title, is_parent=True)
            else:
                missing = tuple(start_point.missing_work(session, task))
                yield Candidate(task.id, task.title, task.touches, missing_work=missing)
        if page.next is None:
            return
        cursor = page.next


def orphans(session: Session, bounds: Bounds) -> list[FleetClaim]:
    """The claims within these bounds whose fleet has died."""
    claims = session.tasks.unfinished_claims(with_workspace(session))
    # Read the registry after the claims. A fleet registers before it claims, so a new one is not taken for
    # dead.
    living = {SESSION_PREFIX + fleet.id for fleet in fleet_registry.living(session.home)}
    return [
        claim for claim in claims if claim.session not in living and session.tasks.within(bounds, claim.task)
    ]


def _has_work(session: Session, task: Task) -> bool:
    branch = lookup.branch(session, task)
    if branch is None:
        return False
    return patches.fork_point(branch.repository.git_dir, branch.bases, branch.tip) != branch.tip
