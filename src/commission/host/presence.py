"""Showing that a process lives to those who cannot see it, because they are in another pid namespace.

Each such process has one byte of a file, which stays locked while it lives. The lock belongs to a descriptor,
so a keeper can take it for its agent, and the agent then holds it too. Only Linux has pid namespaces, and
elsewhere nothing here does anything. Keepers load this, so it stays light.
"""

import _struct
import fcntl
import os

from commission.home import Home
from commission.host import start_ids, system

_F_OFD_GETLK, _F_OFD_SETLK = 36, 37
# `struct flock`: the lock's type, whence, start and length, and a pid.
_FLOCK = "hhqqi4x"
_LAST_BYTE = (1 << 61) - 1

# The store that this process works on, and its pid with the file in which it has locked its byte.
_home: Home | None = None
_own = (0, "")


class Presence:
    """The lock of one process. Create it before the process starts, so that the process can inherit it."""

    def __init__(self, home: Home) -> None:
        # The file, once the lock has been taken. It stays empty where there are no such locks.
        self.path = ""
        self.descriptors: tuple[int, ...] = ()
        self._wanted = f"{home.run}/presence"
        try:
            if system.LINUX:
                home.private("run")
                self.descriptors = (system.open_for_child(self._wanted),)
        except OSError:
            pass  # A sandbox may forbid the file. Whoever cannot see the process then takes it to be alive.

    def take(self, pid: int, start_id: str) -> None:
        if self._set(_request(fcntl.F_RDLCK, pid, start_id)):
            self.path = self._wanted

    def close(self) -> None:
        """Release the lock, even if a process that inherited it is still running."""
        self._set(_struct.pack(_FLOCK, fcntl.F_UNLCK, os.SEEK_SET, 0, 0, 0))
        for file in self.descriptors:
            os.close(file)
        self.descriptors = ()

    def _set(self, request: bytes) -> bool:
        try:
            return any(fcntl.fcntl(file, _F_OFD_SETLK, request) for file in self.descriptors)
        except OSError:
            return False


def show_in(home: Home) -> None:
    """Name the store in whose folder this process locks its byte, should it ever be recorded."""
    global _home
    _home = home


def own_file() -> str:
    """Lock this process's byte until the process ends. Return the file, or "" if no lock could be taken."""
    global _own
    pid = os.getpid()
    if system.LINUX and _home and _own[0] != pid:
        presence = Presence(_home)
        presence.take(pid, start_ids.of(pid) or "")
        _own = pid, presence.path
    return _own[1]


def is_released(path: str, pid: int, start_id: str) -> bool:
    """Whether a process's lock is certainly no longer held."""
    try:
        with open(path, "rb", buffering=0) as file:
            answer = fcntl.fcntl(file, _F_OFD_GETLK, _request(fcntl.F_WRLCK, pid, start_id))
    except OSError:
        return False
    return bool(_struct.unpack(_FLOCK, answer)[0] == fcntl.F_UNLCK)


def _request(kind: int, pid: int, start_id: str) -> bytes:
    # `_LAST_BYTE` is a prime, which makes the remainder a good enough hash.
    place = int.from_bytes(f"{start_id}/{pid}".encode(), "big") % _LAST_BYTE
    return bytes(_struct.pack(_FLOCK, kind, os.SEEK_SET, place, 1, 0))
