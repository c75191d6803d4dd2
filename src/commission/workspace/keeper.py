"""A keeper: the small process under which one detached agent or service runs.

It masks the log, records each exit, stops leftover processes, restarts a service, and restarts the daemon if
that dies. For a pid that is only watched, it just restarts the daemon.

Its instructions arrive on standard input, so that no secret appears in its arguments or environment.
"""

import _signal  # type: ignore[import-not-found]
import marshal
import os
import time

from commission import daemon_socket
from commission.home import Home, current
from commission.host import daemon_control, polling, presence, start_ids, system
from commission.host.presence import Presence
from commission.workspace.output.logfile import Log
from commission.workspace.output.masking import MaskedStream, Masker
from commission.workspace.output.pipe import OutputPipe
from commission.workspace.output.secret_watch import Masks, SecretWatch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from commission.workspace.orphans import Orphans

# The program's path, its arguments, folder and environment.
Command = tuple[str, list[str], str, dict[str, str]]

# Seconds that an agent's leftover processes get to exit. It is short because the task is waiting to be
# claimed again.
LEFTOVER_GRACE = 0.7
_REVIVAL_DELAY = 0.1
_REVIVAL_GAP = 1.0
_FIRST_BACKOFF = 0.25
# A service that ran for longer than this starts its back-off afresh.
_LONGEST_BACKOFF = 30.0
# Seconds between looks at processes that are not our children, whose exits send us no signal.
_LOOK_EVERY = 0.5
# Where orphans are not adopted, a server that hides in every other way is found by its port. It gets this many
# seconds to open it.
_PORT_WAIT = 2.0


class Keeper:
    def __init__(self, home: Home, *, revives: bool) -> None:
        self.home = home
        self.told_to_stop = False
        self._revives = revives
        self._reported = False
        self._lifeline: int | None = None
        self._next_revival = 0.0
        self._wakeups, writer = os.pipe()
        os.set_blocking(writer, False)
        _signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        _signal.signal(_signal.SIGCHLD, lambda *_: None)
        for number in daemon_socket.SIGNALS:
            _signal.signal(number, self._stop_soon)

    def watch(self, pid: int, start_id: str) -> None:
        watched = Presence(self.home)
        # A watched process does not hold its lock itself, so it would seem dead if we were killed. That risk is
        # only worth taking in a namespace that can vanish, with all who could clear its record away.
        if not start_ids.is_outermost():
            watched.take(pid, start_id)
        self._report((pid, start_id, watched.path))
        while not self.told_to_stop and start_ids.is_running(pid, start_id) is not False:
            self._wait(None, _LOOK_EVERY)
            _reap(0)

    def keep(
        self, run: str, command: Command, log: Log, masker: Masker, *, service: bool, port: int | None
    ) -> None:
        backoff = _FIRST_BACKOFF
        while True:
            started = time.monotonic()
            leftovers = _Leftovers(command[3], port)
            try:
                code = self._run(command, MaskedStream(masker, log.write), leftovers, service)
            finally:
                leftovers.close()
            if code is None:
                return
            ending = system.describe_exit(code)
            log.remark(f"{'service' if service else 'agent'} {ending}")
            self._record_exit(run, ending)
            if not service:
                return
            if time.monotonic() - started > _LONGEST_BACKOFF:
                backoff = _FIRST_BACKOFF
            due = time.monotonic() + backoff
            while not self.told_to_stop and time.monotonic() < due:
                self._wait(None, due - time.monotonic())
            if self.told_to_stop:
                return
            log.remark(f"starting it again after {backoff:g}s")
            backoff = min(2 * backoff, _LONGEST_BACKOFF)

    def revive_daemon(self) -> None:
        if not self._revives or self.told_to_stop or not os.path.exists(self.home.db):
            return
        try:
            daemon_control.start(self.home)
        except OSError as error:
            os.write(2, f"keeper: cannot start the daemon: {error}\n".encode())

    def _run(
        self, command: Command, stream: MaskedStream, leftovers: "_Leftovers", service: bool
    ) -> int | None:
        """Run the command once. Return its exit code, or None if it cannot start (its folder may be gone)."""
        program, argv, cwd, environ = command
        pipe = OutputPipe(stream.write)
        # An agent inherits its lock, so that it is still seen to live if we are killed.
        alive = None if service else Presence(self.home)
        inherited = leftovers.descriptors + (alive.descriptors if alive else ())
        try:
            os.chdir(cwd)
            child = system.spawn(argv, environ, [None, pipe.writer, pipe.writer], program, inherited)
        except OSError as error:
            self._report(f"{error.strerror}: {error.filename}")
            return None
        os.chdir("/")
        pipe.close_writer()
        leftovers.follow(child)
        start_id = start_ids.of(child) or ""
        if alive:
            alive.take(child, start_id)
        self._report((child, start_id, alive.path if alive else ""))
        while (code := _reap(child)) is None:
            if self.told_to_stop:
                leftovers.stop(None)
            self._wait(pipe, None)
        if alive:
            alive.close()
        if service and code == 0:
            self._wait_for_background(pipe, leftovers)
        pipe.drain()
        leftovers.stop(None if service else LEFTOVER_GRACE)
        pipe.drain()
        pipe.close()
        stream.close()
        return code

    def _wait_for_background(self, pipe: OutputPipe, leftovers: "_Leftovers") -> None:
        """Wait until a server that has put itself in the background, if there is one, has ended."""
        left = leftovers.find()
        patience = time.monotonic() + (_PORT_WAIT if leftovers.may_show_later else 0.0)
        while not left and not self.told_to_stop and time.monotonic() < patience:
            self._wait(pipe, _LOOK_EVERY / 5)
            left = leftovers.find()
        known = {pid: start_ids.of(pid) for pid in left}
        while known and not self.told_to_stop:
            # On Linux they are our children, so SIGCHLD wakes us at each exit.
            self._wait(pipe, None if system.LINUX else _LOOK_EVERY)
            _reap(0)
            known = {
                pid: start_id for pid, start_id in known.items() if start_id and start_ids.of(pid) == start_id
            }
            known = known or {pid: start_ids.of(pid) for pid in leftovers.find()}

    def _report(self, news: tuple[int, str, str] | str) -> None:
        """Send the starter, once, the fields of the `Process`, or the reason why it could not start.

        If the starter dies before it confirms that it has recorded the process, the keeper stops, so that
        nothing runs on without an owner.
        """
        if not self._reported:
            self._reported = True
            try:
                os.write(0, marshal.dumps((news, presence.own_file())))
                recorded = bool(os.read(0, 1))
            except OSError:
                recorded = False
            self.told_to_stop = self.told_to_stop or not recorded

    def _record_exit(self, run: str, ending: str) -> None:
        """Append how the command ended to the run's exit record."""
        if os.path.exists(self.home.db) and not self.told_to_stop:
            record = Log(exit_record(self.home, run))
            record.write(f"{ending}\n".encode())
            record.close()

    def _wait(self, pipe: OutputPipe | None, seconds: float | None) -> None:
        """Sleep until there is output, a signal, or news of the daemon's death."""
        if self._revives and self._lifeline is None:
            if time.monotonic() >= self._next_revival:
                self.revive_daemon()
                self._lifeline = daemon_control.open_lifeline(self.home)
                self._next_revival = time.monotonic() + _REVIVAL_GAP
            if self._lifeline is None:
                seconds = min(seconds or _REVIVAL_GAP, self._next_revival - time.monotonic())
        output = pipe.reader if pipe and pipe.open else None
        watched = [each for each in (self._wakeups, self._lifeline, output) if each is not None]
        ready = polling.readable(watched, seconds)
        if self._wakeups in ready:
            os.read(self._wakeups, 4096)
        if pipe and output in ready:
            pipe.pump()
        if self._lifeline is not None and self._lifeline in ready:
            os.close(self._lifeline)
            self._lifeline = None
            # Wait a moment: whoever stopped the daemon may be starting another, or about to stop us too.
            self._next_revival = max(self._next_revival, time.monotonic() + _REVIVAL_DELAY)

    def _stop_soon(self, *_signal_and_frame: object) -> None:
        self.told_to_stop = True


