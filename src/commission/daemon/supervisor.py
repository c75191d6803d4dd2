"""The supervisor renews leases, settles the claims of agents that have ended, keeps pools full and queues moving.

It saves nothing of its own: the claims and workspaces that it acts on are in the store and the state file.
"""

import marshal
import os
import socket
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

from commission.daemon.background_jobs import BackgroundJob
from commission.daemon.file_watcher import Watcher
from commission.home import Home
from commission.host import daemon_control, polling, start_ids, system
from commission.orchestrator.context.session import open_session
from commission.orchestrator.lifecycle import cleanup, pool, recycling
from commission.orchestrator.shipping import queue_driver
from commission.orchestrator.supervision import daemon, leases, recovery
from commission.refusal import Refusal
from commission.workspace.git import bases
from commission.workspace.state import journal

IDLE_LIMIT = 30 * 60.0

# Seconds between ticks. While agents run, a dead agent's task has to be free again within two seconds.
_TICK, _IDLE_TICK = 0.4, 2.0
# Seconds to wait before a refill once a base has moved. A base often moves several times in a row, and an
# `up` right after a move is faster with no refill running beside it.
_REFILL_DELAY, _LONGEST_REFILL_DELAY = 1.0, 20.0
# The wait is at least this many times as long as the last refill took, so that a busy base costs a busy fleet little.
_REFILL_PAUSES = 10
_LOOK_EVERY = 2.0
_GATHERING = 2.0
_LONGEST_TIDY_GAP = 600.0


