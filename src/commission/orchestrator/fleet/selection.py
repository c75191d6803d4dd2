"""Which task a fleet takes next."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass

from commission import core
from commission.core.graph import links
from commission.core.history import attempts
from commission.core.history.attempts import Engagement, Outcome
from commission.core.model.enums import Status
from commission.core.model.inputs import Where
from commission.core.model.records import Task
from commission.core.query import lists, overlaps, permissions, reads
from commission.core.workflow import approvals, completion
from commission.orchestrator.context import task_branch
from commission.orchestrator.context.session import Session
from commission.orchestrator.fleet.options import Orders
from commission.orchestrator.lifecycle import start_point
from commission.orchestrator.supervision import fleet_registry, leases
from commission.refusal import Refusal
from commission.workspace.git import patches

_PAGE = 50


@dataclass(frozen=True)
class Candidate:
    task: Task
    # Its children are finished and it has no work of its own, so it needs `done` and no agent.
    is_parent: bool
    # Why it cannot start although it is ready.
    lacks: str | None = None


def candidates(session: Session, orders: Orders, skip: Collection[str]) -> Iterator[Candidate]:
    """The frontier, best first, less what builds on work that is done in name only."""
    early = _done_early(session)
    for task in _frontier(session, orders):
        if task.id in skip or _premature(session, task, early):
            continue
        if links.has_children(session, task.id) and not _has_work(session, task):
            yield Candidate(task, is_parent=True)
        elif missing := start_point.missing_work(session, task):
            yield Candidate(task, False, f"the base lacks the work of {', '.join(missing)}")
        else:
            yield Candidate(task, is_parent=False)


def take(session: Session, task: Task) -> bool:
    """Claim it unless it overlaps work under way. In one transaction, so two fleets cannot both decide so."""
    if overlaps_with(task, overlaps.in_use(session)):
        return False
    with session.store.write():
        early, task = _done_early(session), core.show(session, task.id)
        busy = [glob for each in early for glob in each.touches] + overlaps.in_use(session)
        if not task.ready or overlaps_with(task, busy) or _premature(session, task, early):
            return False
        core.claim(session, task.id, leases.LEASE)
    return True


def overlaps_with(task: Task, globs: list[str]) -> bool:
    return bool(task.touches and globs and overlaps.assign([globs, task.touches])[1])


def close_parent(session: Session, task: Task) -> str | None:
    """Finish it, or else put it before a person. Returns why it could not be finished."""
    with session.store.write():
        task = core.show(session, task.id)
        if not task.ready or _premature(session, task, _done_early(session)):
            return "it is no longer ready"
        needs = [each.message for each in completion.unmet(session, task)]
        if not lists.list_tasks(session, parent=task.id, status=[Status.DONE], limit=1):
            needs.append("all its children were cancelled")
        reason = "; ".join(needs)
        core.transition(
            session,
            task.id,
            Status.REVIEW if needs else Status.DONE,
            reason=reason or "Its children are done",
        )
        return reason or None


def orphans(session: Session, orders: Orders) -> Iterator[Engagement]:
    """Take over the tasks of fleets that have died."""
    found = attempts.engagements(session)
    early = attempts.engagements(session, [task.id for task in _done_early(session)])
    # After the claims were read: a fleet is on the roster before it takes any.
    living = {attempts.FLEET + each.id for each in fleet_registry.living(session.home)}
    for each in (*(each for each in found.values() if not each.ended), *early.values()):
        if (
            each.session not in living
            and _within(session, orders, each.task)
            and attempts.adopt(session, each)
        ):
            yield each


def shippable(session: Session, orders: Orders, skip: Collection[str]) -> Iterator[Task]:
    """Claim the tasks in review that a fleet could not ship yet, or that a person has approved since."""
    for each in attempts.engagements(session).values():
        if not each.ended or each.task in skip or each.outcome not in (Outcome.WORKED, Outcome.REVIEW):
            continue
        task = core.show(session, each.task)
        verdict = approvals.latest(session, task) if task.status is Status.REVIEW else None
        approved = verdict and verdict.approved and not verdict.stale
        due = approved or (task.status is Status.REVIEW and each.outcome == Outcome.WORKED)
        if due and _within(session, orders, task.id):
            with session.store.write(), suppress(Refusal):
                if core.show(session, task.id).status is Status.REVIEW:
                    core.claim(session, task.id, leases.LEASE)
            if attempts.engagements(session, [task.id])[task.id].session == session.actor.session:
                yield task


def _frontier(session: Session, orders: Orders) -> Iterator[Task]:
    cursor: str | None = "0"
    while cursor:
        page = lists.page(session, limit=_PAGE, cursor=cursor, **orders.where | Where(ready=True))
        yield from page.tasks
        cursor = page.next
    # The task that bounds the fleet is closed last.
    if (
        orders.parent
        and (top := core.show(session, orders.parent)).ready
        and not permissions.exclusion(session, top)
    ):
        yield top


def _within(session: Session, orders: Orders, task: str) -> bool:
    if core.get_project(session, task).key != session.scope:
        return False
    if not orders.labels and not orders.parent:
        return True
    return task == orders.parent or any(
        each.id == task for each in lists.list_tasks(session, **orders.where | Where(finished=True))
    )


def _done_early(session: Session) -> list[Task]:
    """Tasks whose agent has called `done`, and whose fleet has yet to land or reopen them."""
    standing = [each.task for each in session.state.all().values() if each.task]
    done = [task for task, each in core.standings(session, standing).items() if each.status is Status.DONE]
    open_ended = attempts.engagements(session, done).values() if done else ()
    tasks = reads.show_all(session, [each.task for each in open_ended if each.outcome == Outcome.STARTED])
    return [task for task in tasks if not task.merged]


def _premature(session: Session, task: Task, early: list[Task]) -> bool:
    if not early:
        return False
    blockers = set(core.finished_blockers(session, task.id))
    return any(each.id in blockers or each.parent == task.id for each in early)


def _has_work(session: Session, task: Task) -> bool:
    work = task_branch.of(session, task)
    return work is not None and patches.fork_point(work.repository.git_dir, work.bases, work.tip) != work.tip
