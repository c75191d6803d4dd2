"""Finding the processes that a command has left running after their parents ended.

On Linux this process adopts them, so they are its descendants. macOS has no such thing: an orphan becomes a
child of pid 1, and has to be recognised by what it has inherited. No one sign is enough. `setsid` leaves the
session, system programs hide their environment, and some daemons close every descriptor.
"""

import os
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from commission.host import process_table, subreaper, system
from commission.workspace import processes
from commission.workspace.state.records import OWNER_VARIABLE, Process

# A process may fork and exit while we look, so we look again at any that have appeared meanwhile.
_MOST_LOOKS = 4


@dataclass(frozen=True)
class Signs:
    """What a command's processes are recognised by, where orphans are not adopted."""

    # The value of `COMMISSION_OWNER` in its environment.
    owner: str | None
    # A file that it was started with, open, and that no other command has open.
    marker_file: str
    # A port that only it may listen on.
    port: int | None

    def find(self, since: float, session: int | None = None) -> list[int]:
        """Return the processes that started at `since` or later and have a sign, and all in that session.

        The session's leader comes first. It is found even where a sandbox forbids listing processes.
        """
        if system.LINUX:
            return []
        found = [session] if session and process_table.session(session) == session else []
        seen = {os.getpid()}
        for _ in range(_MOST_LOOKS):
            fresh = [pid for pid in process_table.pids() if pid not in seen]
            if not fresh:
                break
            seen.update(fresh)
            for pid in fresh:
                in_session = session and process_table.session(pid) == session
                ours = in_session or (_is_recent(pid, since) and self._shown_by(pid))
                if ours and not processes.is_commission(pid):
                    found.append(pid)
        return processes.family(found)

    def _shown_by(self, pid: int) -> bool:
        if os.path.realpath(self.marker_file) in process_table.open_files(pid):
            return True
        # Commands that run side by side may have the same owner, so the other signs count only for an orphan.
        if process_table.parent(pid) != 1:
            return False
        if owner := process_table.variable(pid, OWNER_VARIABLE):
            return owner == self.owner
        return self.port is not None and self.port in process_table.ports(pid)


class Orphans:
    """The orphans of one command. Create this before the command starts, and have it inherit `descriptors`."""

    def __init__(self, environ: Mapping[str, str], *, marker_file: str = "", port: int | None = None) -> None:
        subreaper.adopt_orphans()
        self._workspace = processes.workspace_in(environ)
        self._command, self._since = 0, 0.0
        self._known: list[Process] = []
        self._has_ended = False
        self._temporary = ""
        self.descriptors: tuple[int, ...] = ()
        # If the file cannot be had, the other signs remain.
        with suppress(OSError):
            if not system.LINUX:
                if not marker_file:
                    created, self._temporary = tempfile.mkstemp(prefix="commission-")
                    os.close(created)
                self.descriptors = (system.open_for_child(marker_file or self._temporary),)
        self._signs = Signs(environ.get(OWNER_VARIABLE), marker_file or self._temporary, port)

    def follow(self, command: int) -> None:
        """Note the command's pid. Call this before the command is reaped."""
        self._command = command
        # If the command's start cannot be read, ours is the nearest earlier time that is known.
        self._since = process_table.start_time(command) or process_table.start_time(os.getpid()) or 0.0

    def find(self) -> list[int]:
        if not system.LINUX:
            return self._find_by_signs()
        below = processes.below(os.getpid(), self._workspace) if system.has_children() else []
        return [pid for pid in below if _is_recent(pid, self._since)]

    def close(self) -> None:
        for file in self.descriptors:
            os.close(file)
        self.descriptors = ()
        if self._temporary:
            Path(self._temporary).unlink(missing_ok=True)

    def _find_by_signs(self) -> list[int]:
        known = [pid for each in self._known if (pid := each.local_pid)]
        # A session is named by its leader's pid. Once all its processes have ended, a stranger may get that pid.
        session_lasts = not self._has_ended or self._command in map(process_table.session, known)
        self._has_ended = self._has_ended or process_table.has_ended(self._command)
        found = processes.family(
            [*self._signs.find(self._since, self._command if session_lasts else None), *known]
        )
        self._known = list(filter(None, map(Process.of, found)))
        return [each.pid for each in self._known]


def _is_recent(pid: int, since: float) -> bool:
    started = process_table.start_time(pid)
    return started is not None and started >= since
