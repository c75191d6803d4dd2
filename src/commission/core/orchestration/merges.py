"""What the graph records when a task's branch is submitted, or has reached its base."""

from collections.abc import Mapping

from commission.core.editing import edits
from commission.core.graph import attachments, versions
from commission.core.model.enums import Resolution, Stage, Status, UrlKind
from commission.core.model.inputs import Closing, Edit, NewEvidence, NewUrl
from commission.core.model.records import Context, Task
from commission.core.query import reads
from commission.core.workflow import completion, delivery, transitions


def require_finishable(ctx: Context, task: Task, evidence: Mapping[str, str]) -> None:
    """Refuse unless `done` would pass, once the task has these kinds of evidence too."""
    if task.status is Status.CANCELLED:
        transitions.require_unfinished(task, "be landed")
    completion.require(ctx, task, force=task.resolution is Resolution.FORCED, given=evidence.keys())


def record_submitted(ctx: Context, task: str, evidence: Mapping[str, str], url: str | None) -> None:
    with ctx.store.write():
        found = _attach(ctx, reads.show(ctx, task), evidence)
        changes = Edit(urls=[NewUrl(url=url, kind=UrlKind.PULL_REQUEST)] if url else [])
        if url and found.claim:
            changes["work"] = {"pr": url}
        if not found.status.finished:
            changes["move"] = {"to": Status.REVIEW}
        edits.edit(ctx, task, **changes)


def record_merged(ctx: Context, task: str, evidence: Mapping[str, str], tip: str, merge_commit: str) -> None:
    """Finish a task whose work the base has, through the usual checks. One that is done gets its delivery."""
    with ctx.store.write():
        found = _attach(ctx, reads.show(ctx, task), evidence)
        url = pull_request(ctx, task)
        if found.status is not Status.DONE:
            transitions.move(ctx, found, Status.DONE, Closing(commit=tip, pull_request=url))
        elif not found.delivery:
            versions.advance(ctx, found, revised=False, **delivery.built(ctx, tip, url))
        delivery.advance(ctx, reads.show(ctx, task), Stage.MERGED, merge_commit)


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


def submitted(ctx: Context, task: str, commit: str) -> bool:
    """Whether this very commit has been recorded as the task's work."""
    evidence = attachments.evidence_of(ctx, reads.key_of(ctx, task))
    return any((each.kind, each.ref) == ("commit", commit) for each in evidence)


def _attach(ctx: Context, task: Task, evidence: Mapping[str, str]) -> Task:
    """This evidence describes what was approved, so it does not make an approval stale."""
    if attachments.add_evidence(
        ctx, task.id, [NewEvidence(kind=kind, ref=ref) for kind, ref in evidence.items()]
    ):
        versions.advance(ctx, task)
    return reads.show(ctx, task.id)
