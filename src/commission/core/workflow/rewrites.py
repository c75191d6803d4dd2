"""A task that is rewritten while work on it is under way. Work for the old text does not finish the new one.

The rewrite is settled when a holder has started from the new text and has then changed the work, or when a
person approves the task.
"""

from commission.core.graph import queue_rows
from commission.core.model import validation
from commission.core.model.context import Context
from commission.core.model.git_facts import NO_NEEDS, GitFacts, GitNeeds
from commission.core.model.records import Task
from commission.core.query import branch_owners, reads
from commission.core.workflow import authorization
from commission.refusal import Code

# The columns that say what is to be done. A criterion that is added speaks for itself, as it is unchecked.
TEXTS = frozenset({"title", "description", "acceptance", "notes", "design", "fields"})


def record(ctx: Context, task: Task) -> None:
    """Note that the caller has changed one of the task's `TEXTS`. An agent's edit of its own task does not count."""
    if not ctx.actor.human and authorization.is_holder(ctx, task):
        return
    queue_rows.withdraw(ctx, [task.id], Code.REWRITTEN, "has rewritten it")
    ctx.store.change(
        "REPLACE INTO rewrites (task, actor) SELECT task, :actor FROM claims WHERE task = :key",
        key=reads.key_of(ctx, task.id),
        actor=validation.actor(ctx),
    )


def is_unseen(ctx: Context, task: str) -> bool:
    """Whether the task has been rewritten since a holder last started on it."""
    sql = "SELECT 1 FROM rewrites WHERE task = (SELECT key FROM tasks WHERE id = :id) AND NOT seen"
    return bool(ctx.store.row(sql, id=task))


def about_unseen(ctx: Context, task: str | None = None) -> GitNeeds:
    """The work is needed of each task that has an unseen rewrite: of this one, or else of all in the caller's scope."""
    chosen = reads.in_scope(ctx) if task is None else "t.id = :id"
    sql = f"""SELECT t.id FROM rewrites r CROSS JOIN tasks t ON t.key = r.task
        WHERE NOT seen AND t.closed_at IS NULL AND {chosen}"""
    owners = [branch_owners.of(ctx, found) for (found,) in ctx.store.rows(sql, id=task)]
    return GitNeeds(patches=owners, drafts=owners) if owners else NO_NEEDS


def mark_seen(ctx: Context, git: GitFacts, task: str) -> None:
    """Note that a holder starts from the new text, and which work it finds. `git` has what `about_unseen` names.

    A fleet also claims a task only to ship it. It asks for no such facts then, so nothing is noted.
    """
    if task in git.drafts:
        ctx.store.change(
            "UPDATE rewrites SET seen = 1, patch = :patch, draft = :draft WHERE task = :key AND NOT seen",
            key=reads.key_of(ctx, task),
            patch=git.patches[task],
            draft=git.drafts[task],
        )


def settle(ctx: Context, task: str) -> None:
    ctx.store.change("DELETE FROM rewrites WHERE task = :key", key=reads.key_of(ctx, task))


def outstanding(ctx: Context, git: GitFacts, task: str) -> str | None:
    """Why the task's work counts as work for an earlier text. None if it does not."""
    sql = "SELECT actor, seen, patch, draft FROM rewrites WHERE task = (SELECT key FROM tasks WHERE id = :id)"
    row = ctx.store.row(sql, id=task)
    if row is None:
        return None
    actor, seen, *earlier_work = row
    if not seen:
        return f"{actor} has rewritten it since its work began"
    if any(patch and git.is_unchanged(task, patch) for patch in earlier_work):
        return f"{actor} has rewritten it, and its work is still what was done for the old text"
    return None
