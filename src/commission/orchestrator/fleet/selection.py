"""The facts from which a fleet chooses its work: ready tasks, and the tasks of fleets that have died."""

from collections.abc import Collection, Iterator

from commission.core.model.fleets import SESSION_PREFIX, Bounds, FleetClaim, RedBase
from commission.core.model.records import Task
from commission.orchestrator.context import lookup
from commission.orchestrator.context.session import Session
from commission.orchestrator.fleet.messages import Candidate, RepairState
from commission.orchestrator.lifecycle import blockers
from commission.orchestrator.supervision import fleet_registry
from commission.refusal import Refusal
from commission.workspace.git import bases, patches


def with_workspace(session: Session) -> list[str]:
    """The tasks that have a workspace on this machine."""
    return [each.task for each in session.state.all().values() if each.task]


def candidates(
    session: Session, bounds: Bounds, skip: Collection[str], *, from_remote: bool
) -> Iterator[Candidate]:
    """Yield the ready tasks, best first. Pages are read, and git is asked about a task, only as needed."""
    cursor = None
    while True:
        page = session.tasks.frontier(bounds, with_workspace(session), cursor)
        for task in page.tasks:
            if task.id not in skip:
                yield _candidate(session, task, is_parent=task.id in page.parents, from_remote=from_remote)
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


def repair(session: Session, red: RedBase, bounds: Bounds) -> tuple[Candidate, RepairState]:
    """The task that is to repair a red base, filed if need be, and where it stands."""
    task = session.tasks.repair_task(red, bounds)
    entry = session.tasks.entries_of([task.id]).get(task.id)
    if task.claim or (entry and not entry.state.ended and not entry.red_commit):
        state = RepairState.UNDER_WAY
    else:
        state = RepairState.READY if task.ready and not task.human_only else RepairState.NEEDS_A_PERSON
    return Candidate(task.id, task.title, task.touches), state


def _candidate(session: Session, task: Task, *, is_parent: bool, from_remote: bool) -> Candidate:
    try:
        if is_parent and not _has_work(session, task):
            return Candidate(task.id, task.title, is_parent=True)
        missing = _missing_work(session, task, from_remote)
    except Refusal as refusal:
        return Candidate(task.id, task.title, obstacle=refusal.message)
    obstacle = f"the base lacks the work of {', '.join(missing)}" if missing else None
    return Candidate(task.id, task.title, task.touches, obstacle=obstacle)


def _missing_work(session: Session, task: Task, from_remote: bool) -> list[str]:
    """The blockers whose work is neither in the base nor on the task's own branch."""
    repository = session.repository()
    wanted = blockers.work_of(session, repository, task.id)
    if wanted and (branch := lookup.branch(session, task)):
        wanted = blockers.lacking(repository, branch.tip, wanted)
    if not wanted:
        return []
    base = bases.default(repository, session.configs.of(repository).workspace.base)
    start = (from_remote and bases.published(repository, base.name)) or base
    return [work.task for work in blockers.lacking(repository, start.commit, wanted)]


def _has_work(session: Session, task: Task) -> bool:
    branch = lookup.branch(session, task)
    if branch is None:
        return False
    return patches.fork_point(branch.repository.git_dir, branch.bases, branch.tip) != branch.tip
