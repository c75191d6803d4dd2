"""Claims are leases: they end by themselves unless they are renewed."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Unpack

from commission.core.history import events
from commission.core.model import refusals, validation
from commission.core.model.context import Context
from commission.core.model.enums import EventType, Status
from commission.core.model.git_facts import NO_NEEDS, GitFacts, GitNeeds, needs_git
from commission.core.model.inputs import Where
from commission.core.model.records import NO_PROJECT, SECOND, Change, Claim, LeaseState, Task, moment
from commission.core.query import lists, permissions, reads
from commission.core.query.projects import get_project
from commission.core.query.readiness import LIVE_CLAIM, Obstacle
from commission.core.workflow import authorization, rewrites, transitions
from commission.db import Value
from commission.refusal import Code, Refusal, command, task_command
from commission.text import durations

DEFAULT_LEASE = 8 * 3600.0

# This statement alone decides a race for a task: it changes no row while another claim is live.
_TAKE = f"""
    INSERT INTO claims AS c (
        task, id, actor, session, model, helper, fingerprint, lease, claimed_at, heartbeat_at, expires_at,
        by_person, agent_worked
    ) VALUES (
        :key, :id, :actor, :session, :model, :helper, :fingerprint, :lease, :now, :now, :now + nullif(:lease, 0),
        :human, NOT :human
    ) ON CONFLICT (task) DO UPDATE SET
        id = :id, actor = :actor, session = :session, model = :model, helper = :helper, work = NULL,
        fingerprint = :fingerprint, lease = :lease, ended = 0,
        by_person = :human, agent_worked = agent_worked OR NOT :human,
        claimed_at = :now, heartbeat_at = :now, expires_at = excluded.expires_at
    WHERE NOT {LIVE_CLAIM}"""

_TIMES = "SELECT updated_at, (SELECT ts FROM events ORDER BY cursor DESC LIMIT 1) FROM tasks WHERE key = :key"


def about_guidance(ctx: Context, task: str, *_args: object, **_kwargs: object) -> GitNeeds:
    """The project's guidance files are needed. A claim records them, so that a later change can be reported."""
    return GitNeeds(guidance=[get_project(ctx, task)])


def about_starting(ctx: Context, task: str, *_args: object, **_kwargs: object) -> GitNeeds:
    """A claim under which work starts needs the guidance, and the work so far if the task was rewritten."""
    return about_guidance(ctx, task) | rewrites.about_unseen(ctx, task)


def _about_own_guidance(ctx: Context, *_args: object, **_kwargs: object) -> GitNeeds:
    if ctx.scope == NO_PROJECT:
        return NO_NEEDS
    return GitNeeds(guidance=[ctx.project()]) | rewrites.about_unseen(ctx)


@needs_git(about_starting)
def claim(
    ctx: Context, git: GitFacts, task: str, lease: float | None = None, *, helper: str | None = None
) -> Task:
    """Take a task for `lease` seconds; 0 never expires. A task in review stays in review."""
    return claim_with_nonce(ctx, git, task, lease, helper, authorization.new_nonce())


def claim_with_nonce(
    ctx: Context, git: GitFacts, task: str, lease: float | None, helper: str | None, nonce: str
) -> Task:
    """Claim a task as `claim` does, with `nonce` as the random part of the claim's id."""

    def checked() -> Task:
        found = reads.show(ctx, task)
        authorization.require_current(ctx, found)
        _require_claimable(ctx, found)
        return found

    return _take(ctx, git, git.guidance[get_project(ctx, task).key], checked, lease, helper, nonce)


@needs_git(_about_own_guidance)
def claim_next(
    ctx: Context,
    git: GitFacts,
    lease: float | None = None,
    *,
    helper: str | None = None,
    **where: Unpack[Where],
) -> Task:
    """Take the best ready task that the caller may take, in one step."""
    if not git.guidance:
        # The repository has had no write, so it has no project, and no guidance was read.
        raise lists.nothing_ready()
    (guidance,) = git.guidance.values()
    return _take(
        ctx, git, guidance, lambda: lists.next_task(ctx, **where), lease, helper, authorization.new_nonce()
    )


def heartbeat(ctx: Context, task_id: str, lease: float | None = None) -> Task:
    """Renew the caller's claim, even one that has lapsed, if nobody has taken the task since."""
    with ctx.write():
        task = reads.show(ctx, task_id)
        holder = authorization.is_holder(ctx, task)
        if task.claim and not holder:
            raise refusals.held(task)
        if not holder or not renew(ctx, task_id, lease_states(ctx, [task_id])[task_id].claim, lease):
            raise Refusal(
                Code.NOT_CLAIMED, f"you hold no claim on {task_id}", hint=task_command("claim", task_id)
            )
        return reads.show(ctx, task_id)


def release(ctx: Context, task_id: str) -> Change:
    """Give a task back to the frontier. A task in review loses its claim and stays in review."""
    with ctx.write():
        authorization.authorize(ctx, reads.show(ctx, task_id))
        lease_state = lease_states(ctx, [task_id]).get(task_id)
        changed = bool(lease_state and end_claim(ctx, task_id, lease_state.claim))
        return Change(reads.show(ctx, task_id), changed)


