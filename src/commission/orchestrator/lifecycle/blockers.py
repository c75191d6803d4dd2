"""A task starts only from a commit that has the work of its blockers, wherever that was merged."""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from commission.core.model.records import Task
from commission.orchestrator.context import lookup
from commission.orchestrator.context.session import Session
from commission.orchestrator.context.task_branch import TaskBranch
from commission.refusal import Code, Refusal, task_command
from commission.workspace.git import bases, lookups, merge_detection
from commission.workspace.git.command import Git
from commission.workspace.job import Job
from commission.workspace.provision import hook_output, setup_cache
from commission.workspace.state.records import Repository


@dataclass(frozen=True)
class BlockersWork:
    """The work of a blocker that is done."""

    task: str
    # Its branch if that is still there, or else the commit.
    place: str
    # A commit has the work if it has the changes of any of these: the merge, or the branch's own tip.
    # There are none if the work was never committed.
    commits: list[str]


def work_of(
    session: Session, repository: Repository, task: str, *, fetch: bool = False
) -> list[BlockersWork]:
    """The work that a task builds on. With `fetch`, a merge that this repository does not know yet is fetched."""
    found = []
    for blocker in session.tasks.finished_blockers(task):
        branch = lookup.branch(session, blocker)
        if branch and not blocker.merged and _is_all_uncommitted(session, branch):
            found.append(BlockersWork(blocker.id, branch.branch, []))
            continue
        recorded = _recorded_commits(blocker, has_branch=branch is not None)
        if fetch and blocker.merged and recorded and not lookups.resolve(repository.git_dir, recorded[0]):
            fetch = False
            _fetch(session, repository)
        commits = [commit for name in recorded if (commit := lookups.resolve(repository.git_dir, name))]
        commits += [branch.tip] if branch else []
        if commits:
            found.append(BlockersWork(blocker.id, branch.branch if branch else commits[0][:12], commits))
    return found


def lacking(repository: Repository, commit: str, wanted: Sequence[BlockersWork]) -> list[BlockersWork]:
    """The work among `wanted` that a commit does not have."""
    git, git_dir = Git().of(repository), repository.git_dir
    return [
        work
        for work in wanted
        if not any(merge_detection.contains(git_dir, commit, each) for each in work.commits)
        and not any(merge_detection.has_changes(git, git_dir, commit, each) for each in work.commits)
    ]


def refusal(repository: Repository, task: str, base: str, missing: Sequence[BlockersWork]) -> Refusal:
    if uncommitted := [work.task for work in missing if not work.commits]:
        return Refusal(
            Code.BASE_LACKS_BLOCKERS,
            f"{task} builds on {uncommitted[0]}, which is done but has committed none of its work. Commit and land"
            " that, or take its workspace down with --force",
            missing=[f"{other} is not committed" for other in uncommitted],
            hint=task_command("workspace diff", uncommitted[0]),
        )
    on_remote = bases.published(repository, base)
    there = on_remote and not lacking(repository, on_remote.commit, missing)
    start = bases.short(on_remote.name) if on_remote and there else missing[0].place
    return Refusal(
        Code.BASE_LACKS_BLOCKERS,
        f"{task} builds on work that {bases.short(base)} lacks. Merge that, or start from it",
        missing=[f"{work.task} on {start if there else work.place}" for work in missing],
        hint=task_command("workspace up", task, "--base", start),
    )


def behind(session: Session, job: Job) -> list[BlockersWork]:
    """The blockers' work that a workspace lacks. Empty while a merge or rebase, which may bring it, is under way."""
    workspace = job.workspace
    repository = workspace.repository
    wanted = work_of(session, repository, workspace.task, fetch=True)
    if not wanted or workspace.is_merging or not lookups.target(workspace.admin, "HEAD"):
        return []
    head = lookups.head(repository.git_dir, workspace.id)
    return lacking(repository, head, wanted) if head else []


def catch_up(session: Session, job: Job, missing: Sequence[BlockersWork], *, from_remote: bool) -> None:
    """Merge the base into a workspace that lacks this work. Refuse if the base lacks it too."""
    workspace = job.workspace
    repository = workspace.repository
    base = bases.current(repository.git_dir, workspace.base) or bases.default(repository, job.config.base)
    commit = ((from_remote and bases.published(repository, base.name)) or base).commit
    if still_missing := lacking(repository, commit, missing):
        raise refusal(repository, workspace.task, base.name, still_missing)
    merge_base_in(job, commit)


def merge_base_in(job: Job, commit: str) -> None:
    """Merge a commit of the base into a workspace. Conflicts are left for whoever works there to resolve.

    It never stashes, since git shares one stash among all worktrees, and may leave markers when it applies one.
    """
    workspace = job.workspace
    git_dir, name = workspace.repository.git_dir, bases.short(workspace.base)
    head = lookups.head(git_dir, workspace.id)
    assert head
    with job.reporter.step("catch up", f"merge {name} at {commit[:10]}"):
        careful = ("--quiet", "--ff", "--no-edit", "--no-autostash", "--no-overwrite-ignore")
        code, out, err = job.git.attempt("merge", *careful, "-m", f"Merge {name}", commit)
    if code != 0 and not workspace.is_merging:
        raise Refusal(
            Code.BASE_LACKS_BLOCKERS,
            f"{workspace.task} needs what is new in {name}, and git would not merge that{job.quote(out + err)}",
            hint=shlex.join(["git", "-C", workspace.path, "status"]),
        )
    if code != 0:
        job.reporter.note(f"{name} has been merged in, with conflicts. Resolve them, and commit the merge")
        return
    if (workspace.folder / ".gitmodules").exists():
        job.git.run("submodule", "--quiet", "update", "--init", "--recursive")
    with hook_output.noted(job):
        setup_cache.catch_up(job, head, lookups.head(git_dir, workspace.id) or head)


def _is_all_uncommitted(session: Session, branch: TaskBranch) -> bool:
    workspace = branch.workspace
    if workspace is None or workspace.commit != branch.tip or not workspace.intact or branch.has_commits():
        return False
    return bool(hook_output.find_work(session.job(workspace)).unsaved)


def _recorded_commits(blocker: Task, *, has_branch: bool) -> list[str]:
    delivery = blocker.delivery
    if delivery is None or (has_branch and not blocker.merged):
        return []
    return [commit for commit in (delivery.merge_commit, delivery.commit) if commit]


def _fetch(session: Session, repository: Repository) -> None:
    config = session.configs.of(repository).workspace
    remote, _ = bases.on_remote(repository, "", config.base)
    git = replace(Git().of(repository), on_tick=session.reporter.tick, timeout=config.timeout)
    # If the remote is out of reach, the commit stays unknown here, like one of another repository.
    with suppress(Refusal):
        bases.fetch(git, [remote])
