"""Commands that the daemon runs for itself, in a worker, so that no hook or plugin runs in the supervisor."""

import os
import socket
import time
from dataclasses import dataclass, field

from commission import daemon_socket
from commission.home import Home
from commission.host.limits import Limits

_FIRST_BACKOFF = 5.0
_LONGEST_BACKOFF = 900.0


@dataclass
class BackgroundJob:
    """One command, run again on request, never twice at once, and with back-off when it fails."""

    argv: list[str]
    folder: str
    environ: dict[bytes, bytes]
    umask: int = 0o077
    # Those of the caller whose environment it has. Without any, it keeps the daemon's.
    limits: Limits = field(default_factory=dict)
    due: float | None = None
    channel: socket.socket | None = None
    # Seconds that its last run took.
    took: float = 0.0
    _started: float = 0.0
    _backoff: float = 0.0
    _not_before: float = 0.0

    def request(self, delay: float = 0.0) -> None:
        """Ask for a run after `delay` seconds. An earlier request that is due sooner keeps its time."""
        asked = max(time.monotonic() + delay, self._not_before)
        self.due = asked if self.due is None else min(self.due, asked)

    def start_if_due(self, home: Home) -> None:
        if self.channel or self.due is None or time.monotonic() < max(self.due, self._not_before):
            return
        self.due, self._started = None, time.monotonic()
        with open(os.devnull, "r+b") as nothing:
            streams = (nothing.fileno(), nothing.fileno(), 2)
            try:
                channel = daemon_socket.request(
                    home, self.argv, self.folder, self.environ, self.umask, streams, self.limits
                )
            except OSError:
                self.request(_FIRST_BACKOFF)
                return
        self.channel = socket.socket(fileno=channel.detach())

    def finish(self) -> None:
        """Read the command's outcome, and back off if it failed. Call this when `channel` turns readable."""
        assert self.channel
        outcome, self.channel = daemon_socket.outcome(self.channel), None
        self.took = time.monotonic() - self._started
        self._backoff = 0.0 if outcome == 0 else min(_LONGEST_BACKOFF, 2 * self._backoff or _FIRST_BACKOFF)
        self._not_before = time.monotonic() + self._backoff
        if outcome == daemon_socket.DIED:
            self.request()
