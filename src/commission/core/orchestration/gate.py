"""The store's side of the gate: whether people have agreed to a commit leaving as a task's work.

Each recorded patch is compared with that very commit, not with whatever the branch or its folder holds by now.
"""

from commission.core.history import events
from commission.core.model import refusals, validation
from commission.core.model.context import Context
from commission.core.model.enums import EventType, Resolution, Status
from commission.core.model.git_facts import GitFacts, GitNeeds, needs_git, tip_of
from commission.core.model.records import Task
from commission.core.model.shipping import Shipment
from commission.core.query import branch_owners, permissions, queue_entries, reads
from commission.core.query.projects import get_project
from commission.core.query.readiness import Obstacle
from commission.core.workflow import authorization, completion, objections, obstacles, questions, verdicts
from commission.refusal import Code, Refusal, command, task_command
from commission.text.wording import first_few, listed

_MOST_NAMED = 10


def about_shipment(ctx: Context, shipment: Shipment, *_args: object) -> GitNeeds:
    task = shipment.task
    recorded = [patch for _, patch in completion.about_task(ctx, task).comparisons]
    if rejected := verdicts.rejected_patches(ctx, get_project(ctx, task).key).get(task):
        recorded.append(rejected)
    owner = branch_owners.of(ctx, task, shipment.commit)
    return GitNeeds(comparisons=[(owner, patch) for patch in recorded])


@needs_git(about_shipment)
def require_shippable(ctx: Context, git: GitFacts, shipment: Shipment) -> None:
    """Refuse unless the caller may ship this commit now. Whether the caller holds the task is checked elsewhere."""
    action = "land" if shipment.finishes else "be submitted"
    with ctx.store.read():
        task = reads.show(ctx, shipment.task)
        if shipment.entry is not None:
            _require_queued(ctx, task, shipment.entry)
        if task.status is Status.CANCELLED:
            refusals.require_unfinished(task, action)
        objections.require_no_hold(ctx, task.id, action)
        objections.require_no_question(ctx, task.id, action)
        _require_not_rejected(ctx, git, task, shipment, action)
        if not ctx.actor.human:
            _require_open_to_agents(ctx, task, action)
        # A person may ship their own work without approving it first.
        if not ctx.actor.human or authorization.agent_has_worked(ctx, task.id):
            if rewrite := completion.rewrite(ctx, git, task):
                message = f"{task.id} cannot {action}: {rewrite.message}"
                raise Refusal(Code.REWRITTEN, message, missing=rewrite.missing, hint=rewrite.hint)
            for other in reads.show_all(ctx, shipment.includes):
                if _is_kept_back(ctx, other):
                    why = f"its branch has the work of {other.id}, which is not free to land"
                    _require_approval(ctx, git, task, action, why, [])
            if shipment.protected:
                why = f"it changes {listed(shipment.protected, _MOST_NAMED)}, which no agent may change by itself"
                _require_approval(ctx, git, task, action, why, shipment.protected)
        if shipment.finishes:
            force = task.resolution is Resolution.FORCED
            completion.require(ctx, git, task, force=force, given=shipment.evidence)


def allow_secrets(ctx: Context, task: str, commit: str, variables: list[str], reason: str) -> None:
    """Log that a person lets a commit leave although it holds the values of these variables."""
    refusals.require_human(ctx.actor, f"let a secret leave with {task}", task_command("workspace diff", task))
    if not reason.strip():
        message = "allowing a secret needs a reason, which goes into the log"
        raise validation.invalid(message, hint=command("workspace land", "--help"))
    with ctx.write():
        reason = validation.filled("the reason", reason, validation.LINE)
        events.record(ctx, task, EventType.OVERRIDDEN, commit=commit, secrets=variables, reason=reason)


def _require_queued(ctx: Context, task: Task, key: int) -> None:
    entry = queue_entries.latest(ctx, [task.id]).get(task.id)
    if entry is None or entry.key != key or entry.state.ended:
        raise Refusal(Code.DEQUEUED, f"{task.id} has left the queue", hint=task_command("log", task.id))
    sql = "SELECT c.actor FROM queue q JOIN claims c USING (task) WHERE q.key = :key AND c.id IS NOT q.claim"
    if newcomer := ctx.store.row(sql, key=key):
        message = f"{task.id} has not landed, since {newcomer[0]} claimed it after it was queued"
        raise Refusal(Code.SUPERSEDED, message, hint=task_command("show", task.id))


def _require_not_rejected(ctx: Context, git: GitFacts, task: Task, shipment: Shipment, action: str) -> None:
    """Refuse the very work that a person has rejected, whoever ships it and under whichever task."""
    commits = set(shipment.commits)
    for other, patch in verdicts.rejected_patches(ctx, get_project(ctx, task.id).key).items():
        if other == task.id and git.is_unchanged(task.id, patch):
            _require_approval(ctx, git, task, action, "its work is as it was when it was rejected", [])
        elif other != task.id and tip_of(patch) in commits:
            _require_approval(ctx, git, task, action, f"its branch has the rejected work of {other}", [])


def _is_kept_back(ctx: Context, task: Task) -> bool:
    """Whether a task's work is a person's to decide on, so that it must not slip out inside another's."""
    if task.merged or queue_entries.is_pending(ctx, task.id):
        return False
    waits = task.on_hold or task.needs_approval or task.human_only or questions.unanswered(ctx, task.id)
    return bool(waits) or task.status in (Status.REVIEW, Status.CANCELLED)


def _require_open_to_agents(ctx: Context, task: Task, action: str) -> None:
    exclusion = permissions.exclusion(ctx, task)
    works_for_owner = task.claim is not None and task.claim.actor == task.owner
    if exclusion and not (exclusion.code is Code.OWNER_ONLY and works_for_owner):
        raise exclusion
    for each in obstacles.of(ctx, task) if task.blocked else ():
        if each.code == Obstacle.BLOCKED:
            message = f"{task.id} cannot {action}: {each.message}"
            raise Refusal(Code.BLOCKED, message, missing=each.missing, hint=each.hint)


def _require_approval(
    ctx: Context, git: GitFacts, task: Task, action: str, why: str, paths: list[str]
) -> None:
    if lack := verdicts.lack(verdicts.latest(ctx, git, task)):
        raise Refusal(
            Code.NEEDS_APPROVAL,
            f"{task.id} cannot {action}: {why}; {lack}",
            missing=["approval", *first_few(paths, validation.ITEMS)],
            hint=completion.approval_hint(ctx, task),
        )
