"""Spares: worktrees that are checked out and set up before any task asks for one."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from commission import daemon_socket
from commission.core.model.records import Project
from commission.host.locks import Lock
from commission.orchestrator.context import drafts
from commission.orchestrator.context.session import Session
from commission.orchestrator.context.storage import repository_of
from commission.orchestrator.supervision import daemon, fleet_registry, recovery, teardown
from commission.workspace.config.schema import MOST_SPARES
from commission.workspace.contract import Provider
from commission.workspace.job import Job, log_path
from commission.workspace.output import logfile
from commission.workspace.provision import chain, seals
from commission.workspace.state import files
from commission.workspace.state.records import Phase, Workspace

LIFETIME = 24 * 3600.0
# Seconds in which a spare that needs no change is refreshed.
_SHORT_REFRESH = 0.25

# git trusts an index entry only if the index was written in a later second than the file.
_RACY_GIT_SECONDS = 1.0
# With an index smaller than this many bytes, letting git reread the files costs less than waiting a second.
_WORTH_REFRESHING = 50_000


@dataclass(frozen=True)
class Pool:
    project: str
    spares: list[str]


def adopt(
    session: Session, records: dict[str, Workspace], draft: Workspace, stack: ExitStack
) -> Workspace | None:
    """Lock a spare, and return the draft with that spare's worktree. None if no fitting spare is free.

    The caller holds the state file's lock.
    """
    for spare in sorted(_fitting(records.values(), draft), key=lambda each: each.commit != draft.commit):
        held = session.state.lock(spare.id)
        if spare.phase is Phase.SPARE and held.acquire(wait=False):
            stack.enter_context(held)
            done = ("id", "path", "steps", "ports", "secret_files", "born_ns", "sealed_ns", "strays")
            return replace(draft, warm=True, **{name: getattr(spare, name) for name in done})
    return None


def await_refresh(session: Session, draft: Workspace) -> None:
    """Wait for a spare that is being refreshed, if none is ready. That is faster than making a new worktree."""
    if _is_worth_waiting(session.state.all().values(), draft):
        with session.reporter.step("wait", "a spare is being brought up to date"):
            while _is_worth_waiting(session.state.all().values(), draft):
                time.sleep(0.005)
                session.reporter.tick()
                recovery.recover(session)


@contextmanager
def records_at_rest(session: Session, draft: Workspace) -> Iterator[dict[str, Workspace]]:
    """Edit the records once a refresh that has only just begun is over. The task is claimed, so the wait is short."""
    deadline = time.monotonic() + _SHORT_REFRESH
    while True:
        with session.state.edit() as records:
            if not _is_worth_waiting(records.values(), draft) or time.monotonic() > deadline:
                yield records
                return
        time.sleep(0.002)


def _is_worth_waiting(records: Iterable[Workspace], draft: Workspace) -> bool:
    phases = {each.phase for each in _fitting(records, draft)}
    return Phase.REFRESHING in phases and Phase.SPARE not in phases


def inherit_log(job: Job) -> None:
    """Move what was logged while the workspace was a spare into its task's log."""
    path = log_path(job.home, job.workspace.id)
    if os.path.exists(path):
        with closing(job.log()) as log:
            for chunk in logfile.read(path):
                log.write(chunk)
        logfile.remove(path)


def warm(session: Session) -> Pool:
    project = session.tasks.own_project()
    full = fill(session, project)
    daemon.announce(session, repository_of(project), refill_now=False)
    return full


def fill(session: Session, project: Project) -> Pool:
    """Refresh the project's spares, and build or drop some until the pool has the right size.

    That is the configured size, or the number of agents in the project's fleets if that is larger. A pool of
    size 0 stays empty.
    """
    repository = repository_of(project)
    config = session.configs.trusted(repository)
    with lock(session, project):
        recovery.recover(session)
        draft = drafts.new(session, project)
        fleets = sum(each.agents for each in fleet_registry.living(session.home, repository.git_dir))
        size = config.workspace.pool and min(MOST_SPARES, max(config.workspace.pool, fleets))
        keeping = [each.id for each in _fitting(session.state.all().values(), draft)][:size]
        for spare in spares(session):
            if spare.repository == repository and spare.id not in keeping and not spare.verifier:
                drop(session, spare.id)
        if size:
            steps = [step for step in chain.plan(session.job(draft)) if step.ahead]
            for spare_id in keeping:
                _refresh(session, spare_id, draft, steps)
            while len(_fitting(session.state.all().values(), draft)) < size:
                _build(session, drafts.new(session, project), steps)
        for spare in _fitting(session.state.all().values(), draft):
            _settle_index(session, spare)
        return Pool(project.name, [each.path for each in _fitting(session.state.all().values(), draft)])


