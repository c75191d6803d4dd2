"""Calls that differ between Linux and macOS. Keepers load this, so heavy imports wait until they are used."""

import _signal  # type: ignore[import-not-found]
import errno
import fcntl
import os
import sys

LINUX = sys.platform == "linux"

_F_SETPIPE_SZ = 1031
_FICLONE = 0x40049409
# FS_IOC_GETFLAGS, and those flags that the file system does not set by itself.
_GET_FLAGS, _USERS_FLAGS = 0x80086601, 0x628384FF
_SO_PEERCRED = 17
_F_SETSIG = 10
_CLONE_NOFOLLOW, _CLONE_NOOWNERCOPY = 1, 2
# The signals that a shell, `nohup` or Python may have left ignored, and those that we handle.
_RESET = (
    *(_signal.SIGINT, _signal.SIGQUIT, _signal.SIGTERM, _signal.SIGHUP, _signal.SIGPIPE, _signal.SIGXFSZ),
    *(_signal.SIGUSR1, _signal.SIGUSR2, _signal.SIGALRM, _signal.SIGXCPU, _signal.SIGCHLD),
    *(_signal.SIGTSTP, _signal.SIGTTIN, _signal.SIGTTOU),
)
# Shell scripts use the descriptors below this one as they please.
_FIRST_QUIET_DESCRIPTOR = 10

PIPE_SIZE = 1 << 20
EXITED_WITH, KILLED_BY = "exited with", "was killed by signal"


def has_children() -> bool:
    """Whether this process may have children. False only if it certainly has none."""
    try:
        if LINUX:
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def exit_notice(pid: int) -> int | None:
    """Return a descriptor that turns readable when the process ends, or None if the system offers none."""
    try:
        return os.pidfd_open(pid)
    except (AttributeError, OSError):
        return None


def widen_pipe(pipe: int) -> bool:
    try:
        return LINUX and fcntl.fcntl(pipe, _F_SETPIPE_SZ, PIPE_SIZE) > 0
    except PermissionError:
        return False  # The user's quota of pipe memory is spent.


def reflink(source: int, target: int) -> bool:
    """On Linux, share the source's blocks with the target, if the file system can."""
    try:
        return LINUX and fcntl.ioctl(target, _FICLONE, source) == 0
    except OSError:
        return False


def file_flags(file: int) -> int:
    """Return the flags of an open file or folder that a user can set, with `chattr` or `chflags`."""
    if not LINUX:
        return int(getattr(os.fstat(file), "st_flags", 0))
    try:
        return int.from_bytes(fcntl.ioctl(file, _GET_FLAGS, bytes(8))[:4], sys.byteorder) & _USERS_FLAGS
    except OSError:
        return 0


def clonefile(source: bytes, target: bytes) -> bool:
    """On macOS, create `target` with the source's blocks, shared. If that cannot be done, nothing is created."""
    if LINUX:
        return False
    import ctypes

    call = getattr(ctypes.CDLL(None), "clonefile", None)
    return call is not None and call(source, target, _CLONE_NOFOLLOW | _CLONE_NOOWNERCOPY) == 0


def flush(descriptor: int) -> None:
    """Wait until what was written to a file or folder would survive a power cut.

    On macOS `fsync` only hands the data to the drive, which may keep it in its cache.
    """
    if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
        try:
            fcntl.fcntl(descriptor, full_sync)
            return
        except OSError:
            pass  # Some file systems lack it, and each has its own error for that. A real fault recurs below.
    os.fsync(descriptor)


