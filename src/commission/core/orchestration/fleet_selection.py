"""Which tasks a fleet can take, and taking them.

An agent may call `done` before its work has landed. Such a task is "done early" until its fleet has landed or
reopened it, and nothing that builds on it may start meanwhile. Only a task with a workspace can be in that
state, so the operations here are told which tasks have one, as `with_workspace`.
"""

from contextlib import suppress
from dataclasses import dataclass

from commission.core.graph import links
from commission.core.history import attempts
from commission.core.model import globs
from commission.core.model.context import Context
from commission.core.model.enums import Status
from commission.core.model.fleets import Bounds, FleetClaim, Outcome
from commission.core.model.git_facts import GitFacts, GitNeeds, needs_git
from commission.core.model.inputs import Where
from commission.core.model.records import Task
from commission.core.orchestration.fleet_claims import fleet_claims, own_claims
from commission.core.query import lists, permissions, reads
from commission.core.query.projects import get_project
from commission.core.views import batches
from commission.core.workflow import claims, completion, questions, transitions, verdicts
from commission.refusal import Refusal

_PAGE = 50


@dataclass(frozen=True)
class FrontierPage:
    tasks: list[Task]
    # The ids of those `tasks` that have children.
    parents: list[str]
    # The cursor of the next page, if there is one.
    next: str | None


@dataclass(frozen=True)
class ClosedParent:
    # Either `done`, or `review` with a `reason` that says why the task could not be finished.
    status: Status
    reason: str | None


def frontier(
    ctx: Context, bounds: Bounds, with_workspace: list[str], cursor: str | None = None
) -> FrontierPage:
    """A page of the ready tasks, best first, except those that build on a task which is done early."""
    with ctx.store.read():
        page = lists.page(ctx, limit=_PAGE, cursor=cursor, **bounds.where | Where(ready=True))
        tasks = list(page.tasks)
        # The filter leaves out `bounds.parent` itself. Offer it on the last page, so that it is closed last.
        if bounds.parent and page.next is None:
            top = reads.show(ctx, bounds.parent)
            if top.ready and not permissions.exclusion(ctx, top):
                tasks.append(top)
        early = _done_early(ctx, with_workspace)
        tasks = [task for task in tasks if not _builds_on(ctx, task, early)]
        return FrontierPage(tasks, [task.id for task in tasks if links.has_children(ctx, task.id)], page.next)


def busy_globs(ctx: Context, with_workspace: list[str]) -> list[str]:
    """The `touches` of all work that is under way, or done early."""
    with ctx.store.read():
        return _busy_globs(ctx, _done_early(ctx, with_workspace))


@needs_git(claims.about_guidance)
def take(ctx: Context, git: GitFacts, task: str, lease: float, with_workspace: list[str]) -> int | None:
    """Claim a task, unless it cannot start or its `touches` overlap work that is under way.

    The check and the claim are one transaction, so two fleets cannot take overlapping tasks. Returns how many
    of the task's attempts have failed, or None if it was not taken.
    """
    with ctx.write():
        found, early = reads.show(ctx, task), _done_early(ctx, with_workspace)
        if not _can_start(ctx, found, early):
            return None
        if found.touches and globs.overlap(found.touches, _busy_globs(ctx, early)):
            return None
        claims.claim.run(ctx, git, task, lease)
        return len(attempts.spent(ctx, task))


@needs_git(completion.about_task)
def why_parent_stays_open(ctx: Context, git: GitFacts, task: str) -> str | None:
    """Why a person has to decide on a task whose children are finished. None if it can simply be done."""
    with ctx.store.read():
        reasons = [each.message for each in completion.unmet(ctx, git, reads.show(ctx, task))]
        if not lists.list_tasks(ctx, parent=task, status=[Status.DONE], limit=1):
            reasons.append("all its children were cancelled")
    return "; ".join(reasons) or None


@needs_git(completion.about_task)
def close_parent(ctx: Context, git: GitFacts, task: str, with_workspace: list[str]) -> ClosedParent | None:
    """Finish a task whose children are finished, or move it to review if a person has to look at it.

    Returns None, and changes nothing, if the task can no longer start.
    """
    with ctx.write():
        found = reads.show(ctx, task)
        if not _can_start(ctx, found, _done_early(ctx, with_workspace)):
            return None
        reason = why_parent_stays_open.run(ctx, git, task)
        closed = ClosedParent(Status.REVIEW if reason else Status.DONE, reason)
        transitions.transition.run(
            ctx, git, task, closed.status, reason=closed.reason or "Its children are done"
        )
        return closed


