"""Driving one base's merge queue: build a batch, verify its tip, and move the base to what has passed.

Whoever waits on the queue drives it, under the base's lock. All that a driver must not forget is in the store,
so the next one goes on where one that died had stopped.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from commission.core.model.fleets import RedBase
from commission.core.model.records import Project
from commission.core.model.shipping import Merge, Objection, QueueEntry, QueueState
from commission.host import client_process
from commission.orchestrator.context import drafts
from commission.orchestrator.context.session import Session
from commission.orchestrator.context.storage import repository_of
from commission.orchestrator.lifecycle.verifiers import Verifier
from commission.orchestrator.shipping import base_checks, batches, clear_away
from commission.orchestrator.shipping.base_checks import BaseChecks, BaseIsRed
from commission.orchestrator.shipping.batches import Built
from commission.orchestrator.supervision import queue_recovery, recovery
from commission.refusal import Code, Refusal, command
from commission.text.wording import listed
from commission.workspace.git import bases, lookups
from commission.workspace.merge import base_move
from commission.workspace.state import files
from commission.workspace.state.records import Repository

# How often in a row the base may move under a batch. While we hold its lock, only commits made by hand move it.
_MOST_MOVES = 20
# Seconds between looks at whether a batch that is being verified can still land.
_WATCH_EVERY = 1.0


class _Outdated(BaseException):
    """The batch cannot land as it was built. No provider's error handling may catch this."""


def drive(
    session: Session,
    project: Project,
    base: str,
    *,
    until: Callable[[], bool] = lambda: False,
    on_tick: Callable[[], object] = lambda: None,
    terminal: bool = False,
) -> bool:
    """Land what waits for a base, until `until` says so or nothing more can be done. False if another drives it.

    With `terminal`, git may ask there for the passphrase of a signing key.
    """
    repository = repository_of(project)
    lock = base_move.lock(repository, base)
    if not lock.acquire(wait=False):
        return False
    with lock:
        queue_recovery.take_over(session, repository, project.key, base)
        # A driver that was killed leaves a verifier, in which hooks may still be running.
        recovery.recover(session, lambda workspace: workspace.verifier)
        with closing(Verifier(session, project, on_tick)) as verifier:
            driver = _Driver(session, project, base, verifier, on_tick, terminal)
            while not until() and driver.round():
                pass
    return True


def needs_a_driver(session: Session, project: Project) -> list[str]:
    """The bases for which something can be done, and that nobody drives."""
    repository, pending = repository_of(project), session.tasks.queued(project.key)
    found = []
    for base in dict.fromkeys(entry.base for entry in pending):
        if (lock := base_move.lock(repository, base)).acquire(wait=False):
            lock.release()
            if _worth_trying(session, repository, [entry for entry in pending if entry.base == base]):
                found.append(base)
    return found


def red_base(session: Session, repository: Repository, base: str) -> RedBase | None:
    """Describe a base if the commit that it is at is known to fail by itself."""
    current = bases.current(repository.git_dir, base)
    with suppress(Refusal):
        checks = BaseChecks(repository, session.configs.of(repository).workspace)
        if current and (failure := checks.known_failure(current.commit)):
            return RedBase(base, current.commit, failure)
    return None


def _worth_trying(
    session: Session, repository: Repository, entries: Sequence[QueueEntry]
) -> list[QueueEntry]:
    """The entries of one base, except those that have failed on the failing commit that it is still at."""
    red = (
        red_base(session, repository, entries[0].base) if any(entry.red_commit for entry in entries) else None
    )
    return [entry for entry in entries if not (red and entry.red_commit == red.commit)]


