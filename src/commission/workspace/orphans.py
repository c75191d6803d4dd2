"""Finding the processes that a command has left running after their parents ended.

On Linux this process adopts them, so they are its descendants. macOS has no such thing: an orphan becomes a
child of pid 1, and has to be recognised by what it has inherited. No one sign is enough. `setsid` leaves the
session, system programs hide their environment, and some daemons close every descriptor.
"""

import os
from collections.abc import Mapping

from commission.host import process_table, subreaper, system
from commission.workspace import processes
from commission.workspace.owner_files import OwnerFile
from commission.workspace.state.records import OWNER_VARIABLE, Process

# A process may fork and exit while we look, so we look again at any that have appeared meanwhile.
_MOST_LOOKS = 4


class Orphans:
    """The orphans of one command. Create this before the command starts, and have it inherit `descriptors`."""

    def __init__(self, environ: Mapping[str, str], port: int | None = None) -> None:
        """`port` is one that only this command may listen on."""
        subreaper.adopt_orphans()
        self._environ, self._port = environ, port
        self._file = OwnerFile(environ)
        self.descriptors = self._file.descriptors
        self._command, self._since = 0, 0.0
        self._has_ended = False
        self._known: list[Process] = []

    def follow(self, command: int) -> None:
        """Note the command's pid. Call this before the command is reaped."""
        self._file.handed_over()
        self._command = command
        # If the command's start cannot be read, ours is the nearest earlier time that is known.
        self._since = process_table.start_time(command) or process_table.start_time(os.getpid()) or 0.0

    def find(self) -> list[int]:
        if not system.LINUX:
            return self._find_by_signs()
        below = (
            processes.below(os.getpid(), processes.workspace_in(self._environ))
            if system.has_children()
            else []
        )
        return [pid for pid in below if _is_recent(pid, self._since)]

    def close(self) -> None:
        self._file.close()

    def _find_by_signs(self) -> list[int]:
        found = [pid for each in self._known if (pid := each.local_pid)]
        # A session is named by its leader's pid. Once all its processes have ended, a stranger may get that pid.
        session_lasts = not self._has_ended or self._command in map(process_table.session, found)
        self._has_ended = self._has_ended or process_table.has_ended(self._command)
        if not self._has_ended:
            found.insert(0, self._command)
        found += self._file.holders()
        seen = set(found)
        for _ in range(_MOST_LOOKS):
            fresh = [pid for pid in process_table.pids() if pid not in seen]
            if not fresh:
                break
            seen.update(fresh)
            for pid in fresh:
                if (session_lasts and process_table.session(pid) == self._command) or self._has_a_sign(pid):
                    found.append(pid)
        ours = processes.family(pid for pid in found if not processes.is_commission(pid))
        self._known = list(filter(None, map(Process.of, ours)))
        return [each.pid for each in self._known]

    def _has_a_sign(self, pid: int) -> bool:
        # Commands that run side by side may have the same owner, so these signs count only for a new orphan.
        if not _is_new_orphan(pid, self._since):
            return False
        if owner := process_table.variable(pid, OWNER_VARIABLE):
            return owner == self._environ.get(OWNER_VARIABLE)
        return self._port is not None and self._port in process_table.ports(pid)


def listening_on(port: int, starter: Process) -> list[int]:
    """Return the orphans that listen on a port and are younger than `starter`. On Linux it has adopted them."""
    if system.LINUX or (since := process_table.start_time(starter.pid)) is None:
        return []
    return [
        pid for pid in process_table.pids() if _is_new_orphan(pid, since) and port in process_table.ports(pid)
    ]


def _is_new_orphan(pid: int, since: float) -> bool:
    return process_table.parent(pid) == 1 and _is_recent(pid, since)


def _is_recent(pid: int, since: float) -> bool:
    started = process_table.start_time(pid)
    return started is not None and started >= since