class _Leftovers:
    """All that one run of the command has started. On Linux this loads nothing heavy until there is some."""

    def __init__(self, environ: dict[str, str], port: int | None) -> None:
        self._environ = environ
        self._orphans: Orphans | None = None
        if system.LINUX:
            from commission.host import subreaper

            subreaper.adopt_orphans()
        else:
            from commission.workspace import orphans

            self._orphans = orphans.Orphans(environ, port)
        # What the command has to inherit.
        self.descriptors: tuple[int, ...] = self._orphans.descriptors if self._orphans else ()
        self.may_show_later = bool(self._orphans and port)

    def follow(self, command: int) -> None:
        if self._orphans:
            self._orphans.follow(command)

    def find(self) -> list[int]:
        if self._orphans:
            return self._orphans.find()
        if not system.has_children():
            return []
        from commission.workspace import processes

        return list(filter(start_ids.of, processes.below(os.getpid(), processes.workspace_in(self._environ))))

    def stop(self, grace: float | None) -> None:
        if self.find():
            from commission.workspace import processes

            # Whoever stops us kills us after the usual grace. On macOS it may not see all that we do.
            usual = processes.GRACE if system.LINUX else processes.GRACE - 1
            processes.stop(self.find, usual if grace is None else grace)

    def close(self) -> None:
        if self._orphans:
            self._orphans.close()


def exit_record(home: Home, run: str) -> str:
    """Return the path of a run's exit record, which has a line for each time that its command ended."""
    return f"{home.private('run', 'exits')}/{run}"


def _reap(child: int) -> int | None:
    """Reap every child that has ended, adopted ones too. Return the exit code of `child`, if it was one."""
    code = None
    try:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == child:
                code = os.waitstatus_to_exitcode(ended[1])
    except ChildProcessError:
        pass
    return code


def _masker(instructions: "dict[str, Any]") -> Masker:
    sources = instructions["sources"]

    def load(paths: list[str]) -> Masks:
        # Few commands change an env file, and a keeper stays small until its own does.
        from commission.workspace.config.secret_sources import SecretSources

        return SecretSources(**sources).masks(paths)

    return Masker(
        instructions["masks"], SecretWatch(sources["folders"], sources["names"], load, instructions["seen"])
    )


def main() -> None:
    system.detach_from_starter(3)
    with open(0, "rb", closefd=False) as channel:
        size = int.from_bytes(channel.read(4), "big")
        body = channel.read(size)
    if not body or len(body) < size:
        return  # The starter died.
    instructions = marshal.loads(body)
    presence.show_in(current())
    keeper = Keeper(current(), revives=instructions["revives"])
    if "watch" in instructions:
        keeper.watch(*instructions["watch"])
    else:
        keeper.keep(
            instructions["run"],
            instructions["command"],
            Log(instructions["log"]),
            _masker(instructions),
            service=instructions["service"],
            port=instructions["port"],
        )
    keeper.revive_daemon()
    daemon_socket.notify(keeper.home)


if __name__ == "__main__":
    main()
