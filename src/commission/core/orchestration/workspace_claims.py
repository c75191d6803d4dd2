"""The claim that goes with a workspace: taking it at `up`, and giving it back at `down`."""

from contextlib import suppress
from dataclasses import dataclass

from commission.core.editing import create
from commission.core.history import events
from commission.core.model.context import Context
from commission.core.model.enums import EventType, Status
from commission.core.model.git_facts import GitFacts, GitNeeds, needs_git
from commission.core.model.records import Task
from commission.core.query import reads
from commission.core.workflow import authorization, claims, completion, rewrites, transitions
from commission.refusal import Code, Refusal, command, task_command

_NOT_CLAIMABLE = (Code.WRONG_STATUS, Code.BLOCKED, Code.OPEN_CHILDREN, Code.ON_HOLD, Code.UNANSWERED)


@dataclass(frozen=True)
class Occupant:
    """A process that runs in the workspace for an earlier claim, and that commission may not stop."""

    claim: str
    pid: int | None


@dataclass(frozen=True)
class ClaimTerms:
    # The random part of a new claim's id. After a crash, `find_claim` uses it to learn whether the claim was
    # taken.
    nonce: str
    lease: float | None
    # Whether to renew, with `lease`, a claim that the caller already has.
    renew: bool
    only_if_ready: bool
    # Go on without a claim if the task cannot be claimed, as when it is finished, blocked or on hold. This is
    # for a caller that needs to reach the task's work anyway.
    even_unclaimed: bool
    occupant: Occupant | None = None
    # The name of the agent that commission is about to launch under the claim, if it is.
    launches: str | None = None


@dataclass(frozen=True)
class Claimed:
    task: Task
    # The claim's id. Empty if the task could not be claimed and `even_unclaimed` was set.
    claim: str
    actor: str
    # False if the caller held the claim before.
    is_new: bool


@needs_git(claims.about_starting)
def claim_for_workspace(ctx: Context, git: GitFacts, task: str, terms: ClaimTerms) -> Claimed | None:
    """Claim a task, or confirm the caller's claim on it.

    Returns None if `terms.only_if_ready` is set and the task is no longer ready.
    """
    with ctx.write():
        found = reads.show(ctx, task)
        if terms.only_if_ready and not found.ready:
            return None
        if terms.launches or not found.scratch:
            authorization.require_own_task(ctx, task, "take up")
        claimed = _claim(ctx, git, found, terms)
        if terms.launches:
            rewrites.mark_seen(ctx, git, task)
        _note_launch(ctx, task, terms)
        if terms.occupant and terms.occupant.claim != claimed.claim:
            message = f"the last holder of {task} still runs, as pid {terms.occupant.pid}"
            raise Refusal(Code.AGENT_RUNNING, message, hint=task_command("workspace stop", task))
        return claimed


@needs_git(lambda ctx, *_args, **_kwargs: GitNeeds(guidance=[ctx.project()]))
def file_for_workspace(
    ctx: Context, git: GitFacts, title: str, terms: ClaimTerms, *, scratch: bool
) -> Claimed:
    """File a task and claim it. A scratch task is only a placeholder for its workspace."""
    with ctx.write():
        if terms.launches or not scratch:
            authorization.require_own_task(ctx, None, "take up")
        task = create.add_scratch(ctx, title) if scratch else create.add(ctx, title)
        claimed = _claim(ctx, git, task, terms)
        _note_launch(ctx, task.id, terms)
        return claimed


def find_claim(ctx: Context, nonce: str) -> tuple[str, str] | None:
    """The task id and claim id of the claim taken with this nonce. None if none was, or if it has ended."""
    sql = "SELECT t.id, t.key, c.id FROM claims c CROSS JOIN tasks t ON t.key = c.task WHERE NOT c.ended"
    rows = ctx.store.rows(sql)
    return next(
        ((task, claim) for task, key, claim in rows if claim == authorization.claim_id(key, nonce)), None
    )


def _about_scratch_task(ctx: Context, task: str, *_args: object, **_kwargs: object) -> GitNeeds:
    return completion.about_tasks(ctx, [found.id for found in reads.show_all(ctx, [task]) if found.scratch])


@needs_git(_about_scratch_task)
def give_back(ctx: Context, git: GitFacts, task: str, claim: str, *, came_up: bool) -> None:
    """End the claim of a workspace that is gone, unless another claim has replaced it.

    A scratch task is closed too: as done if the workspace came up and the task needs nothing more, otherwise
    as cancelled.
    """
    with ctx.write():
        latest = claims.lease_states(ctx, [task]).get(task)
        if latest is None or latest.claim != claim:
            return
        claims.end_claim(ctx, task, claim, "the workspace was taken down" if came_up else "up failed")
        found = reads.show(ctx, task)
        if found.scratch and not found.status.finished:
            to = Status.DONE if came_up and not completion.unmet(ctx, git, found) else Status.CANCELLED
            # One that a person has put on hold, or asked about, stays.
            with suppress(Refusal):
                transitions.transition.run(ctx, git, task, to, reason="Its workspace is gone")


def record_purge(ctx: Context, task: str, names: list[str]) -> None:
    """Log that the caller deletes the task's kept work of these names, and its logs."""
    with ctx.write():
        events.record(ctx, task, EventType.PURGED, kept=names)


def _note_launch(ctx: Context, task: str, terms: ClaimTerms) -> None:
    if terms.launches:
        ctx.store.change(
            """UPDATE claims SET by_person = 0, agent_worked = 1, helper = coalesce(nullif(:agent, actor), helper)
            WHERE task = :key AND NOT ended""",
            key=reads.key_of(ctx, task),
            agent=terms.launches,
        )


def _claim(ctx: Context, git: GitFacts, task: Task, terms: ClaimTerms) -> Claimed:
    caller = ctx.actor
    if task.claim and authorization.is_holder(ctx, task):
        if terms.renew:
            claims.renew(ctx, task.id, task.claim.id, terms.lease)
        return Claimed(task, task.claim.id, task.claim.actor, is_new=False)
    # An agent whose lease lapsed unnoticed must get the same claim back, since it knows only that claim's id.
    if not task.claim and caller.claim and claims.renew(ctx, task.id, caller.claim, terms.lease):
        return Claimed(task, caller.claim, caller.name, is_new=False)
    try:
        claim = claims.claim_with_nonce(ctx, git, task.id, terms.lease, None, terms.nonce).claim
    except Refusal as refusal:
        if terms.even_unclaimed and refusal.code in _NOT_CLAIMABLE:
            return Claimed(task, "", caller.name, is_new=False)
        raise
    if claim is None:
        raise Refusal(
            Code.USAGE, "the lease is too short to be of use", hint=command("workspace up", "--help")
        )
    return Claimed(task, claim.id, claim.actor, is_new=True)
