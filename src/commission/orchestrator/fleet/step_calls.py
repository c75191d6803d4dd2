"""Running a fleet's steps, each in a process of its own, in the order that keeps agents waiting least."""

import os
import signal
import socket
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import IO, Any

from commission import daemon_socket
from commission.home import Home
from commission.host import polling
from commission.orchestrator.context import self_call
from commission.orchestrator.context.self_call import SelfCall

# A step that is older than this many seconds most likely waits for a hook, and is no reason to hold others back.
_BUSY_FOR = 0.3
# Seconds for which a daemon that has not answered is left alone, since the whole fleet waits while it is asked.
_SHUN_FOR = 60.0


class StepCall:
    """One step. The fleet is itself the daemon's client, which saves starting Python. Failing that, it is a child."""

    def __init__(self, words: list[str], folder: str, environ: Mapping[str, str], *, urgent: bool) -> None:
        self._words, self._folder, self._environ = words, folder, environ
        self.urgent = urgent
        self.began: float | None = None
        self.channel: socket.socket | None = None
        self._output: IO[bytes] | None = None
        self._child: SelfCall | None = None
        self._terminated = False

    def begin_in_worker(self, home: Home) -> None:
        """Raises `OSError` if no worker has taken the call."""
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 (closed in `answer`)
        environ = {os.fsencode(name): os.fsencode(value) for name, value in self._environ.items()}
        with open(os.devnull, "r+b") as nothing:
            streams = (nothing.fileno(), self._output.fileno(), nothing.fileno())
            channel = daemon_socket.request(
                home, [*self._words, "--json"], self._folder, environ, daemon_socket.own_umask(), streams
            )
        self.channel, self.began = socket.socket(fileno=channel.detach()), time.monotonic()

    def begin_as_child(self) -> None:
        self._child = SelfCall(self._words, self._folder, self._environ, quiet=True)
        self.began = time.monotonic()

    @property
    def waits(self) -> bool:
        return self.began is None and not self._terminated

    def has_ended(self) -> bool:
        while self.channel and polling.readable([self.channel.fileno()], 0):
            news = daemon_socket.receive(self.channel)
            if news != daemon_socket.HEARD:
                self._hang_up()
                # The worker has declined the call, and has run nothing.
                if news < 0 and not self._terminated:
                    self.begin_as_child()
        return self._child.ended if self._child else not (self.channel or self.waits)

    def terminate(self, *, kill: bool) -> None:
        self._terminated = True
        if self._child:
            self._child.terminate(kill=kill)
        elif kill:
            self._hang_up()
        elif self.channel:
            # If the worker is gone, `has_ended` finds that out.
            with suppress(OSError):
                self.channel.send(bytes([signal.SIGTERM]), socket.MSG_DONTWAIT)

    def answer(self) -> Any:
        """The JSON that a step which has ended printed. None if it died first."""
        printed = self_call.printed(self._output) if self._output else None
        return self._child.answer() if self._child else printed

    def _hang_up(self) -> None:
        if self.channel:
            self.channel.close()
            self.channel = None


class StepLine:
    """The steps that have not ended. Only one for each core is busy at a time, and urgent ones go first.

    Steps that all run at once all end late, and their agents then end together again.
    """

    def __init__(self, home: Home) -> None:
        self._home = home
        self._calls: list[StepCall] = []
        self._cores = os.cpu_count() or 1
        self._shunned_until = 0.0

    def add(self, call: StepCall) -> StepCall:
        self._calls.append(call)
        return call

    def advance(self, *, all_at_once: bool) -> None:
        """Begin the steps whose turn it is."""
        self._calls = [call for call in self._calls if not call.has_ended()]
        for call in sorted(self._calls, key=lambda each: not each.urgent):
            if call.waits and (all_at_once or self._has_a_core(call)):
                self._begin(call)

    def wait(self, seconds: float) -> None:
        """Sleep for this long, or until a worker has news."""
        channels = [call.channel.fileno() for call in self._calls if call.channel]
        polling.readable(channels, seconds)

    def _has_a_core(self, call: StepCall) -> bool:
        since = time.monotonic() - _BUSY_FOR
        busy = [other for other in self._calls if other.began is not None and other.began > since]
        return sum(other.urgent or not call.urgent for other in busy) < self._cores

    def _begin(self, call: StepCall) -> None:
        if daemon_socket.allowed() and time.monotonic() >= self._shunned_until:
            try:
                call.begin_in_worker(self._home)
                return
            except TimeoutError:
                self._shunned_until = time.monotonic() + _SHUN_FOR
            except OSError:
                pass  # No daemon runs. The child starts one.
        call.begin_as_child()
