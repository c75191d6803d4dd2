"""A fleet's claims, from its first attempt at a task until it releases the task."""

import json
import textwrap

from commission.core.editing import edits
from commission.core.graph import queue_rows
from commission.core.history import attempts
from commission.core.model import validation
from commission.core.model.context import Context
from commission.core.model.enums import Status
from commission.core.model.fleets import MOST_ATTEMPTS, SESSION_PREFIX, FleetClaim, Outcome, Sweep
from commission.core.model.git_facts import NO_FACTS, GitFacts, needs_git
from commission.core.model.shipping import QueueState
from commission.core.query import permissions, queue_entries, reads
from commission.core.query.readiness import Obstacle
from commission.core.workflow import claims, obstacles, questions, rewrites, transitions
from commission.refusal import Code

# A task with one of these obstacles has to wait for something that no agent of the fleet can give it.
_EXTERNAL_OBSTACLES = (Obstacle.BLOCKED, Obstacle.OPEN_CHILDREN, Obstacle.ON_HOLD, Obstacle.UNANSWERED)
_LONGEST_RELEASE_REASON = 500


def fleet_claims(ctx: Context, tasks: list[str] | None = None) -> dict[str, FleetClaim]:
    """Map each task to its latest claim, leaving out tasks whose latest claim is not a fleet's.

    If `tasks` is None, it covers all unfinished tasks in the caller's scope.
    """
    if tasks is None:
        chosen = f"t.closed_at IS NULL AND {reads.in_scope(ctx)}"
    else:
        chosen = "t.id IN (SELECT value FROM json_each(:tasks))"
    rows = ctx.store.rows(
        f"""SELECT t.id, c.id, c.session, c.ended,
            (SELECT payload FROM events WHERE task = t.key AND type = 'attempt' ORDER BY cursor DESC LIMIT 1)
        FROM tasks t JOIN claims c ON c.task = t.key WHERE {chosen} AND c.session GLOB '{SESSION_PREFIX}*'""",
        tasks=json.dumps(tasks),
    )
    found = {}
    for task, claim, session, ended, payload in rows:
        attempt = json.loads(payload or "{}")
        outcome = Outcome(attempt["outcome"]) if attempt else None
        found[task] = FleetClaim(
            task, claim, session, bool(ended), outcome, *map(attempt.get, ("state", "agent", "ship"))
        )
    return found


def own_claims(ctx: Context, tasks: list[str]) -> dict[str, str]:
    """Map each of these tasks to the id of its latest claim, if the calling fleet took that claim."""
    found = fleet_claims(ctx, tasks).values()
    return {each.task: each.claim for each in found if each.session == ctx.actor.session}


def adopt(ctx: Context, orphan: FleetClaim) -> bool:
    """Take over a claim from a fleet that has died. Returns False if the claim is no longer that fleet's.

    The claim keeps its id, because an agent that is still running knows it by that id.
    """
    with ctx.write():
        sql = "UPDATE claims SET session = :ours WHERE task = :key AND id = :claim AND session = :theirs"
        key = reads.key_of(ctx, orphan.task)
        return bool(
            ctx.store.change(sql, ours=ctx.actor.session, key=key, claim=orphan.claim, theirs=orphan.session)
        )


@needs_git(claims.about_guidance)
def retake(ctx: Context, git: GitFacts, task: str, lease: float, *, reopen: bool = False) -> str | None:
    """Renew or take again the fleet's claim on a task, even if its agent released it or marked it done.

    Returns None on success, or the reason why the task cannot or should not be claimed. With `reopen`, a task
    in review is reopened too.
    """
    with ctx.write():
        found, claim = reads.show(ctx, task), own_claims(ctx, [task]).get(task)
        if claim is None:
            return "someone else has claimed it"
        if found.merged:
            return "it has landed"
        ours = (ctx.actor.name, fleet_claims(ctx, [task])[task].agent)
        if found.status is Status.CANCELLED or (found.status.finished and found.closed_by not in ours):
            return f"{found.closed_by} has closed it"
        if found.status is Status.DONE or (reopen and found.status is Status.REVIEW):
            reason = "Its agent called it done before its work was merged" if found.status.finished else None
            if reopen:
                queue_rows.withdraw(ctx, [task], Code.DEQUEUED, "starts another attempt at it")
            transitions.move(ctx, found, Status.OPEN, {"reason": reason})
            found = reads.show(ctx, task)
        if waits := [each.message for each in obstacles.of(ctx, found) if each.code in _EXTERNAL_OBSTACLES]:
            return "; ".join(waits)
        if exclusion := permissions.exclusion(ctx, found):
            return exclusion.message
        if not claims.renew(ctx, task, claim, lease):
            claims.claim.run(ctx, git, task, lease)
    return None


def record_work(ctx: Context, task: str, sweep: Sweep) -> Outcome:
    """Log that the task's agent has committed work, and move the task to review.

    If a person has rewritten or rejected the task meanwhile, it stays as it is and the outcome is `OUTDATED`.
    """
    with ctx.write():
        if rewrites.is_unseen(ctx, task) or attempts.rejected_since_start(ctx, task):
            attempts.record(ctx, task, Outcome.OUTDATED, sweep=sweep)
            return Outcome.OUTDATED
        transitions.transition.run(ctx, NO_FACTS, task, Status.REVIEW)
        attempts.record(ctx, task, Outcome.WORKED, sweep=sweep)
        return Outcome.WORKED


def attempts_spent(ctx: Context, task: str) -> int:
    return len(attempts.spent(ctx, task))


def ask_for_approval(ctx: Context, task: str, reason: str) -> None:
    """Make the inbox ask for the approval without which the gate has refused the task's work, and say why."""
    with ctx.write():
        if not reads.show(ctx, task).needs_approval:
            edits.edit.run(ctx, NO_FACTS, task, needs_approval=True, comment=reason[: validation.TEXT])


def let_go(ctx: Context, task: str, reason: str | None = None) -> None:
    """End the calling fleet's claim on a task, if it still has one, and take its work out of the queue.

    The log gets the reason's first line.
    """
    with ctx.write():
        entry = queue_entries.latest(ctx, [task]).get(task)
        if entry and entry.requester.session == ctx.actor.session and entry.state is not QueueState.MERGING:
            queue_rows.withdraw(ctx, [task], Code.DEQUEUED, "has let it go")
        if claim := own_claims(ctx, [task]).get(task):
            claims.end_claim(ctx, task, claim, reason and reason.partition("\n")[0][:_LONGEST_RELEASE_REASON])


def hand_to_person(ctx: Context, task: str) -> None:
    """Release a task that has used up its attempts, and put a question about it into the inbox."""
    with ctx.write():
        if not reads.show(ctx, task).status.finished:
            questions.ask(ctx, task, _question(ctx, task))
        let_go(ctx, task)


def _question(ctx: Context, task: str) -> str:
    """The question for a person about a task's failed attempts.

    It is Markdown, with each program's output indented as a code block.
    """
    failures = attempts.spent(ctx, task)[-MOST_ATTEMPTS:]
    lines = [f"{len(failures)} attempts failed. What should the next one do differently?"]
    for number, failure in enumerate(failures, 1):
        summary, _, output = str(failure).partition("\n")
        lines.append(f"{number}. {summary}\n\n{textwrap.indent(textwrap.dedent(output), ' ' * 7)}".rstrip())
    return "\n".join(lines)[: validation.TEXT]