def unfinished_claims(ctx: Context, with_workspace: list[str]) -> list[FleetClaim]:
    """The claims of any fleet, running or dead, that have not ended or whose task is done early."""
    with ctx.store.read():
        held = [claim for claim in fleet_claims(ctx).values() if not claim.ended]
        early = fleet_claims(ctx, [task.id for task in _done_early(ctx, with_workspace)])
        return [*held, *early.values()]


def within(ctx: Context, bounds: Bounds, task: str) -> bool:
    """Whether a task, in any status, is in the caller's project and within the fleet's bounds."""
    if get_project(ctx, task).key != ctx.scope:
        return False
    if task == bounds.parent or not (bounds.labels or bounds.parent):
        return True
    return any(each.id == task for each in lists.list_tasks(ctx, **bounds.where | Where(finished=True)))


def _about_work_in_review(ctx: Context, _bounds: Bounds, skip: list[str]) -> GitNeeds:
    return verdicts.about_tasks(ctx, [task.id for task, _ in _left_in_review(ctx, skip)])


@needs_git(_about_work_in_review)
def shippable(ctx: Context, git: GitFacts, bounds: Bounds, skip: list[str]) -> list[Task]:
    """The tasks within bounds that a fleet left in review and that it should try to ship now.

    Those are the tasks whose work is committed but not shipped yet, and those that a person has approved
    since.
    """
    found = []
    with ctx.store.read():
        for task, outcome in _left_in_review(ctx, skip):
            verdict = verdicts.latest(ctx, git, task)
            approved = verdict is not None and verdict.approved and not verdict.stale
            if (
                (approved or outcome is Outcome.WORKED)
                and _may_ship(ctx, task)
                and within(ctx, bounds, task.id)
            ):
                found.append(task)
    return found


@needs_git(claims.about_guidance)
def take_for_shipping(ctx: Context, git: GitFacts, task: str, lease: float) -> bool:
    """Claim a task that is still in review. Returns whether its latest claim is now the calling fleet's."""
    with ctx.write():
        if reads.show(ctx, task).status is Status.REVIEW:
            with suppress(Refusal):
                claims.claim.run(ctx, git, task, lease)
        return task in own_claims(ctx, [task])


def _left_in_review(ctx: Context, skip: list[str]) -> list[tuple[Task, Outcome]]:
    """The tasks in review that a fleet has worked on and released, each with its latest attempt's outcome."""
    outcomes = {
        claim.task: claim.outcome
        for claim in fleet_claims(ctx).values()
        if claim.ended and claim.task not in skip and claim.outcome in (Outcome.WORKED, Outcome.REVIEW)
    }
    return [
        (task, outcomes[task.id]) for task in reads.show_all(ctx, outcomes) if task.status is Status.REVIEW
    ]


def _may_ship(ctx: Context, task: Task) -> bool:
    waits = task.on_hold or task.blocked or questions.unanswered(ctx, task.id)
    return not waits and not permissions.exclusion(ctx, task)


def _can_start(ctx: Context, task: Task, done_early: list[Task]) -> bool:
    return task.ready and not _builds_on(ctx, task, done_early)


def _busy_globs(ctx: Context, done_early: list[Task]) -> list[str]:
    return [glob for task in done_early for glob in task.touches] + batches.in_use(ctx)


def _done_early(ctx: Context, with_workspace: list[str]) -> list[Task]:
    """The tasks that are marked done, but whose fleet's attempt is still open and whose work is not merged."""
    done = [
        task
        for task, state in claims.lease_states(ctx, with_workspace).items()
        if state.status is Status.DONE
    ]
    if not done:
        return []
    started = [claim.task for claim in fleet_claims(ctx, done).values() if claim.outcome is Outcome.STARTED]
    return [task for task in reads.show_all(ctx, started) if not task.merged]


def _builds_on(ctx: Context, task: Task, others: list[Task]) -> bool:
    """Whether any of `others` is a child of the task, or among its finished blockers."""
    if not others:
        return False
    blockers = set(links.finished_blockers(ctx, task.id))
    return any(other.id in blockers or other.parent == task.id for other in others)
