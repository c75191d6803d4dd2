"""Verifiers: workspaces of no task, in which commits are built and verified. They are kept between uses."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace

from commission.core.model.records import Project
from commission.orchestrator.context import drafts
from commission.orchestrator.context.session import Session
from commission.orchestrator.lifecycle import spares
from commission.orchestrator.supervision import daemon, teardown
from commission.refusal import Code, Refusal, task_command
from commission.text.wording import first_few
from commission.workspace.git import unsaved_work
from commission.workspace.git.command import Git
from commission.workspace.job import HookFailed, Job
from commission.workspace.provision import clean_checkout, hooks
from commission.workspace.state import files
from commission.workspace.state.records import Phase, Workspace

_MOST_NAMED = 50
# These say something of the machine, and nothing of the commit that was being prepared.
_NOT_A_VERDICT = (Code.DISK_FULL, Code.BAD_CONFIG, Code.BAD_PROVIDER, Code.PORT_TAKEN, Code.CANNOT_START)


class Verifier:
    """One command's use of a verifier. It takes one only when it first needs it, and gives it back at `close`."""

    def __init__(self, session: Session, project: Project, on_tick: Callable[[], object]) -> None:
        self._session, self._project, self._on_tick = session, project, on_tick
        self._id: str | None = None
        self._locks = ExitStack()
        self._is_clear = False

    def checkout(self, commit: str) -> Git:
        """A `Git` that runs git's hooks in a clean worktree. One that has to be made starts at `commit`."""
        job = self._clear_job(commit)
        if not job.workspace.born_ns:
            # Squashing and merging run git's commit hooks, which may need what `setup` installs.
            try:
                self._or_drop(lambda: clean_checkout.create(job, with_setup=job.config.land != "rebase"))
            except HookFailed:
                job = self._clear_job(commit)
                self._or_drop(lambda: clean_checkout.create(job, with_setup=False))
            self._is_clear = not job.recall("setup")
            job = self._clear_job(commit)
        return job.git_with_hooks

    def distrust(self) -> None:
        """Have the worktree cleared before its next use, since something has failed in it."""
        self._is_clear = False

    def verify(
        self, commit: str, tasks: Sequence[str], branch: str, watch: Callable[[], object] = lambda: None
    ) -> Refusal | None:
        """Run the `verify` hooks on a clean checkout of a commit. Return why it fails, or None if it passes.

        The output goes to the log of the last task, whose branch is `branch`. `watch` is called while the hooks
        run, and may raise to stop them.
        """
        job = self._clear_job(commit)
        job.logs_for, self._is_clear = tasks[-1], False
        variables = {
            "COMMISSION_TASK": tasks[-1],
            "COMMISSION_TASKS": " ".join(tasks),
            "COMMISSION_BRANCH": branch,
        }
        try:
            self._or_drop(lambda: clean_checkout.prepare(job, commit))
            try:
                job.on_tick = lambda: (self._on_tick(), watch())
                _run_hooks(job, variables)
            finally:
                job.on_tick = None
                self._or_drop(lambda: clean_checkout.release(job))
        except Refusal as refusal:
            if refusal.code in _NOT_A_VERDICT:
                raise
            return refusal
        return None

    def close(self) -> None:
        if self._id:
            # Unlock before the record is saved, or a command that sees it free could find it locked.
            with self._session.state.edit() as records:
                records[self._id] = replace(records[self._id], phase=Phase.SPARE, since=time.time())
                self._locks.close()
            self._id = None

    def _clear_job(self, commit: str) -> Job:
        """The job of a verifier that holds nothing of its last use. One that is new has no worktree yet."""
        while True:
            job = self._job(self._session.state.all()[self._id] if self._id else self._take(commit))
            if self._is_clear or not job.workspace.born_ns:
                return job
            try:
                if not job.workspace.ready_ns:
                    clean_checkout.take_over_spare(job)
                clean_checkout.clear(job)
                clean_checkout.outwait_caches(job)
                self._is_clear = True
            except (clean_checkout.Spoilt, Refusal, OSError):
                self._drop()

    def _take(self, commit: str) -> Workspace:
        """Lock a verifier that is free, or else a spare, or else the record of a new one."""
        session = self._session
        draft = drafts.new(session, self._project)
        with session.state.edit() as records:
            usable = [
                each for each in records.values() if each.phase is Phase.SPARE and spares.fits(each, draft)
            ]
            for found in [*sorted(usable, key=lambda each: (not each.verifier, -each.since)), draft]:
                if (lock := session.state.lock(found.id)).acquire(wait=False):
                    break
            self._locks.enter_context(lock)
            workspace = replace(
                found,
                phase=Phase.REFRESHING,
                verifier=True,
                commit=commit if found is draft else found.commit,
                slug=f"verify{found.id.replace('-', '')}",
                actor="commission",
            )
            records[workspace.id] = workspace
        self._id, self._is_clear = workspace.id, False
        if found is not draft and not found.verifier:
            daemon.announce(session, workspace.repository)
        return workspace

    def _job(self, workspace: Workspace) -> Job:
        job = self._session.job(workspace)
        return replace(job, environ=_without_task_folders(self._session, workspace), on_tick=self._on_tick)

    def _or_drop(self, work: Callable[[], None]) -> None:
        try:
            work()
        except BaseException:
            self._drop()
            raise

    def _drop(self) -> None:
        session, workspace_id = self._session, self._id
        assert workspace_id
        self._id = None
        with self._locks:
            teardown.finish(session, self._job(session.state.all()[workspace_id]))


def _run_hooks(job: Job, variables: dict[str, str]) -> None:
    started_ns = unsaved_work.stamp(job.workspace)
    for hook in job.config.hooks.verify:
        hooks.run(job, "verify", hook, variables)
    if altered := clean_checkout.altered_since(job, started_ns):
        raise Refusal(
            Code.UNSAVED_WORK,
            "the verify hooks changed tracked files, so what passed is not what was committed."
            " Run them in the workspace, commit what they change, and try again",
            missing=first_few([f"changed: {path}" for path in altered], _MOST_NAMED),
            hint=task_command("workspace logs", job.logs_for),
        )


def _without_task_folders(session: Session, verifier: Workspace) -> dict[str, str]:
    """The caller's environment, without what leads into a task's workspace, such as its active virtualenv."""
    environ, records = dict(os.environ), session.state.all()
    for each in records.values():
        if each.task:
            for path in (each.path, f"{each.folder.with_name(files.name_for(each.task))}/"):
                into = verifier.path + "/" * path.endswith("/")
                environ = {name: value.replace(path, into) for name, value in environ.items()}
    return environ
