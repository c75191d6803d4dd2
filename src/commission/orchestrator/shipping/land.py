"""`land`: a local merge queue. It never pushes."""

import shlex
from dataclasses import dataclass, replace

from commission.core.model import refusals
from commission.core.model.enums import Status
from commission.core.model.records import Task
from commission.host import client_process
from commission.orchestrator.context import lookup
from commission.orchestrator.context.session import Session
from commission.orchestrator.context.storage import repository_of
from commission.orchestrator.lifecycle import down
from commission.orchestrator.shipping import checks
from commission.orchestrator.supervision import finish_landing
from commission.refusal import Code, Refusal, task_command
from commission.workspace.git import bases, lookups, merge_detection
from commission.workspace.git.command import Git
from commission.workspace.job import Job
from commission.workspace.merge import integrate
from commission.workspace.state.records import Landing

# How often to try when the base keeps moving. While we hold its lock, only commits made by hand can move it.
_MOST_ROUNDS = 20


@dataclass(frozen=True)
class Landed:
    task: str
    status: Status
    base: str | None
    # The commit that brought the work into the base.
    commit: str | None
    # False if the task had landed before, and nothing was left to do.
    changed: bool
    removed: bool


def land(session: Session, task_id: str | None, *, into: str | None = None) -> Landed:
    """Verify the task's branch on top of its base, move the base there, finish the task and take it down."""
    task = session.tasks.show(session.here.task_id(task_id))
    if task.delivery and task.merged and not lookup.branch(session, task):
        return Landed(task.id, task.status, None, task.delivery.merge_commit, changed=False, removed=True)
    if task.status is Status.CANCELLED:
        refusals.require_unfinished(task, "be landed")
    on_terminal = _may_ask_for_a_passphrase(session, task)
    with checks.opened(session, task) as job:
        ref = _target(job, into)
        if (
            task.delivery
            and lookups.head(job.workspace.repository.git_dir, job.workspace.id) == task.delivery.merge_commit
        ):
            # An earlier landing got as far as this, but did not take the workspace down.
            integrate.back_to_branch(job)
        tip = checks.clean_tip(job)
        landing = Landing(
            ref, session.actor.name, session.actor.model or "", verified=checks.verified_by(job)
        )
        if not (commit := _found_merged(session, job, ref, tip)):
            # Check before waiting for the lock and running hooks, so that a certain refusal comes at once.
            _require_landable(session, landing, task.id, tip)
            git = replace(job.git, hooks=True, terminal=on_terminal)
            with integrate.base_lock(job, ref):
                commit = _verify_and_merge(session, job, git, landing, task.title)
        job.on_tick = None
        job.update(base=ref)
        status = session.tasks.show(task.id).status
        removed = status is Status.DONE and down.after_merge(session, job)
        return Landed(task.id, status, bases.short(ref), commit, changed=True, removed=removed)


def _verify_and_merge(session: Session, job: Job, git: Git, landing: Landing, title: str) -> str:
    """Combine the branch with the base, verify the result, and fast-forward the base. Return the new commit.

    The caller holds the base's lock. If the base moves meanwhile, this starts over.
    """
    workspace, ref = job.workspace, landing.ref
    git_dir = workspace.repository.git_dir
    for _ in range(_MOST_ROUNDS):
        old, onto = lookups.resolve(git_dir, ref), bases.current(git_dir, ref)
        tip = lookups.head(git_dir, workspace.id)
        if not (old and onto and tip):
            raise _no_target(job, bases.short(ref))
        job.update(busy=checks.run_id(), landing=landing)
        try:
            result = integrate.combine(job, git, ref, onto.commit, tip, title)
            integrate.refresh(job, tip, result)
            checks.verify(job, result)
            tip = lookups.resolve(git_dir, f"refs/heads/{workspace.branch}") or tip
            _require_landable(session, landing, workspace.task, result)
            with client_process.undisturbed(), job.reporter.step("fast-forward", bases.short(ref)) as step:
                job.update(landing=replace(landing, result=result, tip=tip))
                if not integrate.fast_forward(job, ref, old, result):
                    step.detail = f"{bases.short(ref)} has moved meanwhile, so once more"
        finally:
            job.on_tick, on_tick = None, job.on_tick
            arrived = finish_landing.conclude(session, job)
            job.on_tick = on_tick
        if arrived:
            return result
    message = f"{bases.short(ref)} moved {_MOST_ROUNDS} times while {workspace.task} was being verified"
    raise Refusal(Code.CHECKOUT_IN_THE_WAY, message, hint=task_command("workspace land", workspace.task))


def _require_landable(session: Session, landing: Landing, task: str, commit: str) -> None:
    session.tasks.require_landable(task, finish_landing.evidence(commit, landing.verified))


def _found_merged(session: Session, job: Job, ref: str, tip: str) -> str | None:
    """If the base already has the branch's work, finish the task and return the commit that merged it.

    Return None if the work has yet to be merged. Refuse a branch that has no commits of its own.
    """
    workspace = job.workspace
    git_dir = workspace.repository.git_dir
    base = lookups.resolve(git_dir, ref)
    assert base
    own = session.tasks.was_submitted(workspace.task, tip)
    commit = merge_detection.merged_as(job.main_git, git_dir, base, workspace.branch, tip, own=own)
    if commit:
        session.tasks.record_merged(workspace.task, finish_landing.evidence(commit, ""), tip, commit)
    elif merge_detection.any_contains(git_dir, bases.tips(git_dir, ref), tip):
        raise checks.no_commits(job)
    return commit


def _target(job: Job, into: str | None) -> str:
    """Return the full ref of the local branch to land on."""
    workspace = job.workspace
    git_dir, ref = workspace.repository.git_dir, workspace.base if into is None else f"refs/heads/{into}"
    if ref.startswith("refs/remotes/"):
        ref = f"refs/heads/{ref.split('/', 3)[-1]}"
    elif into is None and ref.startswith("refs/heads/") and not lookups.resolve(git_dir, ref):
        # The workspace was started from another task's branch, which has landed since.
        ref = bases.default(workspace.repository, job.config.base).name
    if (
        not ref.startswith("refs/heads/")
        or ref == f"refs/heads/{workspace.branch}"
        or not lookups.resolve(git_dir, ref)
    ):
        raise _no_target(job, bases.short(ref))
    return ref


def _no_target(job: Job, name: str) -> Refusal:
    return Refusal(
        Code.BAD_REF,
        f"{job.workspace.task} cannot land on {name}, which is no other local branch. Name one with --into",
        hint=shlex.join(["git", "-C", job.workspace.repository.root, "branch"]),
    )


def _may_ask_for_a_passphrase(session: Session, task: Task) -> bool:
    if not client_process.has_terminal():
        return False
    repository = repository_of(session.tasks.project_of(task.id))
    if Git().of(repository).maybe("config", "--type=bool", "commit.gpgSign") != "true":
        return False
    client_process.require_own_process()
    return True
