"""A keeper: the small process under which one detached agent runs.

It masks the agent's log, records its exit, stops what it left behind, and starts the daemon again if that
dies. For a pid that is only watched, it does just the last.

Its orders arrive on standard input, so that no secret stands in its arguments or environment.
"""

import _signal  # type: ignore[import-not-found]
import marshal
import os
import select
import time

from commission import lifeline, link, system
from commission.home import Home, current
from commission.workspace.logfile import Log
from commission.workspace.masking import MaskedStream, Masker
from commission.workspace.relay import Relay

# What an agent leaves behind gets this long, since its task is waiting to be taken again.
LEFTOVER_GRACE = 0.7
_REVIVAL_DELAY = 0.1
_REVIVAL_GAP = 1.0


class Keeper:
    def __init__(self, home: Home) -> None:
        self.home = home
        self.told_to_stop = False
        self._line: int | None = None
        self._next_revival = 0.0
        self._wakeups, writer = os.pipe()
        os.set_blocking(writer, False)
        _signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        _signal.signal(_signal.SIGCHLD, lambda *_: None)
        for number in link.SIGNALS:
            _signal.signal(number, self._stop_soon)

    def watch(self, pid: int, birthmark: str) -> None:
        self.told_to_stop = not _report(pid, birthmark)
        while not self.told_to_stop and system.birthmark(pid) == birthmark:
            self._wait(None, 0.5)
            _reap(0)

    def keep(
        self, program: str, argv: list[str], cwd: str, environ: dict[str, str], log: Log, masker: Masker
    ) -> int:
        stream = MaskedStream(masker, log.write)
        relay = Relay(stream.write)
        system.adopt_orphans()
        try:
            os.chdir(cwd)
            child = system.spawn(argv, environ, [None, relay.writer, relay.writer], program)
        except OSError as error:
            os.write(0, marshal.dumps(f"{error.strerror}"))
            raise SystemExit(1) from None
        os.chdir("/")
        relay.close_writer()
        # An agent that its starter did not live to record must not run on unowned.
        if not _report(child, system.birthmark(child) or ""):
            self.told_to_stop = True
        while (code := _reap(child)) is None:
            if self.told_to_stop:
                _stop_all_below(None)
            self._wait(relay, None)
        relay.drain()
        _stop_all_below(LEFTOVER_GRACE)
        relay.drain()
        stream.close()
        return code

    def revive_daemon(self) -> None:
        if not os.path.exists(self.home.db):
            return
        try:
            lifeline.start(self.home)
        except OSError as error:
            os.write(2, f"keeper: cannot start the daemon: {error}\n".encode())

    def _wait(self, relay: Relay | None, seconds: float | None) -> None:
        """Sleep until there is output, a signal, or news of the daemon's death."""
        if self._line is None and time.monotonic() >= self._next_revival:
            self.revive_daemon()
            self._line = lifeline.hold(self.home)
            self._next_revival = time.monotonic() + _REVIVAL_GAP
        if self._line is None:
            seconds = max(0.0, self._next_revival - time.monotonic())
        output = relay.reader if relay and relay.open else None
        watched = [each for each in (self._wakeups, self._line, output) if each is not None]
        ready = select.select(watched, [], [], seconds)[0]
        if self._wakeups in ready:
            os.read(self._wakeups, 4096)
        if relay and output in ready:
            relay.pump()
        if self._line is not None and self._line in ready:
            os.close(self._line)
            self._line = None
            # Whoever stopped it may be starting another, or be about to stop us too.
            self._next_revival = max(self._next_revival, time.monotonic() + _REVIVAL_DELAY)

    def _stop_soon(self, *_signal_and_frame: object) -> None:
        self.told_to_stop = True


def exit_record(home: Home, run: str) -> str:
    return f"{home.private('run', 'exits')}/{run}"


def _report(pid: int, birthmark: str) -> bool:
    """Tell the starter who is kept, and wait to hear that it has been recorded."""
    try:
        os.write(0, marshal.dumps((pid, birthmark)))
        return bool(os.read(0, 1))
    except OSError:
        return False


def _reap(child: int) -> int | None:
    """Collect every child that has ended, adopted ones too. The exit code of `child`, if it is among them."""
    code = None
    try:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == child:
                code = os.waitstatus_to_exitcode(ended[1])
    except ChildProcessError:
        pass
    return code


def _stop_all_below(grace: float | None) -> None:
    from commission.workspace import processes

    processes.stop(lambda: processes.below(os.getpid()), processes.GRACE if grace is None else grace)


def main() -> None:
    system.let_go(3)
    keeper = Keeper(current())
    with open(0, "rb", closefd=False) as channel:
        orders = marshal.loads(channel.read(int.from_bytes(channel.read(4), "big")))
    if "watch" in orders:
        keeper.watch(*orders["watch"])
    else:
        log = Log(orders["log"])
        code = keeper.keep(*orders["command"], log, Masker(orders["secrets"]))  # type: ignore[call-arg]
        ending = system.describe_exit(code)
        log.remark(f"agent {ending}")
        if os.path.exists(keeper.home.db):
            with open(exit_record(keeper.home, orders["run"]), "w") as record:
                record.write(ending)
    if not keeper.told_to_stop:
        keeper.revive_daemon()
    link.notify(keeper.home)


if __name__ == "__main__":
    main()
