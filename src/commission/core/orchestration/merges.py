"""What the graph records when a task's branch is submitted, or has reached its base."""

from collections.abc import Mapping

from commission.core.editing import edits
from commission.core.graph import attachments, queue_rows, versions
from commission.core.model.context import Context
from commission.core.model.enums import Stage, Status, UrlKind
from commission.core.model.git_facts import NO_FACTS, GitFacts, GitNeeds, needs_git
from commission.core.model.inputs import Closing, Edit, NewEvidence, NewUrl
from commission.core.model.records import Task
from commission.core.model.shipping import evidence
from commission.core.query import branch_owners, reads
from commission.core.query.projects import get_project
from commission.core.workflow import authorization, completion, delivery, transitions, verdicts
from commission.refusal import Code


@needs_git(lambda ctx, task, commit, *_: GitNeeds(patches=[branch_owners.of(ctx, task, commit)]))
def record_submitted(
    ctx: Context, git: GitFacts, task: str, commit: str, checks: str, url: str | None
) -> None:
    """Put a task in review, with the evidence and the pull request of its submitted commit.

    If a person rejected or reopened the task while the branch was being published, it stays open.
    """
    with ctx.write():
        found = _attach(ctx, git, reads.show(ctx, task), evidence(commit, checks))
        changes = Edit(urls=[NewUrl(url=url, kind=UrlKind.PULL_REQUEST)] if url else [])
        if url and found.claim:
            changes["work"] = {"pr": url}
        sent_back = (
            found.status is Status.OPEN and _rejected_patch(ctx, task) == git.patches[task] is not None
        )
        if not found.status.finished and not sent_back:
            changes["move"] = {"to": Status.REVIEW}
        edits.edit.run(ctx, NO_FACTS, task, **changes)


def _about_merged_work(ctx: Context, task: str, tip: str, _merge_commit: str) -> GitNeeds:
    return completion.about_task(ctx, task) | GitNeeds(patches=[branch_owners.of(ctx, task, tip)])


@needs_git(_about_merged_work)
def record_merged(ctx: Context, git: GitFacts, task: str, tip: str, merge_commit: str) -> None:
    """Finish a task whose work was found to be merged into its base. The usual checks of `done` apply."""
    with ctx.write():
        authorization.authorize(ctx, reads.show(ctx, task))
        authorization.require_own_task(ctx, task, "finish")
        queue_rows.withdraw(ctx, [task], Code.DEQUEUED, "has found it merged")
        finish(ctx, git, task, evidence(merge_commit, ""), tip, merge_commit)


def pull_request(ctx: Context, task: str) -> str | None:
    """The URL of the pull request that the task was last linked to."""
    urls = attachments.urls_of(ctx, reads.key_of(ctx, task))
    linked = {each.url for each in urls if each.kind is UrlKind.PULL_REQUEST}
    history = ctx.store.rows(
        """SELECT value FROM events, json_each(payload, '$.new.urls')
        WHERE task = :key AND events.type = 'edited' ORDER BY cursor DESC""",
        key=reads.key_of(ctx, task),
    )
    return next((url for (url,) in history if url in linked), min(linked, default=None))


def was_submitted(ctx: Context, task: str, commit: str) -> bool:
    """Whether this very commit has been recorded as the task's work."""
    attached = attachments.evidence_of(ctx, reads.key_of(ctx, task))
    return any((each.kind, each.ref) == ("commit", commit) for each in attached)


def finish(
    ctx: Context, git: GitFacts | None, task: str, proof: Mapping[str, str], tip: str, merge_commit: str
) -> None:
    """Attach the evidence, move the task to done unless it is done already, and mark its work as merged.

    `git` is None if the gate has already found that the task can be done.
    """
    found = _attach(ctx, git or NO_FACTS, reads.show(ctx, task), proof)
    url = pull_request(ctx, task)
    if found.status is not Status.DONE:
        transitions.move(ctx, found, Status.DONE, Closing(commit=tip, pull_request=url), git=git)
    elif not found.delivery:
        versions.advance(ctx, found, revised=False, **delivery.built(ctx, tip, url))
    delivery.advance(ctx, reads.show(ctx, task), Stage.MERGED, merge_commit)


def _attach(ctx: Context, git: GitFacts, task: Task, proof: Mapping[str, str]) -> Task:
    """Attach evidence, and return the updated task.

    This evidence describes the work that was approved, so it does not make an approval stale.
    """
    items = [NewEvidence(kind=kind, ref=ref) for kind, ref in proof.items()]
    if attachments.add_evidence(ctx, git, task.id, items):
        versions.advance(ctx, task)
    return reads.show(ctx, task.id)


def _rejected_patch(ctx: Context, task: str) -> str | None:
    return verdicts.rejected_patches(ctx, get_project(ctx, task).key).get(task)
