"""What the system says about other processes. No question here raises: each has an answer for "unknown".

psutil's own errors are not the only ones. On macOS it raises a plain `PermissionError` in a sandbox, and
`OSError` or `SystemError` for a process that is in the middle of `exec` or of exiting.
"""

import os
import time
from collections.abc import Callable
from typing import TypeVar

import psutil

from commission.host import procfs, system

_Answer = TypeVar("_Answer")

_TRIES = 3


def pids() -> list[int]:
    """Return the pid of every process, or [] in a sandbox that forbids the list."""
    try:
        return procfs.pids() if system.LINUX else [pid for pid in psutil.pids() if pid]
    except (psutil.Error, OSError, SystemError):
        return []


def parent(pid: int) -> int | None:
    if system.LINUX:
        fields = procfs.stat_fields(pid)
        return int(fields[1]) if fields else None
    # psutil's `parent` lists all processes, and compares start times that move with the clock.
    return _ask(pid, lambda process: process.ppid())


def has_ended(pid: int) -> bool:
    """Whether there is certainly no such process, or only its zombie."""
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
    except (psutil.Error, OSError, SystemError):
        return not psutil.pid_exists(pid)


def start_time(pid: int) -> float | None:
    """Return when a process started, in seconds from some origin. Setting the clock does not change it."""
    # The public `create_time` adds the clock's steps since psutil was imported, so no two of our processes would
    # agree on it. This is the value by which psutil itself tells processes apart.
    return _ask(pid, lambda process: process._proc.create_time(monotonic=True))  # type: ignore[attr-defined]


def variable(pid: int, name: str) -> str | None:
    """Return an environment variable that a process was started with, or None if it is unset or unreadable.

    macOS shows no environment of its own programs, such as `/bin/sh`.
    """
    if not system.LINUX:
        return _ask(pid, lambda process: process.environ().get(name))
    _, found, rest = (b"\0" + procfs.read(pid, "environ")).partition(f"\0{name}=".encode())
    return os.fsdecode(rest.partition(b"\0")[0]) if found else None


def command_line(pid: int) -> list[str]:
    return _ask(pid, lambda process: process.cmdline()) or []


def name(pid: int) -> str | None:
    return _ask(pid, lambda process: process.name())


def folder(pid: int) -> str | None:
    return _ask(pid, lambda process: process.cwd())


def has_terminal(pid: int) -> bool:
    return _ask(pid, lambda process: process.terminal()) is not None


def group(pid: int) -> int | None:
    try:
        return os.getpgid(pid)
    except OSError:
        return None


def session(pid: int) -> int | None:
    try:
        return os.getsid(pid)
    except OSError:
        return None


def open_files(pid: int) -> list[str]:
    return [each.path for each in _ask(pid, lambda process: process.open_files()) or ()]


def ports(pid: int) -> set[int]:
    """Return the TCP ports that a process listens on."""
    sockets = _ask(pid, lambda process: process.net_connections("tcp")) or ()
    return {each.laddr.port for each in sockets if each.status == psutil.CONN_LISTEN}


def usage(pid: int) -> tuple[float, int]:
    """Return the percent of one core that a process has used since it started, and its resident bytes."""

    def measure(process: psutil.Process) -> tuple[float, int]:
        age = max(1.0, time.time() - process.create_time())
        return 100 * sum(process.cpu_times()[:2]) / age, process.memory_info().rss

    return _ask(pid, measure) or (0.0, 0)


def _ask(pid: int, question: Callable[[psutil.Process], _Answer]) -> _Answer | None:
    for _ in range(_TRIES):
        try:
            return question(psutil.Process(pid))
        except (psutil.Error, PermissionError):
            break
        except (OSError, SystemError):
            continue  # These come from a race, so the next try may work.
    return None