def signal_on_input(connection: int, handler: object) -> int:
    """Have a signal call `handler` whenever the connection has news. Return that signal's number.

    On Linux it is SIGCONT, so that news also wakes a process that has been stopped.
    """
    number: int = _signal.SIGCONT if LINUX else _signal.SIGIO
    _signal.signal(number, handler)
    if LINUX:
        fcntl.fcntl(connection, _F_SETSIG, number)
    fcntl.fcntl(connection, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(connection, fcntl.F_SETFL, os.O_ASYNC)
    return number


def open_for_child(path: str) -> int:
    """Open a file, and create it if need be, under a descriptor that a child can inherit without noticing."""
    opened = os.open(path, os.O_RDONLY | os.O_CREAT, 0o600)
    try:
        return fcntl.fcntl(opened, fcntl.F_DUPFD_CLOEXEC, _FIRST_QUIET_DESCRIPTOR)
    finally:
        os.close(opened)


def peer_is_this_user(connection: int) -> bool:
    """Whether the process at the other end of a Unix socket runs as this user.

    Only Linux is checked. Elsewhere this is always true, and the socket's private folder is the only guard.
    """
    return not LINUX or _peer(connection)[1] == os.geteuid()


def peer_pid(connection: int) -> int:
    """Return the pid at the other end of a Unix socket, or 0 if it is unknown.

    The pid is the one in our namespace. A peer in a sandbox knows itself by a different one.
    """
    return _peer(connection)[0] if LINUX else 0


def _peer(connection: int) -> list[int]:
    """Return the pid, user id and group id of the process at the other end of a Unix socket."""
    import _socket

    peer = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM, 0, connection)
    try:
        return list(memoryview(peer.getsockopt(_socket.SOL_SOCKET, _SO_PEERCRED, 12)).cast("I"))
    finally:
        peer.detach()


def watch_limit() -> int | None:
    """Return how many folders this user may watch with inotify, or None on other systems than Linux."""
    if not LINUX:
        return None
    with open("/proc/sys/fs/inotify/max_user_watches", "rb") as file:
        return int(file.read())


def spawn(
    argv: list[str],
    environ: dict[str, str],
    files: list[int | None],
    program: str = "",
    inherited: tuple[int, ...] = (),
) -> int:
    """Start a program in a session of its own, with `files` as descriptors 0, 1, 2... (None: /dev/null).

    It also gets the descriptors `inherited`, which come from `open_for_child`, under their present numbers.

    This forks by hand. `posix_spawn` cannot start a session in conda's Python, and `subprocess` cannot choose
    descriptor numbers and is too heavy for a keeper.
    """
    failure, report = os.pipe()
    # Block signals during the fork, or one of our handlers could run in the child.
    blocked = _signal.pthread_sigmask(_signal.SIG_BLOCK, _RESET)
    try:
        if (child := os.fork()) == 0:
            _exec_in_child(program or argv[0], argv, environ, files, inherited, report)
    finally:
        _signal.pthread_sigmask(_signal.SIG_SETMASK, blocked)
        os.close(report)
        # The child writes an errno if it fails. A successful exec closes the pipe with nothing written.
        error = os.read(failure, 1)
        os.close(failure)
    if error:
        os.waitpid(child, 0)
        raise OSError(error[0], os.strerror(error[0]), program or argv[0])
    return child


def _exec_in_child(
    program: str,
    argv: list[str],
    environ: dict[str, str],
    files: list[int | None],
    inherited: tuple[int, ...],
    report: int,
) -> None:
    try:
        os.setsid()
        nothing = os.open(os.devnull, os.O_RDWR)
        # Copies above the targets, so that placing one descriptor cannot overwrite another.
        report, *copies = (
            fcntl.fcntl(nothing if file is None else file, fcntl.F_DUPFD_CLOEXEC, len(files))
            for file in (report, *files)
        )
        for place, copy in enumerate(copies):
            os.dup2(copy, place)
        for file in inherited:
            os.set_inheritable(file, True)
        for number in _RESET:
            _signal.signal(number, _signal.SIG_DFL)
        _signal.pthread_sigmask(_signal.SIG_SETMASK, ())
        os.execve(program, argv, environ)
    except (OSError, ValueError) as error:
        os.write(report, bytes([getattr(error, "errno", errno.EINVAL)]))
    finally:
        os._exit(127)


def describe_exit(code: int | None) -> str:
    """Say how a process ended. `code` is its exit code, a signal's number negated, or None for a timeout."""
    if code is None:
        return "timed out"
    return f"{KILLED_BY} {-code}" if code < 0 else f"{EXITED_WITH} {code}"


def detach_from_starter(kept: int) -> None:
    """Change to `/` and close all descriptors from `kept` up, so that our starter waits on none of them."""
    os.chdir("/")
    for name in os.listdir("/dev/fd"):
        if int(name) >= kept:
            os.closerange(int(name), int(name) + 1)
