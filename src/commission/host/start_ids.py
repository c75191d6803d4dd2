"""Telling a process from any other that has, or had, the same pid. Keepers load this, so it stays light.

On Linux a start id is `BOOT/NAMESPACE/TICKS`: the boot, the pid namespace in which the pid is valid, and the
start time in clock ticks. Elsewhere it is the start time as the kernel recorded it. Setting the clock changes
neither. Start ids are stored, so their form cannot change.
"""

import os

from commission.host import procfs, system

# The start id of a process that exists, but that a sandbox does not let us look at.
HIDDEN = "?"

# The kernel gives this number to the pid namespace that it starts with, which contains all others.
_OUTERMOST = "4026531836"

_scope = ""
# Our pid for each process of another namespace that has been found, by its own pid and start id.
_found: dict[tuple[int, str], int] = {}


def of(pid: int) -> str | None:
    """Return the start id of the process that has this pid, or None if it has ended."""
    if not system.LINUX:
        return _portable(pid)
    ticks = _ticks(pid)
    return f"{_own_scope()}/{ticks}" if ticks else None


def local_pid(pid: int, start_id: str) -> int | None:
    """Return the pid that a process has for us, or None if it has ended or is out of our sight.

    That differs from `pid` if the process was recorded in a pid namespace inside ours, such as a sandbox's.
    """
    if not _is_foreign(start_id):
        return pid if of(pid) == start_id else None
    _, namespace, ticks = start_id.split("/")
    known = _found.get((pid, start_id))
    for candidate in [known] if known else procfs.pids():
        if _ticks(candidate) == ticks and _is_known_as(candidate, pid, namespace):
            _found[pid, start_id] = candidate
            return candidate
    return None


def reachable_pid(pid: int, start_id: str) -> int | None:
    """Return the pid that a process has for us, if we may also signal it. A sandbox on macOS forbids that."""
    local = local_pid(pid, start_id)
    try:
        if local:
            os.kill(local, 0)
    except OSError:
        return None
    return local


def is_running(pid: int, start_id: str) -> bool | None:
    """Whether a process still runs. None if that cannot be seen from here."""
    if not _is_foreign(start_id):
        present = of(pid)
        if present and present != start_id and HIDDEN in (present, start_id):
            return None
        return present == start_id
    if local_pid(pid, start_id):
        return True
    # We see either all processes of a namespace or none. None means that it has ended, or is not inside ours.
    namespace = start_id.split("/")[1]
    in_sight = is_outermost() or (pid, start_id) in _found or namespace in map(_namespace_of, procfs.pids())
    return False if in_sight else None


def is_outermost() -> bool:
    """Whether this process is in no container or sandbox that has pids of its own."""
    return not system.LINUX or _own_scope().endswith(f"/{_OUTERMOST}")


def as_seen_by(viewer: int, pid: int) -> int | None:
    """Return our pid for the process that the process `viewer` knows as `pid`, or None if there is none."""
    namespace = _namespace_of(viewer) if system.LINUX else None
    if namespace is None or _own_scope().endswith(f"/{namespace}"):
        return pid
    return next((each for each in procfs.pids() if _is_known_as(each, pid, namespace)), None)


def _ticks(pid: int) -> str | None:
    fields = procfs.stat_fields(pid)
    return fields[19].decode() if fields and fields[0] not in b"ZX" else None


def _is_foreign(start_id: str) -> bool:
    """Whether a start id is from this boot, but from another pid namespace."""
    if not system.LINUX:
        return False
    boot, namespace = _own_scope().split("/")
    return start_id.startswith(f"{boot}/") and not start_id.startswith(f"{boot}/{namespace}/")


def _is_known_as(candidate: int, pid: int, namespace: str) -> bool:
    """Whether our pid `candidate` is the process that has `pid` in a namespace inside ours."""
    # Its pid in our namespace comes first, and the one in its own comes last.
    pids = procfs.status_field(procfs.read(candidate, "status"), b"NSpid")
    # A process that forbids debugging also hides its namespace.
    return len(pids) > 1 and pids[-1] == pid and _namespace_of(candidate) in (namespace, None)


def _namespace_of(pid: int) -> str | None:
    try:
        return str(os.stat(f"/proc/{pid}/ns/pid").st_ino)
    except OSError:
        return None


def _own_scope() -> str:
    global _scope
    if not _scope:
        with open("/proc/sys/kernel/random/boot_id", "rb") as file:
            _scope = f"{file.read(13).decode()}/{os.stat('/proc/self/ns/pid').st_ino}"
    return _scope


def _portable(pid: int) -> str | None:
    from commission.host import process_table

    if process_table.has_ended(pid):
        return None
    started = process_table.start_time(pid)
    if started is None:
        return None if process_table.has_ended(pid) else HIDDEN
    return f"{started:.2f}"
