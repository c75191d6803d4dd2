"""The steps that ship a task's work for a fleet: into the merge queue and out of it, or to `submit`."""

from commission.core.model.enums import Status
from commission.core.model.fleets import Outcome
from commission.core.model.records import Task
from commission.core.model.shipping import QueueState
from commission.orchestrator.context import lookup
from commission.orchestrator.context.session import Session
from commission.orchestrator.fleet.messages import StepResult
from commission.orchestrator.fleet.options import FleetOptions
from commission.orchestrator.lifecycle import blockers
from commission.orchestrator.shipping import land, queue_driver, submit
from commission.orchestrator.shipping.base_checks import BaseIsRed
from commission.orchestrator.supervision import leases
from commission.refusal import Code, Refusal
from commission.workspace.git import bases

OUTDATED = "the task was rewritten or rejected meanwhile, so its agent runs again"


def ship(session: Session, options: FleetOptions, task_id: str) -> StepResult:
    task = session.tasks.show(task_id)
    if not task.merged and task.status is not Status.DONE:
        if task.status is not Status.REVIEW:
            return StepResult(Outcome.DROPPED, f"someone has made it {task.status}")
        if why_not := session.tasks.retake(task.id, leases.LEASE):
            return StepResult(Outcome.DROPPED, why_not, avoid=True)
    try:
        if options.ship == "submit":
            return _submit(session, options, task)
        asked = land.request(session, task, collected=True)
    except Refusal as refusal:
        return _refused(session, task_id, refusal)
    return _landed(asked) if isinstance(asked, land.Landed) else StepResult(Outcome.QUEUED)


def conclude(session: Session, task: str) -> StepResult:
    entry = session.tasks.entries_of([task])[task]
    # The fleet concludes an entry that waits on a red base only if its task was to repair that base.
    if entry.state is QueueState.BASE_RED and entry.objection:
        session.tasks.refuse_entry(entry, entry.objection)
    result = land.conclude(session, task)
    if result.error:
        return _refused(session, task, result.error.refusal())
    return _landed(result) if result.state is QueueState.LANDED else StepResult(Outcome.QUEUED)


def met_a_red_base(session: Session, task: Task) -> bool:
    """Whether the task's agent tried to land the work as it is now, and was refused because the base is red."""
    entry = session.tasks.entries_of([task.id]).get(task.id)
    if not (entry and entry.objection and entry.objection.code == Code.HOOK_FAILED and task.claim):
        return False
    work = lookup.branch(session, task)
    by_its_agent = entry.requester.confined and entry.requester.claim == task.claim.id
    if not (by_its_agent and work and work.tip == entry.tip):
        return False
    return queue_driver.red_base(session, work.repository, entry.base) is not None


def _landed(result: land.Landed) -> StepResult:
    return StepResult(Outcome.LANDED, (result.commit or "")[:10])


def _refused(session: Session, task: str, refusal: Refusal) -> StepResult:
    """The result for a refusal that stems from a person's word. Any other is raised again."""
    if refusal.code is Code.REWRITTEN and session.tasks.is_rewritten(task):
        return StepResult(Outcome.OUTDATED, OUTDATED)
    if refusal.code is Code.DEQUEUED and session.tasks.show(task).status is Status.REVIEW:
        return StepResult(Outcome.REVIEW, refusal.message)
    if refusal.code in (Code.NEEDS_APPROVAL, Code.REWRITTEN):
        session.tasks.ask_for_approval(task, refusal.message)
    raise refusal


def _submit(session: Session, options: FleetOptions, task: Task, *, first_try: bool = True) -> StepResult:
    try:
        return StepResult(Outcome.SUBMITTED, submit.submit(session, task.id, collected=True).url or "")
    except BaseIsRed as refusal:
        if session.tasks.repaired_base(task.id):
            raise
        published = bases.published(session.repository(), refusal.red.base)
        if (
            first_try
            and published
            and published.commit != refusal.red.commit
            and session.state.for_task(task.id)
        ):
            # The base has moved on since the branch began, and may have been repaired.
            with session.state.lock(lookup.prepared(session, task.id).id):
                job = session.job(lookup.prepared(session, task.id))
                blockers.merge_base_in(job, published.commit)
            if job.workspace.is_merging:
                return StepResult(Outcome.OUTDATED, "its base has been repaired, and conflicts with it")
            return _submit(session, options, task, first_try=False)
        session.tasks.repair_task(refusal.red, options.bounds)
        return StepResult(Outcome.DROPPED, refusal.message, refusal.hint, maybe_outage=True)
