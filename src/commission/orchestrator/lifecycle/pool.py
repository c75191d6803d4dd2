"""Spares: worktrees that are checked out and set up before any task asks for one."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from commission import daemon_socket
from commission.core.model.records import Project
from commission.host.locks import Lock
from commission.orchestrator.context import drafts
from commission.orchestrator.context.session import Session
from commission.orchestrator.context.storage import repository_of
from commission.orchestrator.lifecycle import pool_size, recycling, spares
from commission.orchestrator.supervision import daemon, recovery, teardown
from commission.refusal import Refusal
from commission.workspace.contract import Provider
from commission.workspace.job import Job, log_path
from commission.workspace.output import logfile
from commission.workspace.provision import chain, seals
from commission.workspace.state import files
from commission.workspace.state.records import Phase, Workspace

LIFETIME = 24 * 3600.0
# Seconds in which a spare that needs no change is refreshed.
_SHORT_REFRESH = 0.25
# While spares are left, a new one is built only after this many seconds. It would slow down the rest of a wave,
# and a workspace that goes down may take its place.
_WAVE = 2.0
# Seconds after which an `up` stops waiting for its turn, since the one before it may be stuck.
_LONGEST_TURN = 60.0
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

    for spare in sorted(spares.fitting(records.values(), draft), key=work_left):
        held = session.state.lock(spare.id)
        if spare.phase is Phase.SPARE and held.acquire(wait=False):
            stack.enter_context(held)
            done = ("id", "path", "steps", "ports", "secret_files", "born_ns", "sealed_ns", "strays")
            return replace(draft, warm=True, **{name: getattr(spare, name) for name in done})
    return None


@contextmanager
def awaited(session: Session, draft: Workspace) -> Iterator[None]:
    """Wait for a spare, if none is ready and that is faster than making a worktree. The caller then reserves its own.

    In a large repository only one `up` at a time makes one: several at once would all end late.
    """
    takes_turns = pool_size.is_large(draft) and pool_size.steady(session, draft) > 0
    turn = session.state.lock(f"checkout-{files.name_for(draft.project)}") if takes_turns else None

    deadline = time.monotonic() + _LONGEST_TURN

    def must_wait() -> bool:
        if turn and time.monotonic() > deadline:
            return False
        if turn and not turn.acquire(wait=False):
            return True
        records = session.state.all().values()
        is_busy = bool(turn) and any(_is_checking_out(each) and spares.fits(each, draft) for each in records)
        has_spare = any(each.phase is Phase.SPARE for each in spares.fitting(records, draft))
        return not has_spare and (is_busy or _is_worth_waiting(records, draft))

    try:
        if must_wait():
            with session.reporter.step("wait", "a spare is being made ready"):
                while must_wait():
                    recycling.help_along(session, spares.of_pool(session, draft))
        yield
    finally:
        if turn:
            turn.release()


def _is_checking_out(workspace: Workspace) -> bool:
    is_new = workspace.phase in (Phase.BUILDING, Phase.PREPARING) and not workspace.warm
    return is_new and set(workspace.steps) <= {"worktree"}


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
    phases = {each.phase for each in spares.fitting(records, draft)}
    return bool(phases) and Phase.SPARE not in phases


def refill_delay(session: Session, taken: Workspace) -> float | None:
    """In how many seconds the pool is to be resized, now that a workspace has come up. None if it need not be."""
    pooled = spares.of_pool(session, taken)
    if pool_size.surplus(session, taken, pooled):
        return 0.0
    if pool_size.lacks_one(session, taken, len(pooled)):
        return _WAVE if pooled else 0.0
    return None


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
    daemon.announce(session, repository_of(project), refill_in=None)
    return full


def fill(session: Session, project: Project) -> Pool:
    """Refresh the project's spares, and build or drop some until the pool has the right size."""
    repository = repository_of(project)
    session.configs.trusted(repository)
    with lock(session, project):
        recovery.recover(session)
        recycling.await_all(session, repository)
        draft = drafts.new(session, project)
        pooled = spares.of_pool(session, draft)
        surplus = pool_size.surplus(session, draft, pooled)
        for spare in spares.at_rest(session):
            is_unwanted = spare in surplus or not spares.fits(spare, draft)
            if spare.repository == repository and is_unwanted and not spare.verifier:
                spares.drop(session, spare.id)
        if pool_size.steady(session, draft):
            steps = [step for step in chain.plan(session.job(draft)) if step.ahead]
            for spare in pooled:
                _refresh(session, spare.id, draft, steps)
            while pool_size.lacks_one(session, draft, len(spares.of_pool(session, draft))):
                _build(session, drafts.new(session, project), steps)
        for spare in spares.of_pool(session, draft):
            _settle_index(session, spare)
        return Pool(project.name, [each.path for each in spares.of_pool(session, draft)])


def lock(session: Session, project: Project) -> Lock:
    return session.state.lock(f"pool-{project.key}")


def is_watched(workspace: Workspace) -> bool:
    """Whether the daemon watches a worktree's files. It goes on doing so from a spare to a workspace and back."""
    return not workspace.verifier and (workspace.phase is not Phase.REMOVING or bool(workspace.successor))


def expired(session: Session) -> list[Workspace]:
    return [each for each in spares.at_rest(session) if time.time() - each.since > LIFETIME]


def unwanted(session: Session) -> list[Workspace]:
    """The spares that have grown idle. On a disk that is short, the least wanted one: that may be enough."""
    records = session.state.all().values()
    found = [each for each in recycling.waiting(session) if time.time() - each.since > _LONGEST_USED]
    pooled = [each for each in spares.at_rest(session) if not each.verifier]
    for one in {(each.repository, each.folder.parent): each for each in pooled}.values():
        members, is_short = spares.fitting(records, one), pool_size.is_disk_short(one)
        if is_short or any(map(pool_size.is_idle, members)):
            session.configs.forget()
            with suppress(Refusal):
                found += pool_size.surplus(session, one, members)[-1 if is_short else 0 :]
    return found


def _refresh(session: Session, spare_id: str, draft: Workspace, steps: list[Provider]) -> None:
    with ExitStack() as stack:
        if job := spares.borrow(session, spare_id, Phase.REFRESHING, stack):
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
    spares.give_back(job, stack)
    # The daemon looks the spare over, so that `up` need not.
    daemon_socket.notify(session.home)


def _settle_index(session: Session, spare: Workspace) -> None:
    """Write a spare's index again once its checkout is a second old, or each `git status` reads every file."""
    before = files.signature(Path(spare.admin, "index"))
    if not before or before[1] < _WORTH_REFRESHING or not session.job(spare).recall("racy"):
        return
    time.sleep(min(_RACY_GIT_SECONDS, max(0.0, before[2] // 10**9 + _RACY_GIT_SECONDS + 0.02 - time.time())))
    with ExitStack() as stack:
        if job := spares.borrow(session, spare.id, Phase.REFRESHING, stack):
            job.git.attempt("update-index", "-q", "--refresh", "--force-write-index")
            job.remember("racy", False)
            seals.note_index(job)
            spares.give_back(job, stack)
