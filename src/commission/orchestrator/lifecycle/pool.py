"""Spares: worktrees that are checked out and set up before any task asks for one."""

import os
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path

from commission import daemon_socket
from commission.core.model.records import Project
from commission.host.locks import Lock
from commission.orchestrator.context import drafts
from commission.orchestrator.context.session import Session
from commission.orchestrator.context.storage import repository_of
from commission.orchestrator.lifecycle import pool_size
from commission.orchestrator.supervision import daemon, recovery, teardown
from commission.refusal import Refusal
from commission.workspace import occupants
from commission.workspace.contract import Provider
from commission.workspace.git import bases
from commission.workspace.job import Job, log_path
from commission.workspace.output import logfile
from commission.workspace.output.reporter import Reporter
from commission.workspace.provision import chain, movable_output, seals
from commission.workspace.state import files, used_trees
from commission.workspace.state.records import Phase, Workspace

LIFETIME = 24 * 3600.0
# Seconds in which a spare that needs no change is refreshed.
_SHORT_REFRESH = 0.25
# Seconds in which whoever ran `down` from inside the workspace has left it, if they are going to.
_LEAVING = 0.3
# A used tree that nobody has recycled for this many seconds is deleted, since it holds its last task's secrets.
_LONGEST_USED = 60.0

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

    def work_left(spare: Workspace) -> tuple[int, bool, float]:
        # Among equals the newest goes first, so that those which demand no longer needs grow idle.
        return -len(spare.steps), spare.commit != draft.commit, -spare.since

    for spare in sorted(_fitting(records.values(), draft), key=work_left):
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
                _help_along(session, _fitting(session.state.all().values(), draft))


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
    return bool(phases) and Phase.SPARE not in phases


def await_recycling(session: Session) -> None:
    """Wait until no used tree is left. What was written to one too late has then been kept, or is being swept."""
    awaited = {each.id for each in session.state.all().values() if _is_being_recycled(each)}
    while left := [
        each for each in session.state.all().values() if each.id in awaited and _is_being_recycled(each)
    ]:
        _help_along(session, left)


def _is_being_recycled(spare: Workspace) -> bool:
    return spare.recycled and not spare.sealed_ns and spare.phase is not Phase.REMOVING


def _help_along(session: Session, awaited: list[Workspace]) -> None:
    """Recycle a used tree that the daemon has not begun on, or else wait a moment."""
    if not any(recycle(session, each.id) for each in awaited if each.phase is Phase.USED):
        time.sleep(0.002)
        session.reporter.tick()
        recovery.recover(session)


def takes_back(session: Session, workspace: Workspace) -> bool:
    """Whether the pool wants the folder of a workspace that goes down."""
    # An agent that we cannot see, as from inside a sandbox, may still stand in it.
    if workspace.agent and workspace.agent.process and workspace.agent.process.out_of_reach:
        return False
    return pool_size.takes_back(session, workspace, len(_fitting(session.state.all().values(), workspace)))


def has_wrong_size(session: Session, draft: Workspace) -> bool:
    pooled = _fitting(session.state.all().values(), draft)
    return pool_size.lacks_one(session, draft, len(pooled)) or bool(pool_size.surplus(session, draft, pooled))


def recycle(session: Session, spare_id: str, *, replace_if_in_use: bool = True) -> bool:
    """Make a spare of a used tree, with the steps that come before `setup`. Return False if someone else was quicker.

    A tree that is still in use is deleted, and a new checkout takes its place. If that fails, the pool has one less.
    """
    with ExitStack() as stack:
        if not _borrow(session, spare_id, Phase.REFRESHING, stack, only=[Phase.USED]):
            return False
        used = session.state.all()[spare_id]
        job = replace(session.job(used), reporter=Reporter())
        try:
            patience = _LEAVING if replace_if_in_use else 0.0
            if occupants.stay_in(
                used_trees.path_for(used), used_trees.checked_out_at(used), session.home, patience
            ):
                if not replace_if_in_use:
                    teardown.finish(session, job)
                    return True
                used_trees.discard(used)
            start = bases.default(used.repository, job.config.base)
            job.update(base=start.name, commit=start.commit)
            ahead = [step for step in chain.plan(job) if step.ahead]
            steps = list(takewhile(lambda step: step.name != "setup", ahead))
            if steps != ahead:
                movable_output.rescue(job)
            seals.prepare_spare(job, steps)
        except BaseException as error:
            teardown.finish(session, job)
            if not isinstance(error, Refusal):
                raise
            session.reporter.note(f"a spare could not be made: {error.message}")
            return True
        _return(job, stack)
    daemon_socket.notify(session.home, (daemon.SET_UP, used.repository.git_dir) if steps != ahead else ())
    return True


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
    """Refresh the project's spares, and build or drop some until the pool has the right size."""
    repository = repository_of(project)
    session.configs.trusted(repository)
    with lock(session, project):
        recovery.recover(session)
        await_recycling(session)
        draft = drafts.new(session, project)
        pooled = _fitting(session.state.all().values(), draft)
        surplus = pool_size.surplus(session, draft, pooled)
        for spare in spares(session):
            is_unwanted = spare in surplus or not fits(spare, draft)
            if spare.repository == repository and is_unwanted and not spare.verifier:
                drop(session, spare.id)
        if pool_size.steady(session, draft):
            steps = [step for step in chain.plan(session.job(draft)) if step.ahead]
            for spare in pooled:
                _refresh(session, spare.id, draft, steps)
            while pool_size.lacks_one(session, draft, len(_fitting(session.state.all().values(), draft))):
                _build(session, drafts.new(session, project), steps)
        for spare in _fitting(session.state.all().values(), draft):
            _settle_index(session, spare)
        return Pool(project.name, [each.path for each in _fitting(session.state.all().values(), draft)])