class _Driver:
    def __init__(
        self,
        session: Session,
        project: Project,
        base: str,
        verifier: Verifier,
        on_tick: Callable[[], object],
        terminal: bool,
    ) -> None:
        self._session, self._project, self._base, self._verifier = session, project, base, verifier
        self._on_tick, self._terminal = on_tick, terminal
        self._repository = repository_of(project)
        self._moves = 0
        # The commit that the base was moved to, until a task has failed on top of it.
        self._just_passed: str | None = None
        # Whether a batch has failed in a way that cannot be bisected, so that its entries are tried one by one.
        self._one_by_one = False

    def round(self) -> bool:
        """Take one batch as far as it goes. Returns False if there was nothing to try."""
        session = self._session
        # A landing, or a person, may have changed the config.
        session.configs.forget()
        pending = [entry for entry in session.tasks.queued(self._project.key) if entry.base == self._base]
        entries = _worth_trying(session, self._repository, pending)
        if not entries:
            return False
        try:
            self._attempt(entries)
        except _Outdated:
            pass
        except Refusal as refusal:
            # This is no task's own fault, and would stop any of them: an untrusted config, say, or a full disk.
            for entry in entries:
                session.tasks.refuse_entry(entry, Objection.of(refusal))
        finally:
            ours = session.tasks.entries_of([entry.task for entry in entries]).values()
            queue_recovery.conclude(session, self._repository, [each for each in ours if self._is_ours(each)])
        for entry in session.tasks.entries_of([entry.task for entry in entries]).values():
            if entry.state is QueueState.LANDED and entry.unattended:
                clear_away.if_unused(session, entry)
        return True

    def _is_ours(self, entry: QueueEntry) -> bool:
        return entry.base == self._base and not entry.state.ended

    def _attempt(self, entries: list[QueueEntry]) -> None:
        session, git_dir = self._session, self._repository.git_dir
        config = session.configs.trusted(self._repository).workspace
        old, onto = lookups.resolve(git_dir, self._base), bases.current(git_dir, self._base)
        if not (old and onto) or self._moves >= _MOST_MOVES:
            self._moves, name = 0, bases.short(self._base)
            what = f"moved {_MOST_MOVES} times while it was being verified" if old else "is gone"
            code = Code.CHECKOUT_IN_THE_WAY if old else Code.BAD_REF
            raise Refusal(code, f"the base {name} {what}", hint=command("workspace queue"))
        self._job = replace(session.job(drafts.new(session, self._project)), on_tick=self._on_tick)
        self._checks, self._at = BaseChecks(self._repository, config), old
        is_red = self._checks.known_failure(onto.commit) is not None
        if not self._one_by_one:
            entries = entries[: config.queue.batch if is_red else self._size(config.queue.batch)]
        else:
            # On a red base the newest goes first, as the one most likely to have been written to repair it.
            entries, self._one_by_one = (entries[-1:] if is_red else entries[:1]), len(entries) > 1
        batch = batches.build(
            session, self._job, self._verifier, entries, onto.commit, terminal=self._terminal
        )
        if not batch:
            return
        failure = self._verify(batch)
        if failure is None:
            self._resize(config.queue.batch, lambda size: 2 * size)
            self._one_by_one &= not is_red
            self._land(batch)
        elif is_red and len(batch) > 1:
            self._one_by_one = True
        else:
            self._bisect(batch, failure)

    def _bisect(self, batch: list[Built], failure: Refusal) -> None:
        """Find the first entry with which the batch fails. Those before it land as soon as they have passed."""
        landed, failing = 0, len(batch)
        while failing - landed > 1:
            middle = (landed + failing) // 2
            if found := self._verify(batch[landed:middle]):
                failing, failure = middle, found
                # Those after a failing one need not wait for the verdict on it.
                self._session.tasks.set_entries(
                    [each.entry.key for each in batch[failing:]], QueueState.WAITING
                )
            else:
                self._land(batch[landed:middle])
                landed = middle
        self._blame(batch[landed], failure)

    def _blame(self, culprit: Built, first_failure: Refusal) -> None:
        """Deal with an entry that has failed right on top of the base."""
        session, entry, checks = self._session, culprit.entry, self._checks
        failure = checks.repeat(lambda: self._verify([culprit]), first_failure)
        if failure is None:
            self._land([culprit])
            return
        # A base that has only just passed is not verified again for one failure, but is for a second in a row.
        just_passed, self._just_passed = self._just_passed == culprit.onto, None
        if red := not just_passed and checks.failure(culprit.onto, lambda: self._verify_base(culprit)):
            refusal = BaseIsRed(entry.task, failure, RedBase(self._base, culprit.onto, red))
            session.tasks.park_entry(entry, Objection.of(refusal), culprit.onto)
        else:
            self._resize(checks.config.queue.batch, lambda size: size // 2)
            batches.refuse(session, self._job, entry, failure)

    def _verify(self, batch: Sequence[Built]) -> Refusal | None:
        if not self._checks.config.hooks.verify:
            return None
        tasks, last = [each.entry.task for each in batch], batch[-1]
        if len(batch) > 1:
            self._session.reporter.note(f"verifying {listed(tasks, 8)} together")
        return self._verifier.verify(last.commit, tasks, last.branch, self._watcher(batch))

    def _verify_base(self, culprit: Built) -> Refusal | None:
        name = bases.short(self._base)
        self._session.reporter.note(
            f"verifying {name} alone, to see whether {culprit.entry.task} is at fault"
        )
        return self._verifier.verify(culprit.onto, [culprit.entry.task], name)

    def _watcher(self, batch: Sequence[Built]) -> Callable[[], None]:
        """A function that raises `_Outdated` once the base has moved, or one of the batch has left the queue."""
        next_look = time.monotonic() + _WATCH_EVERY

        def watch() -> None:
            nonlocal next_look
            if time.monotonic() >= next_look:
                next_look = time.monotonic() + _WATCH_EVERY
                pending = {entry.key for entry in self._session.tasks.queued(self._project.key)}
                if not pending.issuperset(each.entry.key for each in batch):
                    raise _Outdated
                self._require_unmoved()

        return watch

    def _require_unmoved(self) -> None:
        if lookups.resolve(self._repository.git_dir, self._base) != self._at:
            self._moves += 1
            raise _Outdated

    def _land(self, batch: Sequence[Built]) -> None:
        """Pass a verified batch through the gate again, and move the base to its tip."""
        session, job, verified = self._session, self._job, batch[-1].commit
        self._require_unmoved()
        shipments = []
        for built in batch:
            with self._refusing(built):
                shipments.append(built.through_gate(session).shipment)
        checks = base_checks.in_words(job)
        with client_process.undisturbed(), job.reporter.step("fast-forward", bases.short(self._base)):
            for built, shipment in zip(batch, shipments, strict=True):
                with self._refusing(built), session.acting_as(built.entry.requester):
                    session.tasks.begin_merge(shipment, Merge(built.commit, verified, checks))
            self._move(batch, verified)
            merging = session.tasks.entries_of([each.entry.task for each in batch]).values()
            queue_recovery.conclude(session, self._repository, list(merging))
        self._at, self._moves, self._just_passed = verified, 0, verified

    def _move(self, batch: Sequence[Built], verified: str) -> None:
        try:
            moved = base_move.fast_forward(self._job, self._base, self._at, verified)
        except Refusal as refusal:
            # What is in the way may concern only one of them.
            if len(batch) > 1:
                self._one_by_one = True
            else:
                batches.refuse(self._session, self._job, batch[0].entry, refusal)
            raise _Outdated from None
        if not moved:
            self._moves += 1
            raise _Outdated

    @contextmanager
    def _refusing(self, built: Built) -> Iterator[None]:
        """A refusal in the block ends this entry. What was verified with it cannot land, so the others start again."""
        try:
            yield
        except Refusal as refusal:
            batches.refuse(self._session, self._job, built.entry, refusal)
            raise _Outdated from None

    def _size(self, most: int) -> int:
        """How many entries to verify together. It doubles after a success, and is halved after a failure."""
        with suppress(FileNotFoundError, ValueError):
            return max(1, min(most, int(self._size_file.read_text())))
        return most

    def _resize(self, most: int, change: Callable[[int], int]) -> None:
        before = self._size(most)
        if (size := max(1, min(most, change(before)))) == most:
            self._size_file.unlink(missing_ok=True)
        elif size != before:
            files.publish(self._size_file, str(size).encode())

    @property
    def _size_file(self) -> Path:
        return self._repository.own(f"batch-{files.name_for(self._base)[-200:]}")