def lock(session: Session, project: Project) -> Lock:
    return session.state.lock(f"pool-{project.key}")


def spares(session: Session) -> list[Workspace]:
    return [each for each in session.state.all().values() if each.phase is Phase.SPARE]


def is_watched(workspace: Workspace) -> bool:
    """Whether the daemon watches a worktree's files. It goes on doing so while a spare becomes a workspace."""
    if workspace.verifier or workspace.phase in (Phase.BUILDING, Phase.REMOVING):
        return False
    return workspace.warm or workspace.phase is not Phase.PREPARING


def expired(session: Session) -> list[Workspace]:
    return [each for each in spares(session) if time.time() - each.since > LIFETIME]


def drop(session: Session, spare_id: str) -> None:
    with ExitStack() as stack:
        if job := _borrow(session, spare_id, Phase.REMOVING, stack):
            teardown.finish(session, job)


def fits(workspace: Workspace, draft: Workspace) -> bool:
    """Whether a worktree is of the draft's repository, and in the folder where the draft's would be."""
    return workspace.repository == draft.repository and os.path.dirname(workspace.path) == os.path.dirname(
        draft.path
    )


def _fitting(records: Iterable[Workspace], draft: Workspace) -> list[Workspace]:
    pooled = (each for each in records if each.phase in (Phase.SPARE, Phase.REFRESHING) and not each.verifier)
    return [each for each in pooled if fits(each, draft)]


def _borrow(session: Session, spare_id: str, phase: Phase, stack: ExitStack) -> Job | None:
    """Take a spare out of the pool, unless an `up` was quicker."""
    with session.state.edit() as records:
        spare, held = records.get(spare_id), session.state.lock(spare_id)
        if spare is None or spare.phase is not Phase.SPARE or not held.acquire(wait=False):
            return None
        stack.enter_context(held)
        records[spare_id] = replace(spare, phase=phase)
        return session.job(records[spare_id])


def _return(job: Job, stack: ExitStack) -> None:
    # Unlock before the record is saved, or an `up` that sees the spare could find it locked and skip it.
    with job.state.edit() as records:
        records[job.workspace.id] = replace(records[job.workspace.id], phase=Phase.SPARE)
        stack.close()


def _refresh(session: Session, spare_id: str, draft: Workspace, steps: list[Provider]) -> None:
    with ExitStack() as stack:
        if job := _borrow(session, spare_id, Phase.REFRESHING, stack):
            job.update(base=draft.base, commit=draft.commit)
            _prepare(session, job, steps, stack)


def _build(session: Session, draft: Workspace, steps: list[Provider]) -> None:
    with ExitStack() as stack:
        stack.enter_context(session.state.lock(draft.id))
        with session.state.edit() as records:
            records[draft.id] = draft
        _prepare(session, session.job(draft), steps, stack)


def _prepare(session: Session, job: Job, steps: list[Provider], stack: ExitStack) -> None:
    try:
        seals.prepare_spare(job, steps)
    except BaseException:
        teardown.finish(session, job)
        raise
    _return(job, stack)
    # The daemon looks the spare over, so that `up` need not.
    daemon_socket.notify(session.home)


def _settle_index(session: Session, spare: Workspace) -> None:
    """Write a spare's index again once its checkout is a second old, or each `git status` reads every file."""
    index = Path(spare.admin, "index")
    before = files.signature(index)
    if not before or before[1] < _WORTH_REFRESHING or session.job(spare).recall("settled") == before:
        return
    time.sleep(min(_RACY_GIT_SECONDS, max(0.0, before[2] // 10**9 + _RACY_GIT_SECONDS + 0.02 - time.time())))
    with ExitStack() as stack:
        if job := _borrow(session, spare.id, Phase.REFRESHING, stack):
            job.git.attempt("update-index", "-q", "--refresh", "--force-write-index")
            job.remember("settled", files.signature(index))
            seals.note_index(job)
            _return(job, stack)
