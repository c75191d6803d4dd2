"""What a process passes on to its children besides its environment: resource limits, niceness and the like.

A worker takes on its caller's, so that commands get what they would get without the daemon. A user who is not
root can only tighten most of them, so that is not always possible.
"""

import os
import resource
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import psutil

from commission import daemon_socket
from commission.host import procfs, system

# By a resource's number, its soft and hard limit. By name, the other settings. It is a plain dict because it
# travels through the daemon's sockets.
Limits = dict[int | str, Any]

_RESOURCES = sorted({getattr(resource, name) for name in dir(resource) if name.startswith("RLIMIT_")})
if system.LINUX:
    # Python has no name for the limit on file locks.
    _RESOURCES = list(range(_RESOURCES[-1] + 1))
# A worker has far more memory and descriptors in use than a process that has just started. Under tighter limits
# than these it could fail where its caller would not.
_ROOM_FOR_A_WORKER = {resource.RLIMIT_NOFILE: 128, resource.RLIMIT_AS: 1 << 30, resource.RLIMIT_DATA: 1 << 30}
# The limits that can make the daemon fail, with the value that it asks for. macOS refuses more open files.
_DAEMON_WANTS = {
    resource.RLIMIT_AS: resource.RLIM_INFINITY,
    resource.RLIMIT_CPU: resource.RLIM_INFINITY,
    resource.RLIMIT_DATA: resource.RLIM_INFINITY,
    resource.RLIMIT_FSIZE: resource.RLIM_INFINITY,
    resource.RLIMIT_NPROC: resource.RLIM_INFINITY,
    resource.RLIMIT_NOFILE: 10240,
}
_MOST_CPUS = 1024


def own() -> Limits:
    return of(os.getpid()) if system.LINUX else daemon_socket.own_limits()


def of(pid: int) -> Limits:
    """Return the limits of a process on Linux. Raise `OSError` if it has ended or does not let us read them."""
    status = procfs.read(pid, "status")
    return basics_of(pid) | {
        "scheduler": _read(_scheduler, pid, (os.SCHED_OTHER, 0)),
        "cpus": _read(os.sched_getaffinity, pid, set()),
        "io": _read(_io_priority, pid, (0, 0)),
        "oom": int(procfs.read(pid, "oom_score_adj") or 0),
        "groups": set(procfs.status_field(status, b"Groups")),
        # Whether `sudo` and the like are refused, as in most sandboxes.
        "confined": procfs.status_field(status, b"NoNewPrivs") == [1],
    }


def basics_of(pid: int) -> Limits:
    """Return only the resource limits and niceness of a process on Linux, which takes a sixth of the time."""
    found: Limits = {number: resource.prlimit(pid, number) for number in _RESOURCES}
    found["nice"] = os.getpriority(os.PRIO_PROCESS, pid)
    return found


def adopt(wanted: Limits, present: Limits) -> bool:
    """Change this process's limits from `present` to `wanted`, as far as it may. Return whether it has them all."""
    complete = True
    for key, value in wanted.items():
        if value != present[key]:
            try:
                complete &= _set(key, value)
            except (OSError, ValueError):
                complete = False
    return complete


def capped(wanted: Limits, present: Limits) -> Limits:
    """Return `wanted`, but with no higher hard limit or lower OOM score than `present`.

    A service manager sets these a little differently from a login. Soft limits are never lowered here.
    """
    result = dict(wanted)
    for number in _RESOURCES:
        soft, hard = wanted[number]
        result[number] = soft, max(soft, min(hard, present[number][1], key=_size), key=_size)
    if "oom" in wanted:
        result["oom"] = max(wanted["oom"], present["oom"])
    return result


def are_looser(these: Limits, those: Limits) -> bool:
    """Whether a process with `these` limits could take on `those`, but not the other way round."""
    return _can_reach(these, those) and not _can_reach(those, these)


def lift() -> None:
    """Shed as much as this process may of the limits and low priorities that it was started with."""
    for number, wanted in _DAEMON_WANTS.items():
        soft, hard = resource.getrlimit(number)
        # The second try works only with privileges.
        for most in (hard, max(hard, wanted, key=_size)):
            with suppress(OSError, ValueError):
                resource.setrlimit(number, (max(soft, min(wanted, most, key=_size), key=_size), most))
    present = own()
    usual: Limits = {"nice": min(present["nice"], 0)}
    if system.LINUX:
        usual = {"scheduler": (os.SCHED_OTHER, 0), **usual, "cpus": set(range(_MOST_CPUS)), "io": (0, 0)}
        usual["oom"] = min(present["oom"], 0)
    adopt(usual, present)


def _read(setting: Callable[[int], object], pid: int, usual: object) -> object:
    """Read a setting that some sandboxes and emulated kernels lack. There, all processes have the usual value."""
    try:
        return setting(pid)
    except (OSError, psutil.Error):
        return usual


def _scheduler(pid: int) -> tuple[int, int]:
    return os.sched_getscheduler(pid), os.sched_getparam(pid).sched_priority


def _io_priority(pid: int) -> tuple[int, int]:
    io_class, level = psutil.Process(pid).ionice()
    return int(io_class), level


def _set(key: int | str, value: Any) -> bool:
    match key:
        case int():
            if _size(value[0]) < _ROOM_FOR_A_WORKER.get(key, 0):
                return False
            resource.setrlimit(key, value)
        case "scheduler":
            os.sched_setscheduler(0, value[0], os.sched_param(value[1]))
        case "nice":
            os.setpriority(os.PRIO_PROCESS, 0, value)
        case "cpus":
            os.sched_setaffinity(0, value)
        case "io":
            return _set_io_priority(*value)
        case "oom":
            with open("/proc/self/oom_score_adj", "wb", buffering=0) as file:
                file.write(b"%d" % value)
        case "confined":
            # A confined caller that can reach the socket is served as any other. Confinement cannot be undone.
            return bool(value)
        case _:
            return False
    return True


def _set_io_priority(io_class: int, level: int) -> bool:
    has_levels = io_class in (psutil.IOPRIO_CLASS_RT, psutil.IOPRIO_CLASS_BE)
    try:
        psutil.Process().ionice(io_class, level if has_levels else None)
    except psutil.Error:
        return False
    return True


def _can_reach(present: Limits, wanted: Limits) -> bool:
    """Whether nothing in `wanted` takes a privilege to get, for a process that has `present`."""
    if wanted["nice"] < present["nice"]:
        return False
    if any(_size(wanted[number][1]) > _size(present[number][1]) for number in _RESOURCES):
        return False
    if not system.LINUX:
        return True
    leaves_idle = present["scheduler"][0] == os.SCHED_IDLE != wanted["scheduler"][0]
    leaves_confinement = present["confined"] and not wanted["confined"]
    gains_groups = not wanted["groups"] <= present["groups"]
    return not (leaves_idle or leaves_confinement or gains_groups or wanted["oom"] < present["oom"])


def _size(limit: int) -> int:
    """Return a limit as a number that can be compared. On Linux, Python gives "unlimited" as -1."""
    return limit % (1 << 64)