class Supervisor:
    def __init__(self, home: Home, fork_server: int, *, stay: bool) -> None:
        self._home = home
        self._fork_server = fork_server
        self._stay = stay
        self._session = open_session(home, cleanup.SELF)
        self._notices = socket.socket(fileno=daemon_control.NOTICES_FD)
        self._notices.setblocking(False)
        self._wakeups, self._waker = os.pipe()
        self._refills: dict[str, BackgroundJob] = {}
        # The tidy job of each git folder. The job under "" serves repositories for which no caller has sent
        # its environment.
        self._tidies = {"": BackgroundJob(["workspace", "tidy"], "/", dict(os.environb))}
        self._recyclers: dict[str, BackgroundJob] = {}
        self._drives: dict[str, BackgroundJob] = {}
        self._untidy: set[str] = set()
        self._next_look = self._next_tidy = self._tidy_gap = 0.0
        # Stopping processes takes seconds, and no lease may wait for that.
        self._helpers = ThreadPoolExecutor(8)
        self._settling: dict[str, Future[None]] = {}
        self._heartbeat = threading.Event()
        self._busy_at = time.time()
        self._watcher = Watcher(
            journal.folder_of(home, (os.getpid(), start_ids.of(os.getpid()) or "")),
            self._base_moved,
        )

    def run(self) -> bool:
        """Supervise until the daemon should exit. Return True if that is because the fork server died.

        The other reasons are that the daemon has been idle for too long, or that the store or the daemon's
        folder was deleted or replaced.
        """
        with _logging_errors():
            # Open the store and leave it open, so that no command pays for a checkpoint when it closes its
            # own connection.
            self._session.tasks.all_projects()
        identity = self._identity()
        threading.Thread(target=self._renew_leases, daemon=True).start()
        self._watcher.start()
        while identity == self._identity() and (self._stay or not self._idle()):
            if os.waitpid(self._fork_server, os.WNOHANG)[0]:
                return True
            pause = _IDLE_TICK
            with _logging_errors():
                pause = self._tick()
            self._wait(pause)
        return False

    def _tick(self) -> float:
        session = self._session
        records = session.state.all().values()
        for workspace in leases.to_reap(session):
            if workspace.id not in self._settling:
                self._settling[workspace.id] = self._helpers.submit(self._settle, workspace.id)
        self._settling = {name: work for name, work in self._settling.items() if not work.done()}

        if time.monotonic() >= self._next_look:
            self._next_look = time.monotonic() + _LOOK_EVERY
            self._plan_tidying()
            self._plan_driving()
        self._plan_recycling()
        for job in self._jobs():
            job.start_if_due(self._home)

        refs: dict[str, set[str]] = {git_dir: set() for git_dir in self._refills}
        for each in records:
            if not each.task and each.repository.git_dir in refs:
                refs[each.repository.git_dir].add(f"/{bases.short(each.base)}")
        self._watcher.want(
            list(filter(pool.is_watched, records)),
            {git_dir: (job.folder, refs[git_dir]) for git_dir, job in self._refills.items()},
        )
        if any(each.task for each in records) or any(job.channel for job in self._jobs()):
            self._busy_at = time.time()
        soon = any(each.agent for each in records) or any(job.due for job in self._jobs())
        return _TICK if soon else _IDLE_TICK

    def _plan_recycling(self) -> None:
        for each in recycling.waiting(self._session):
            job = self._recyclers.get(each.repository.git_dir)
            if job and not job.channel:
                job.request()

    def _plan_tidying(self) -> None:
        session = self._session
        expired = pool.expired(session)
        for spare in (each for each in expired if not each.verifier):
            # No `up` has taken this spare for a day, so stop following its pool's base too.
            if (job := self._refills.get(spare.repository.git_dir)) and not job.channel:
                del self._refills[spare.repository.git_dir]
        left = [each for each in session.state.all().values() if recovery.abandoned(session, each)]
        work = {
            each.id: each.repository.git_dir
            for each in (*expired, *pool.unwanted(session), *left, *cleanup.finished(session))
        }
        # What could not be cleared away is tried less and less often, until something changes.
        if work.keys() - self._untidy:
            self._tidy_gap, self._next_tidy = _LOOK_EVERY, 0.0
        self._untidy = set(work)
        if work and time.monotonic() >= self._next_tidy:
            self._tidy_gap = min(1.5 * self._tidy_gap, _LONGEST_TIDY_GAP)
            self._next_tidy = time.monotonic() + self._tidy_gap
            for git_dir in set(work.values()):
                self._tidies.get(git_dir, self._tidies[""]).request()

    def _plan_driving(self) -> None:
        """Drive each merge queue that has been left alone: by `land --no-wait`, or by a command that died."""
        session = self._session
        keys = session.tasks.projects_with_entries()
        for project in (each for each in session.tasks.all_projects() if each.key in keys) if keys else ():
            entries = session.tasks.queued(project.key)
            # Tasks are often queued in a row, and are best verified together.
            if not entries or time.time() - entries[-1].queued_at.timestamp() < _GATHERING:
                continue
            session.configs.forget()
            if os.path.isdir(project.git_dir) and queue_driver.needs_a_driver(session, project):
                if job := self._drives.get(project.git_dir):
                    job.request()
                elif any(entry.merge for entry in entries):
                    # No hook may run without a caller's environment, but a landing can be finished.
                    self._tidies[""].request()

    def _wait(self, seconds: float) -> None:
        running = {job.channel.fileno(): job for job in self._jobs() if job.channel}
        ready = polling.readable([daemon_control.NOTICES_FD, self._wakeups, *running], seconds)
        for channel in running.keys() & ready:
            running[channel].finish()
        if self._wakeups in ready:
            os.read(self._wakeups, 4096)
        if daemon_control.NOTICES_FD in ready:
            self._heartbeat.set()
            while notice := self._next_notice():
                with _logging_errors():
                    self._handle_notice(marshal.loads(notice))

    def _next_notice(self) -> bytes | None:
        with suppress(OSError):
            connection, _ = self._notices.accept()
            with connection:
                connection.settimeout(1.0)
                if system.peer_is_this_user(connection.fileno()):
                    return b"".join(iter(lambda: connection.recv(1 << 16), b""))
        return None

    def _handle_notice(self, notice: tuple[object, ...]) -> None:
        self._busy_at = time.time()
        match notice:
            case (daemon.REFILL, str(git_dir), str(root), dict(environ), int(umask), dict(limits), delay):
                for jobs, words, folder in (
                    (self._refills, ["refill"], root),
                    (self._recyclers, ["recycle", git_dir], "/"),
                    (self._tidies, ["tidy"], root),
                    (self._drives, ["drive"], root),
                ):
                    job = jobs.setdefault(git_dir, BackgroundJob(["workspace", *words], folder, {}))
                    job.environ = environ | {b"COMMISSION_DB": os.fsencode(self._home.db)}
                    job.umask, job.limits = umask, limits
                if isinstance(delay, float):
                    self._refills[git_dir].request(delay)
            case (daemon.SET_UP, str(git_dir)) if git_dir in self._refills:
                self._refills[git_dir].request()
            case (journal.LISTED,):
                self._watcher.listed()

    def _base_moved(self, git_dir: str) -> None:
        if job := self._refills.get(git_dir):
            job.request(min(_LONGEST_REFILL_DELAY, max(_REFILL_DELAY, _REFILL_PAUSES * job.took)))
            # A finished task's commits may have arrived.
            self._untidy = set()
            os.write(self._waker, b"!")

    def _renew_leases(self) -> None:
        session = open_session(self._home, cleanup.SELF)
        while True:
            pause = _IDLE_TICK
            if os.path.exists(self._home.db):
                with _logging_errors():
                    leases.renew_leases(session)
                    lengths = [
                        agent.lease for _, agent in leases.with_agents(session).values() if agent.lease
                    ]
                    pause = max(0.02, min([pause, *(lease / 12 for lease in lengths)]))
            self._heartbeat.wait(pause)
            self._heartbeat.clear()

    def _settle(self, workspace_id: str) -> None:
        with _logging_errors(), closing(open_session(self._home, cleanup.SELF)) as session:
            leases.reap(session, workspace_id)

    def _jobs(self) -> list[BackgroundJob]:
        kinds = (self._recyclers, self._tidies, self._refills, self._drives)
        return [job for jobs in kinds for job in jobs.values()]

    def _identity(self) -> object:
        """Return a value that changes when the store or the daemon's own folder is deleted or replaced."""
        try:
            return [os.stat(path).st_ino for path in (self._home.db, daemon_control.fifo(self._home))]
        except OSError:
            return object()

    def _idle(self) -> bool:
        with suppress(OSError):
            self._busy_at = max(self._busy_at, os.stat(daemon_control.pid_file(self._home)).st_mtime)
        return time.time() - self._busy_at > IDLE_LIMIT


@contextmanager
def _logging_errors() -> Iterator[None]:
    """Log any exception and carry on, since agents' leases depend on the supervisor staying alive.

    Periodic work that failed is tried again at the next tick.
    """
    try:
        yield
    except Exception as error:  # noqa: BLE001
        message = error.message if isinstance(error, Refusal) else traceback.format_exc()
        with suppress(OSError):
            print(time.strftime("%Y-%m-%d %H:%M:%S"), message, file=sys.stderr, flush=True)
