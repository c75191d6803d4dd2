"""`workspace diff`."""

from dataclasses import dataclass

from commission.orchestrator.context import drafts, lookup
from commission.orchestrator.context.session import Session
from commission.refusal import Code, Refusal, command
from commission.workspace.git import bases, diffs, lookups, patches
from commission.workspace.output.masking import Masker


@dataclass(frozen=True)
class Diff:
    task: str
    base: str
    # The commit that the work started from.
    fork: str
    files: list[diffs.File]
    # The diff, with secrets masked. Bytes that are not UTF-8 appear as lone surrogates.
    patch: str


def diff(session: Session, task_id: str | None) -> Diff:
    """All that a task has changed, uncommitted and untracked work included."""
    task = session.tasks.show(session.here.task_id(task_id))
    work = lookup.branch(session, task)
    if work is None:
        raise lookup.no_workspace(task)
    git_dir = work.repository.git_dir
    workspace = lookup.usable(session, task.id) if session.state.for_task(task.id) else None
    head = (lookups.head(git_dir, workspace.id) if workspace else None) or work.tip
    fork = patches.fork_point(git_dir, work.bases, head)
    if fork is None:
        message = f"{task.id} shares no history with {bases.short(work.base)}"
        raise Refusal(Code.BAD_REF, message, hint=command("workspace list"))
    files, patch = diffs.between(work.repository, fork, head, workspace)
    job = session.job(workspace or drafts.new(session, session.tasks.project_of(task.id)))
    masked = Masker(job.secrets()).mask(patch).decode(errors="surrogateescape")
    return Diff(task.id, bases.short(work.base), fork, files, masked)
