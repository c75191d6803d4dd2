"""Taking a workspace down without losing work."""

import os
import shlex
from dataclasses import dataclass

from commission import daemon_socket
from commission.orchestrator.context import lookup
from commission.orchestrator.context.session import Session
from commission.orchestrator.lifecycle import recycling
from commission.orchestrator.supervision import teardown
from commission.refusal import Code, Refusal, command, task_command
from commission.text.wording import counted, first_few
from commission.workspace import processes
from commission.workspace.config import trust
from commission.workspace.config.known_secrets import KnownSecrets
from commission.workspace.git import bases, branches, patches, unsaved_work
from commission.workspace.git.unsaved_work import UnsavedWork
from commission.workspace.job import Job
from commission.workspace.merge import secret_scan
from commission.workspace.provision import hook_output, hooks, kept
from commission.workspace.state import records
from commission.workspace.state.records import Phase

_MOST_NAMED = 50


@dataclass(frozen=True)
class Removed:
    task: str
    # None if the task was finished, and its workspace was gone already.
    path: str | None = None
    branch: str | None = None
    branch_kept: bool = False
    # What was saved, and the folder that holds it.
    kept: tuple[str, ...] = ()
    kept_in: str | None = None


def down(session: Session, task_id: str | None, *, force: bool = False) -> Removed:
    """Take a task's workspace down. Unsaved work is refused, or with `force` is set aside as kept work."""
    task = session.tasks.authorize(session.here.task_id(task_id), "take down")
    found = session.state.for_task(task.id)
    if found:
        if processes.workspace_in(os.environ) == found.id and found.unsettled:
            raise Refusal(
                Code.USAGE, "a hook cannot take its own workspace down", hint=command("workspace list")
            )
        with session.state.lock(found.id):
            # Anything may have happened while we waited for the lock.
            task, workspace = session.tasks.authorize(task.id, "take down"), session.state.all().get(found.id)
            if workspace and workspace.phase is Phase.READY:
                return take_down(session, session.job(workspace), force=force)
    # The daemon clears finished tasks' workspaces away, and may have been quicker.
    if task.status.finished:
        return Removed(task.id)
    raise lookup.no_workspace(task)


def take_down(session: Session, job: Job, *, force: bool = False, keep_claim: bool = False) -> Removed:
    """Take down the job's workspace. The caller must have been authorized, and must hold the workspace's lock."""
    workspace = job.workspace
    commands = trust.commands(session.configs.of(workspace.repository), only=teardown.HOOKS)
    if not force:
        trust.require(session.home, workspace.repository, commands)
        if not workspace.deleted:
            lookup.require_intact(workspace)
    lease_state = session.tasks.lease_states([workspace.task]).get(workspace.task)

    found, checked_ns = _check(job, force)
    ran = _pre_down(job, force, trusted=not trust.untrusted(session.home, workspace.repository, commands))
    if processes.stop(lambda: processes.of_workspace(job.workspace)) or ran:
        found, checked_ns = _check(job, force)
    found.ignored.extend(
        name for name in _env_files_that_the_gate_needs(session, job) if name not in found.ignored
    )
    names = found.unsaved + [f"ignored: {path}" for path in found.ignored]
    record = kept.describe(job.workspace, found)
    saved = str(record.folder(session.home)) if names else None
    if names:
        with job.reporter.step("keep", counted(len(names), "item")):
            kept.keep(job, record, found)
    if checked_ns:
        kept.order_sweep(job, record, checked_ns)

    # If the command crashes after this write, the next command finishes the removal instead of undoing it.
    claim = lease_state.claim if lease_state else workspace.claim
    successor = records.new_id() if checked_ns and recycling.takes_back(session, workspace) else ""
    job.update(
        phase=Phase.REMOVING,
        pending_hooks=("post_down",),
        ends_claim=not keep_claim,
        claim=claim,
        busy="",
        successor=successor,
    )
    teardown.finish(session, job, processes_stopped=True)
    if not daemon_socket.notify(session.home) and successor:
        recycling.recycle(session, successor, replace_if_in_use=False)
    stays = branches.tip(workspace.repository, workspace.branch) is not None
    return Removed(workspace.task, workspace.path, workspace.branch, stays, tuple(names), saved)


def after_merge(session: Session, job: Job) -> bool:
    """Take down a workspace that was clean before its work was merged. Return whether it was removed."""
    try:
        try:
            take_down(session, job)
        except Refusal as refusal:
            if refusal.code is not Code.UNSAVED_WORK:
                raise
            # Hooks have left files behind, or someone has started on something new. Either is kept.
            kept_in = take_down(session, job, force=True).kept_in
            job.reporter.note(f"files that appeared meanwhile are kept in {kept_in}")
    except Refusal as refusal:
        job.reporter.note(f"the workspace stays: {refusal.message}")
        return False
    return True


def _env_files_that_the_gate_needs(session: Session, job: Job) -> list[str]:
    """The workspace's env files, if its branch holds a secret that is known only from them, such as a hook's."""
    workspace = job.workspace
    repository = workspace.repository
    names = [name for name in workspace.env_files if (workspace.folder / name).is_file()]
    if not names:
        return []
    elsewhere = session.known_secrets(repository, None, workspace.slug).names
    everywhere = session.known_secrets(repository, workspace.task, workspace.slug).names
    only_here = {form: name for form, name in everywhere.items() if form not in elsewhere}
    tip = branches.tip(repository, workspace.branch) if only_here else None
    if not tip or tip == workspace.landed:
        return []
    fork = patches.fork_point(repository.git_dir, bases.tips(repository.git_dir, workspace.base), tip)
    return names if fork and secret_scan.find(job.main_git, KnownSecrets(only_here), fork, tip) else []


def _check(job: Job, force: bool) -> tuple[UnsavedWork, int]:
    """Return the unsaved work, and the time on the file system's clock from which a change may have been missed."""
    workspace = job.workspace
    started_ns = unsaved_work.stamp(workspace, wait=False) if workspace.intact else 0
    with job.reporter.step("check") as step:
        found = hook_output.find_work(job)
        unsaved = found.unsaved
        step.detail = "unsaved work" if unsaved else "nothing unsaved"
        if unsaved and not force:
            raise Refusal(
                Code.UNSAVED_WORK,
                f"{workspace.task} has work that is not committed, in {shlex.quote(workspace.path)}. "
                "Commit it, or have it set aside",
                missing=first_few(unsaved, _MOST_NAMED),
                hint=task_command("workspace down", workspace.task, force=True),
            )
    return found, started_ns


def _pre_down(job: Job, force: bool, *, trusted: bool) -> bool:
    """Run the `pre_down` hooks, and return whether any ran. With `force`, a failing hook is only reported."""
    if not job.config.hooks.pre_down:
        return False
    if not trusted or not job.workspace.folder.is_dir():
        job.reporter.note("the pre_down hooks were not run")
        return False
    job.update(busy=os.urandom(4).hex())
    try:
        for hook in job.config.hooks.pre_down:
            try:
                with hook_output.noted(job):
                    hooks.run(job, "pre_down", hook)
            except Refusal as refusal:
                if not force:
                    raise
                job.reporter.note(refusal.message)
    finally:
        job.update(busy="")
    return True
