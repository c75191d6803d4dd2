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
from commission.host import daemon_control, polling, system
from commission.workspace.output.logfile import Log
from commission.workspace.output.masking import MaskedStream, Masker
from commission.workspace.output.pipe import OutputPipe
from commission.workspace.output.secret_watch import Masks, SecretWatch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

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
        self._report((pid, start_id))
        while not self.told_to_stop and system.start_id(pid) == start_id:
            self._wait(None, 0.5)
            _reap(0)

    def keep(self, run: str, command: Command, log: Log, masker: Masker, *, service: bool) -> None:
        from commission.host import subreaper

        subreaper.adopt_orphans()
        backoff = _FIRST_BACKOFF
        while True:
            started = time.monotonic()
            code = self._run(command, MaskedStream(masker, log.write), service)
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

    def _run(self, command: Command, stream: MaskedStream, service: bool) -> int | None:
        """Run the command once. Return its exit code, or None if it cannot start (its folder may be gone)."""
        program, argv, cwd, environ = command
        pipe = OutputPipe(stream.write)
        try:
            os.chdir(cwd)
            child = system.spawn(argv, environ, [None, pipe.writer, pipe.writer], program)
        except OSError as error:
            self._report(f"{error.strerror}: {error.filename}")
            return None
        os.chdir("/")
        pipe.close_writer()
        self._report((child, system.start_id(child) or ""))
        while (code := _reap(child)) is None:
            if self.told_to_stop:
                _stop_all_below(environ, None)
            self._wait(pipe, None)
        # A server that daemonizes lives on in its descendants, so wait for those. SIGCHLD wakes us at each
        # exit.
        left = _all_below(environ) if service and code == 0 else []
        while left and not self.told_to_stop:
            self._wait(pipe, None)
            _reap(0)
            left = [pid for pid in left if system.start_id(pid)] or _all_below(environ)
        pipe.drain()
        _stop_all_below(environ, None if service else LEFTOVER_GRACE)
        pipe.drain()
        pipe.close()
        stream.close()
        return code

    def _report(self, news: tuple[int, str] | str) -> None:
        """Send the starter, once, the process's pid and start_id, or the reason why it could not start.

        If the starter dies before it confirms that it has recorded the process, the keeper stops, so that
        nothing runs on without an owner.
        """
        if not self._reported:
            self._reported = True
            try:
                os.write(0, marshal.dumps(news))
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


def _all_below(environ: dict[str, str]) -> list[int]:
    if not system.has_children():
        return []
    from commission.workspace import processes

    return list(filter(system.start_id, processes.below(os.getpid(), processes.workspace_in(environ))))


def _stop_all_below(environ: dict[str, str], grace: float | None) -> None:
    if _all_below(environ):
        from commission.workspace import processes

        processes.stop(lambda: _all_below(environ), processes.GRACE if grace is None else grace)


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
    keeper = Keeper(current(), revives=instructions["revives"])
    if "watch" in instructions:
        keeper.watch(*instructions["watch"])
    else:
        log, masker = (
            Log(instructions["log"]),
            _masker(instructions),
        )
        keeper.keep(
            instructions["run"], instructions["command"], log, masker, service=instructions["service"]
        )
    keeper.revive_daemon()
    daemon_socket.notify(keeper.home)


if __name__ == "__main__":
    main()
