"""A task's latest approval or rejection, and whether an approval is still valid."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from commission.core.model import validation
from commission.core.model.context import Context
from commission.core.model.git_facts import NO_NEEDS, BranchOwner, GitFacts, GitNeeds
from commission.core.model.records import Task, moment
from commission.core.query import reads
from commission.core.query.projects import get_project
from commission.db import Value

# Whether the task `t` has had its content changed since the approval `a`.
_REVISED = "t.revised > a.version"


@dataclass(frozen=True)
class Verdict:
    approved: bool
    actor: str
    created_at: datetime
    version: int
    reason: str | None
    # What has changed since an approval, if anything has.
    stale: str | None


def latest(ctx: Context, git: GitFacts, task: Task) -> Verdict | None:
    row = ctx.store.row(
        f"""SELECT approved, actor, a.created_at, a.version, reason, patch, {_REVISED}
        FROM tasks t JOIN approvals a ON a.task = t.key WHERE t.id = :id ORDER BY a.key DESC LIMIT 1""",
        id=task.id,
    )
    if row is None:
        return None
    approved, actor, at, version, reason, patch, revised = row
    stale = None
    if approved and revised:
        stale = "its content, criteria or evidence"
    elif approved and not git.is_unchanged(task.id, patch):
        stale = "the work on its branch"
    return Verdict(bool(approved), actor, moment(at), version, reason, stale)


def outstanding(ctx: Context, git: GitFacts, task: Task) -> str | None:
    """Why the task lacks an approval that it needs. None if it needs none, or has a valid one.

    After a rejection it needs one too, unless it is a person who finishes it.
    """
    if not task.needs_approval and ctx.actor.human:
        return None
    last = latest(ctx, git, task)
    return lack(last) if task.needs_approval or last else None


def lack(last: Verdict | None) -> str | None:
    """Why the latest verdict is not a valid approval, in words. None if it is one."""
    if last is None:
        return "it needs a person's approval"
    if not last.approved:
        return f"{last.actor} rejected it, and it needs a new approval"
    return last.stale and f"the approval by {last.actor} is stale, since {last.stale} changed after it"


def about_tasks(ctx: Context, tasks: Sequence[str]) -> GitNeeds:
    """What is needed from git before the approvals of these tasks can be judged."""
    if not tasks:
        return NO_NEEDS
    chosen = f"t.id IN (SELECT value FROM json_each(:tasks)){reads.reached(ctx)}"
    return _about(ctx, chosen, tasks=json.dumps(tasks))


def about_task(ctx: Context, task: str, *_args: object, **_kwargs: object) -> GitNeeds:
    """What `about_tasks` needs, for an operation whose first argument is its one task."""
    if not validation.is_text(task):
        return NO_NEEDS
    return _about(ctx, f"t.id = :id{reads.reached(ctx)}", id=task)


def about_project(ctx: Context, *_args: object, **_kwargs: object) -> GitNeeds:
    """What `about_tasks` needs, for an operation on all unfinished tasks in the caller's scope."""
    # The + makes SQLite start from the few approvals, and not from all the project's tasks.
    chosen = f"t.key IN (SELECT task FROM approvals WHERE approved) AND +t.closed_at IS NULL AND +{reads.in_scope(ctx)}"
    return _about(ctx, chosen)


def _about(ctx: Context, chosen: str, **values: Value) -> GitNeeds:
    """Git is needed for each chosen task whose latest verdict is an approval and whose content is unchanged since.

    For any other task, the store alone shows that there is no valid approval.
    """
    rows = ctx.store.rows(
        f"""SELECT t.id, t.created_at, a.patch FROM tasks t
        CROSS JOIN approvals a ON a.key = (SELECT max(key) FROM approvals WHERE task = t.key)
        WHERE {chosen} AND a.approved AND NOT {_REVISED}""",
        **values,
    )
    if not rows:
        return NO_NEEDS
    return GitNeeds(
        comparisons=[
            (BranchOwner(task, moment(at), get_project(ctx, task)), patch) for task, at, patch in rows
        ]
    )


def rejected_patches(ctx: Context, project: int) -> dict[str, str]:
    """Map each unmerged task of a project whose latest verdict is a rejection to the patch that was rejected."""
    return dict(
        ctx.store.rows(
            """SELECT t.id, a.patch FROM approvals a CROSS JOIN tasks t ON t.key = a.task
            WHERE NOT a.approved AND a.patch IS NOT NULL AND t.project = :project AND t.merged_at IS NULL
                AND a.key = (SELECT max(key) FROM approvals WHERE task = t.key)""",
            project=project,
        )
    )