def lock(session: Session, project: Project) -> Lock:
    return session.state.lock(f"pool-{project.key}")


def spares(session: Session) -> list[Workspace]:
    return [each for each in session.state.all().values() if each.phase in (Phase.USED, Phase.SPARE)]


def used(session: Session) -> list[Workspace]:
    return [each for each in session.state.all().values() if each.phase is Phase.USED]


def is_watched(workspace: Workspace) -> bool:
    """Whether the daemon watches a worktree's files. It goes on doing so from a spare to a workspace and back."""
    return not workspace.verifier and (workspace.phase is not Phase.REMOVING or bool(workspace.successor))


def expired(session: Session) -> list[Workspace]:
    return [each for each in spares(session) if time.time() - each.since > LIFETIME]


def unwanted(session: Session) -> list[Workspace]:
    """The spares that have grown idle. On a disk that is short, the least wanted one: that may be enough."""
    records = session.state.all().values()
    found = [each for each in used(session) if time.time() - each.since > _LONGEST_USED]
    pooled = [each for each in spares(session) if not each.verifier]
    for one in {(each.repository, each.folder.parent): each for each in pooled}.values():
        members, is_short = _fitting(records, one), pool_size.is_disk_short(one)
        if is_short or any(map(pool_size.is_idle, members)):
            session.configs.forget()
            with suppress(Refusal):
                found += pool_size.surplus(session, one, members)[-1 if is_short else 0 :]
    return found


def drop(session: Session, spare_id: str) -> None:
    with ExitStack() as stack:
        if job := _borrow(session, spare_id, Phase.REMOVING, stack, only=[Phase.USED, Phase.SPARE]):
            teardown.finish(session, job)


def fits(workspace: Workspace, draft: Workspace) -> bool:
    """Whether a worktree is of the draft's repository, and in the folder where the draft's would be."""
    return workspace.repository == draft.repository and os.path.dirname(workspace.path) == os.path.dirname(
        draft.path
    )


def _fitting(records: Iterable[Workspace], draft: Workspace) -> list[Workspace]:
    phases = (Phase.USED, Phase.REFRESHING, Phase.SPARE)
    return [each for each in records if each.phase in phases and not each.verifier and fits(each, draft)]


def _borrow(
    session: Session, spare_id: str, phase: Phase, stack: ExitStack, only: Collection[Phase] = (Phase.SPARE,)
) -> Job | None:
    """Take a spare out of the pool, unless an `up` was quicker."""
    with session.state.edit() as records:
        spare, held = records.get(spare_id), session.state.lock(spare_id)
        if spare is None or spare.phase not in only or not held.acquire(wait=False):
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
    before = files.signature(Path(spare.admin, "index"))
    if not before or before[1] < _WORTH_REFRESHING or not session.job(spare).recall("racy"):
        return
    time.sleep(min(_RACY_GIT_SECONDS, max(0.0, before[2] // 10**9 + _RACY_GIT_SECONDS + 0.02 - time.time())))
    with ExitStack() as stack:
        if job := _borrow(session, spare.id, Phase.REFRESHING, stack):
            job.git.attempt("update-index", "-q", "--refresh", "--force-write-index")
            job.remember("racy", False)
            seals.note_index(job)
            _return(job, stack)
