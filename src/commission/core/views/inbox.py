"""The inbox: all that waits for a person."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal

from commission.core.graph import attachments
from commission.core.model.context import Context
from commission.core.model.enums import Order, Status, UrlKind
from commission.core.model.git_facts import GitFacts, GitNeeds, needs_git
from commission.core.model.records import Task
from commission.core.model.shipping import QueueState
from commission.core.query import branch_owners, lists, permissions, queue_entries, readiness, reads
from commission.core.workflow import questions, verdicts
from commission.refusal import command, task_command

# The keys of the tasks that may have an item in the inbox. A task that needs approval only by the project's
# policy appears once it is in review, or the inbox would list the whole backlog.
_MAY_NEED_APPROVAL = """SELECT key FROM tasks WHERE status = 'review'
    UNION SELECT key FROM tasks WHERE needs_approval
    UNION SELECT task FROM approvals WHERE approved"""
_CANDIDATES = f"""{_MAY_NEED_APPROVAL}
    UNION SELECT task FROM questions WHERE answered_at IS NULL
    UNION SELECT key FROM tasks t WHERE human_only AND {readiness.READY}
    UNION SELECT key FROM (SELECT DISTINCT project FROM rules WHERE effect = 'human_only')
        CROSS JOIN tasks t USING (project) WHERE closed_at IS NULL AND {permissions.HUMAN_ONLY} AND {readiness.READY}"""
ItemKind = Literal["question", "approval", "approved", "review", "task"]


@dataclass(frozen=True)
class Item:
    kind: ItemKind
    task: str
    title: str
    status: Status
    version: int
    message: str
    since: datetime
    hint: str
    # These two are set only for a question.
    number: int | None = None
    choices: list[str] = field(default_factory=list)


def _about_approved_work(ctx: Context) -> GitNeeds:
    done = _approved_and_done(ctx)
    to_approve = ctx.store.rows(
        f"""SELECT t.id FROM ({_MAY_NEED_APPROVAL}) CROSS JOIN tasks t USING (key) CROSS JOIN claims c ON c.task = t.key
        WHERE {reads.in_scope(ctx)} AND t.closed_at IS NULL
            AND ({permissions.NEEDS_APPROVAL} OR t.key IN (SELECT task FROM approvals))"""
    )
    landings = GitNeeds(
        tips=[branch_owners.of(ctx, task) for task in (*done, *(task for (task,) in to_approve))],
        landings=[branch_owners.of(ctx, task) for task in done],
    )
    return verdicts.about_project(ctx) | verdicts.about_tasks(ctx, done) | landings


@needs_git(_about_approved_work)
def inbox(ctx: Context, git: GitFacts) -> list[Item]:
    """Questions; work to review, approve or land; and ready tasks that only a person may take."""
    with ctx.store.read():
        tasks = reads.select(
            ctx,
            f"({_CANDIDATES}) CROSS JOIN tasks t USING (key) WHERE {reads.in_scope(ctx)} AND t.closed_at IS NULL"
            f" ORDER BY {lists.sort_keys(Order.PRIORITY)}",
        )
        tasks += reads.show_all(ctx, git.unlanded)
        items = [item for task in tasks for item in _items(ctx, git, task)]
    return sorted(items, key=lambda item: (item.kind != "question", item.status is not Status.REVIEW))


def _items(ctx: Context, git: GitFacts, task: Task) -> list[Item]:
    def item(kind: ItemKind, message: str, hint: str) -> Item:
        return Item(kind, task.id, task.title, task.status, task.version, message, task.updated_at, hint)

    items = []
    for asked in questions.questions_of(ctx, reads.key_of(ctx, task.id)):
        if asked.answer is None:
            hint = task_command("answer", task.id, "--question", str(asked.number), "TEXT")
            question = item("question", asked.text, hint)
            items.append(replace(question, since=asked.asked_at, number=asked.number, choices=asked.choices))
    in_review, verdict = task.status is Status.REVIEW, verdicts.latest(ctx, git, task)
    lack = verdicts.lack(verdict) if task.needs_approval or verdict else None
    if lack and (in_review or (verdict.approved if verdict else _has_own_approval_flag(ctx, task))):
        seen = ["--if-commit", git.tips[task.id][:12]] if task.id in git.tips else []
        hint = task_command("approve", task.id, "--if-version", str(task.version), *seen)
        items.append(item("approval", lack, hint))
    elif verdict and verdict.approved and _approval_is_for_commits(ctx, task):
        waiting = "waits in the merge queue" if queue_entries.is_pending(ctx, task.id) else "has not landed"
        message = f"{verdict.actor} approved it, and it {waiting}{_why_not_landed(ctx, task)}"
        urls = attachments.urls_of(ctx, reads.key_of(ctx, task.id))
        is_submitted = any(each.kind is UrlKind.PULL_REQUEST for each in urls)
        hint = command("workspace sync") if is_submitted else task_command("workspace land", task.id)
        items.append(item("approved", message, hint))
    elif in_review and not task.needs_approval and not queue_entries.is_pending(ctx, task.id):
        items.append(
            item("review", f"it is in review{_why_not_landed(ctx, task)}", task_command("show", task.id))
        )
    if task.human_only and task.ready:
        items.append(
            item("task", "it is ready, and only a person may take it", task_command("claim", task.id))
        )
    return items


def _has_own_approval_flag(ctx: Context, task: Task) -> bool:
    """Whether the task needs approval by its own flag, and not just by the project's policy."""
    return bool(ctx.store.row("SELECT needs_approval FROM tasks WHERE id = :id", id=task.id)[0])


def _approval_is_for_commits(ctx: Context, task: Task) -> bool:
    sql = "SELECT patch FROM approvals WHERE task = :key ORDER BY key DESC LIMIT 1"
    return ctx.store.row(sql, key=reads.key_of(ctx, task.id))[0] is not None


def _approved_and_done(ctx: Context) -> list[str]:
    """The tasks whose approved commits are not known to be merged, although they are marked done."""
    sql = f"""SELECT id FROM tasks t WHERE key IN (SELECT task FROM approvals WHERE approved AND patch IS NOT NULL)
        AND +status = 'done' AND coalesce(stage, 'built') = 'built' AND +{reads.in_scope(ctx)}"""
    return [task for (task,) in ctx.store.rows(sql)]


def _why_not_landed(ctx: Context, task: Task) -> str:
    """The end of a message for a task that the queue has refused while nobody waited for it."""
    entry = queue_entries.latest(ctx, [task.id]).get(task.id)
    if not (entry and entry.unattended and entry.state is QueueState.REFUSED and entry.objection):
        return ""
    return f". The merge queue refused it at {entry.tip[:10]}: {entry.objection.message.splitlines()[0]}"
