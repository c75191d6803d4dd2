"""`workspace diff`: a task's commits, and apart from them its uncommitted work."""

from dataclasses import dataclass

from commission.core.model.records import Task
from commission.orchestrator.context import drafts, lookup
from commission.orchestrator.context.session import Session
from commission.orchestrator.context.task_branch import TaskBranch
from commission.refusal import Code, Refusal, command
from commission.workspace.git import bases, diffs, patches, status_cache
from commission.workspace.provision import hook_output
from commission.workspace.state.records import Workspace

# git ignores such a line between two patches.
_UNCOMMITTED = "# Not committed. No approval covers what follows, and it does not land.\n"
_MOST_COMMITS = 200


@dataclass(frozen=True)
class Diff:
    task: str
    base: str
    # The commit that the changes start from.
    fork: str
    files: list[diffs.File]
    # The diff, with secrets masked. Bytes that are not UTF-8 appear as lone surrogates.
    patch: str


@dataclass(frozen=True)
class WholeDiff(Diff):
    """The committed changes, followed by the uncommitted ones. A file's counts are the sums of both."""

    # The commit that the branch is at.
    commit: str
    # The paths that have uncommitted changes.
    uncommitted: list[str]


@dataclass(frozen=True)
class Parts:
    # Exactly what an approval signs and what would land, and each commit's short id and subject, newest first.
    committed: Diff
    commits: list[str]
    # From the branch's commit to the files in the workspace. None if they do not differ.
    uncommitted: Diff | None


def diff(session: Session, task_id: str | None) -> WholeDiff:
    """All that a task has changed, uncommitted and untracked work included."""
    task = session.tasks.show(session.here.task_id(task_id))
    work = lookup.branch(session, task)
    if work is None:
        raise lookup.no_workspace(task)
    found = parts(session, task, work)
    committed, rest = found.committed, found.uncommitted
    return WholeDiff(
        task=task.id,
        base=committed.base,
        fork=committed.fork,
        files=diffs.summed([*committed.files, *rest.files]) if rest else committed.files,
        patch=committed.patch + (_UNCOMMITTED + rest.patch if rest else ""),
        commit=work.tip,
        uncommitted=[each.path for each in rest.files] if rest else [],
    )


def parts(session: Session, task: Task, work: TaskBranch) -> Parts:
    repository, base = work.repository, bases.short(work.base)
    fork = patches.fork_point(repository.git_dir, work.bases, work.tip)
    if fork is None:
        raise Refusal(
            Code.BAD_REF, f"{task.id} shares no history with {base}", hint=command("workspace list")
        )
    workspace = lookup.usable(session, task.id) if work.workspace else None
    job = session.job(workspace or drafts.new(session, session.tasks.project_of(task.id)))
    masker = job.masker()

    def between(start: str, folder: Workspace | None) -> Diff:
        status = status_cache.fresh(folder) if folder else None
        paths = hook_output.without(job, status.paths) if status else []
        files, patch = diffs.between(repository, start, work.tip, folder, paths)
        return Diff(task.id, base, start, files, masker.mask(patch).decode(errors="surrogateescape"))

    log = (
        "log",
        "--no-show-signature",
        "--format=%h %s",
        f"--max-count={_MOST_COMMITS}",
        f"{fork}..{work.tip}",
    )
    commits = masker.mask_text(work.git.text(*log)).splitlines()
    uncommitted = between(work.tip, workspace) if workspace else None
    return Parts(between(fork, None), commits, uncommitted if uncommitted and uncommitted.files else None)