def renew_leases(ctx: Context, claims: Mapping[str, str], lease: float | None = None) -> list[str]:
    """Renew claims, given as a map of task id to claim id. Returns the tasks whose claim ended or was superseded.

    A claim is renewed only once it is due, so this can be called often. With `lease`, every claim is renewed
    now, for that length.
    """
    states = lease_states(ctx, claims)
    current = {
        task: state for task, state in states.items() if state.claim == claims[task] and not state.ended
    }
    lost = [task for task in claims if task not in current]
    due = [task for task, state in current.items() if state.due or lease is not None]
    if due:
        with ctx.write():
            lost += [task for task in due if not renew(ctx, task, claims[task], lease)]
    return lost


def renew(ctx: Context, task_id: str, claim_id: str, lease: float | None = None) -> bool:
    """Extend exactly this claim, by `lease` or else by its current length.

    Returns False if the claim has ended or been superseded.
    """
    with ctx.write():
        return bool(
            ctx.store.change(
                """UPDATE claims SET lease = coalesce(:lease, lease), heartbeat_at = :now,
                    expires_at = :now + nullif(coalesce(:lease, lease), 0)
                WHERE task = (SELECT key FROM tasks WHERE id = :task) AND id = :id AND NOT ended""",
                lease=None if lease is None else _lease_microseconds(lease),
                now=ctx.now(),
                task=task_id,
                id=claim_id,
            )
        )


def end_claim(ctx: Context, task_id: str, claim_id: str, reason: str | None = None) -> bool:
    """Release exactly this claim, on its holder's behalf. False if it has ended or been superseded."""
    with ctx.write():
        if not transitions.mark_claim_ended(ctx, task_id, claim_id):
            return False
        events.record(ctx, task_id, EventType.RELEASED, reason=reason)
        task = reads.show(ctx, task_id)
        if task.status is Status.IN_PROGRESS:
            transitions.move(ctx, task, Status.OPEN)
        return True


def lease_states(ctx: Context, tasks: Iterable[str], *, only_due: bool = False) -> dict[str, LeaseState]:
    """The latest claim of each task that has had one. A lease is due once a third of it has passed."""
    ids = list(tasks)
    if not ids:
        return {}
    rows = ctx.store.rows(
        f"""SELECT t.id, c.id, t.status, c.ended, NOT c.ended AND NOT {LIVE_CLAIM},
            NOT c.ended AND c.lease > 0 AND :now >= c.heartbeat_at + c.lease / 3 AS due
        FROM json_each(:tasks) CROSS JOIN tasks t ON t.id = value JOIN claims c ON c.task = t.key
        WHERE due OR NOT :only_due""",
        only_due=only_due,
        tasks=json.dumps(ids),
        now=ctx.now(),
    )
    return {
        task: LeaseState(claim, Status(status), *map(bool, flags)) for task, claim, status, *flags in rows
    }


def _require_claimable(ctx: Context, task: Task) -> None:
    refusals.require_unfinished(task, "be claimed")
    if exclusion := permissions.exclusion(ctx, task):
        raise exclusion
    if task.ready or task.claim:
        return
    from commission.core.workflow import obstacles

    for each in obstacles.of(ctx, task):
        if each.code not in (Obstacle.WRONG_STATUS, Obstacle.SCRATCH):
            message = f"{task.id} cannot be claimed: {each.message}"
            raise Refusal(Code(each.code), message, missing=each.missing, hint=each.hint)


def _take(
    ctx: Context,
    git: GitFacts,
    guidance: dict[str, str] | None,
    choose: Callable[[], Task],
    lease: float | None,
    helper: str | None,
    nonce: str,
) -> Task:
    """Claim the task that `choose` returns. Every new claim is made here.

    Other claimants wait for this transaction, so as much work as possible is done outside it.
    """
    seconds, model = DEFAULT_LEASE if lease is None else lease, events.model(ctx)
    helper, length = validation.optional("the helper", helper, validation.NAME), _lease_microseconds(seconds)
    values: dict[str, Value] = {
        "actor": validation.actor(ctx),
        "session": ctx.actor.session,
        "model": model,
        "helper": helper,
        "fingerprint": None if guidance is None else json.dumps(guidance),
        "lease": length,
        "human": ctx.actor.human,
    }
    with ctx.write():
        task = choose()
        if not task.scratch:
            authorization.require_own_task(ctx, task.id, "take up")
        key, now = reads.key_of(ctx, task.id), ctx.now()
        claim_id = authorization.claim_id(key, nonce)
        if not ctx.store.change(_TAKE, key=key, id=claim_id, now=now, **values):
            raise refusals.held(task)
        rewrites.mark_seen(ctx, git, task.id)
        events.record(ctx, task.id, EventType.CLAIMED, lease=seconds, model=model, helper=helper)
        if task.status is not Status.OPEN:
            return reads.show(ctx, task.id)
        transitions.move(ctx, task, Status.IN_PROGRESS)
        updated, active = ctx.store.row(_TIMES, key=key)
    # Reading the whole task again would add a fifth to the time of a claim.
    ends = moment(now + length) if length else None
    held = Claim(claim_id, ctx.actor.name, moment(now), ends, moment(active), model, helper, {})
    return replace(
        task,
        status=Status.IN_PROGRESS,
        version=task.version + 1,
        updated_at=moment(updated),
        ready=False,
        claim=held,
    )


def _lease_microseconds(lease: float) -> int:
    """Check a lease in seconds, and convert it to microseconds."""
    if not 0 <= lease <= durations.LONGEST:
        raise validation.invalid(
            f"a lease runs from 0 seconds to ten years, and {lease} was given",
            hint=command("claim", "--help"),
        )
    return round(lease * SECOND)
