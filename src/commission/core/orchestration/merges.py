"""What the graph records when a task's branch is submitted, or has reached its base."""

from collections.abc import Mapping

from commission.core.editing import edits
from commission.core.graph import attachments, versions
from commission.core.model import refusals
from commission.core.model.context import Context
from commission.core.model.enums import Resolution, Stage, Status, UrlKind
from commission.core.model.git_facts import NO_FACTS, ApprovalCheck, GitFacts, needs_git
from commission.core.model.inputs import Closing, Edit, NewEvidence, NewUrl
from commission.core.model.records import Task
from commission.core.query import reads
from commission.core.workflow import authorization, completion, delivery, transitions, verdicts
from commission.refusal import Refusal


@needs_git(verdicts.about_task)
def require_landable(ctx: Context, git: GitFacts, task: str, evidence: Mapping[str, str]) -> None:
    """Refuse unless the caller could finish the task once `evidence` has been attached to it."""
    with ctx.store.read():
        found = reads.show(ctx, task)
        authorization.authorize(ctx, found)
        if found.status is Status.CANCELLED:
            refusals.require_unfinished(found, "be landed")
        completion.require(
            ctx, git, found, force=found.resolution is Resolution.FORCED, given=evidence.keys()
        )


def record_submitted(ctx: Context, task: str, evidence: Mapping[str, str], url: str | None) -> None:
    """Put a task in review, with the evidence and the pull request of its submitted branch."""
    with ctx.write():
        found = _attach(ctx, reads.show(ctx, task), evidence)
        changes = Edit(urls=[NewUrl(url=url, kind=UrlKind.PULL_REQUEST)] if url else [])
        if url and found.claim:
            changes["work"] = {"pr": url}
        if not found.status.finished:
            changes["move"] = {"to": Status.REVIEW}
        edits.edit.run(ctx, NO_FACTS, task, **changes)


@needs_git(verdicts.about_task)
def record_merged(
    ctx: Context, git: GitFacts, task: str, evidence: Mapping[str, str], tip: str, merge_commit: str
) -> None:
    """Finish a task whose work was found to be merged into its base. The usual checks of `done` apply."""
    with ctx.write():
        authorization.authorize(ctx, reads.show(ctx, task))
        _finish(ctx, git, task, evidence, tip, merge_commit)


def record_landed(
    ctx: Context, task: str, evidence: Mapping[str, str], tip: str, merge_commit: str, base: str
) -> str | None:
    """Finish a task whose work `land` has just put on `base`.

    If the task changed after `land` last checked it and can no longer be finished, it gets a comment that
    says why and, if it is unfinished, goes to review for a person to decide. Returns that comment, or None if
    the task was finished.
    """
    with ctx.write():
        # `land` compared the approval with the branch before the base moved. That cannot be done again now.
        approvals = verdicts.about_task(ctx, task).approvals
        git = GitFacts(
            approvals={owner.task: ApprovalCheck(patch, unchanged=True) for owner, patch in approvals}
        )
        try:
            with ctx.write():
                _finish(ctx, git, task, evidence, tip, merge_commit)
        except Refusal as refusal:
            comment = f"Landed on {base} as {merge_commit[:10]}, but {refusal.message}"
            found = edits.note(ctx, task, comment).task
            if found.status in (Status.OPEN, Status.IN_PROGRESS):
                transitions.move(ctx, found, Status.REVIEW)
            return comment
    return None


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
    evidence = attachments.evidence_of(ctx, reads.key_of(ctx, task))
    return any((each.kind, each.ref) == ("commit", commit) for each in evidence)


def _attach(ctx: Context, task: Task, evidence: Mapping[str, str]) -> Task:
    """Attach evidence, and return the updated task.

    This evidence describes the work that was approved, so it does not make an approval stale.
    """
    if attachments.add_evidence(
        ctx, task.id, [NewEvidence(kind=kind, ref=ref) for kind, ref in evidence.items()]
    ):
        versions.advance(ctx, task)
    return reads.show(ctx, task.id)


def _finish(
    ctx: Context, git: GitFacts, task: str, evidence: Mapping[str, str], tip: str, merge_commit: str
) -> None:
    """Attach the evidence, move the task to done unless it is done already, and mark its work as merged."""
    found = _attach(ctx, reads.show(ctx, task), evidence)
    url = pull_request(ctx, task)
    if found.status is not Status.DONE:
        transitions.move(ctx, found, Status.DONE, Closing(commit=tip, pull_request=url), git=git)
    elif not found.delivery:
        versions.advance(ctx, found, revised=False, **delivery.built(ctx, tip, url))
    delivery.advance(ctx, reads.show(ctx, task), Stage.MERGED, merge_commit)
