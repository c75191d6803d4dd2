"""`sync`: fetch, and finish the tasks whose branches have been merged elsewhere."""

from dataclasses import dataclass, replace

from commission.core.model.enums import Status
from commission.core.model.records import Task
from commission.host import client_process
from commission.orchestrator.context import lookup, slugs
from commission.orchestrator.context.session import Session
from commission.orchestrator.context.task_branch import TaskBranch
from commission.orchestrator.lifecycle import down
from commission.orchestrator.shipping import local_checks
from commission.refusal import Code, Refusal, task_command
from commission.workspace.git import bases, branches, lookups, merge_detection
from commission.workspace.git.command import Git
from commission.workspace.state.records import Phase, Repository


@dataclass(frozen=True)
class Synced:
    """A task whose work `sync` found in the base."""

    task: str
    status: Status
    commit: str
    # Whether the task's workspace is gone.
    removed: bool
    # Why the task could not be finished, or why its workspace stays.
    problem: str | None = None
    hint: str | None = None


def sync(session: Session) -> list[Synced]:
    on_terminal = client_process.has_terminal()
    if on_terminal:
        client_process.require_own_process()
    repository = session.repository()
    _fetch(session, repository, _candidates(session, repository), on_terminal)
    found = (_sync(session, task, work) for task, work in _candidates(session, repository))
    return [each for each in found if each]


def _candidates(session: Session, repository: Repository) -> list[tuple[Task, TaskBranch]]:
    records = session.state.all().values()
    with_workspace = [
        each.task for each in records if each.repository == repository and each.phase is Phase.READY
    ]
    left = [branch.task for branch in branches.all_left(repository).values()]
    tasks = session.tasks.show_all(dict.fromkeys([*with_workspace, *left]))
    live = (task for task in tasks if task.status is not Status.CANCELLED and not task.scratch)
    return [(task, work) for task in live if (work := lookup.branch(session, task))]


def _fetch(
    session: Session, repository: Repository, found: list[tuple[Task, TaskBranch]], on_terminal: bool
) -> None:
    config = session.configs.of(repository).workspace
    git = replace(
        Git().of(repository),
        on_tick=session.reporter.tick,
        terminal=on_terminal,
        hooks=True,
        timeout=config.timeout,
    )
    configured = config.base
    names = {work.base for _, work in found} or {bases.default(repository, configured).name}
    wanted = {bases.on_remote(repository, name, configured)[0] for name in names}
    with session.reporter.step("fetch", ", ".join(sorted(wanted))):
        bases.fetch(git, wanted)


def _sync(session: Session, task: Task, work: TaskBranch) -> Synced | None:
    git_dir = work.repository.git_dir
    own = session.tasks.was_submitted(task.id, work.tip)
    configured = session.configs.of(work.repository).workspace.base
    remote, name = bases.on_remote(work.repository, work.base, configured)
    # Try several refs: the local base may lag behind its remote, or be another task's branch that is gone.
    refs = dict.fromkeys([f"refs/remotes/{remote}/{name}", work.base, f"refs/heads/{name}"])
    for ref in refs:
        base = lookups.resolve(git_dir, ref)
        if base and (
            commit := merge_detection.merged_as(work.git, git_dir, base, work.branch, work.tip, own=own)
        ):
            try:
                removed = _finish(session, task, work, ref, commit)
            except Refusal as refusal:
                status, gone = session.tasks.show(task.id).status, not session.state.for_task(task.id)
                return Synced(task.id, status, commit, gone, refusal.message, refusal.hint)
            return Synced(task.id, Status.DONE, commit, removed)
    return None


def _finish(session: Session, task: Task, work: TaskBranch, ref: str, commit: str) -> bool:
    def record() -> None:
        if branches.tip(work.repository, work.branch) != work.tip:
            message = f"{task.id} has had a commit just now"
            raise Refusal(Code.UNSAVED_WORK, message, hint=task_command("workspace diff", task.id))
        session.tasks.record_merged(task.id, work.tip, commit)

    slug = slugs.of(task.id, task.created_at)
    if not session.state.for_task(task.id) and (left := branches.left_by(work.repository, slug)):
        record()
        branches.drop_left(work.git, work.repository, slug, left)
        return True
    with session.state.lock(lookup.prepared(session, task.id).id):
        job = session.job(lookup.prepared(session, task.id))
        local_checks.require_no_other_agent(job.workspace)
        record()
        job.update(base=ref)
        down.take_down(session, job)
        return True
