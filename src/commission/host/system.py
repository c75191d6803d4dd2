"""Calls that differ between Linux and macOS. Keepers load this, so heavy imports wait until they are used."""

import _signal  # type: ignore[import-not-found]
import errno
import fcntl
import os
import sys

LINUX = sys.platform == "linux"

_F_SETPIPE_SZ = 1031
_FICLONE = 0x40049409
_SO_PEERCRED = 17
_RESET = (_signal.SIGINT, _signal.SIGTERM, _signal.SIGHUP, _signal.SIGPIPE, _signal.SIGXFSZ)

PIPE_SIZE = 1 << 20
EXITED_WITH, KILLED_BY = "exited with", "was killed by signal"

_scope = ""


def start_id(pid: int) -> str | None:
    """Return an id that tells a process from any other with the same pid, or None if it has ended."""
    if not LINUX:
        return _portable_start_id(pid)
    fields = _stat(pid)
    return f"{_pid_scope()}/{int(fields[19])}" if fields and fields[0] not in b"ZX" else None


def _stat(pid: int) -> list[bytes]:
    try:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
            # The name in brackets may hold anything, so count fields from its end.
            return file.read(2048).rpartition(b")")[2].split()
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return []


def in_other_namespace(mark: str) -> bool:
    """Whether the start_id `mark` is from this boot but another pid namespace, such as a sandbox's."""
    if not LINUX:
        return False
    boot, namespace = _pid_scope().split("/")
    return mark.startswith(boot) and not mark.startswith(f"{boot}/{namespace}/")


def _pid_scope() -> str:
    global _scope
    if not _scope:
        with open("/proc/sys/kernel/random/boot_id", "rb") as file:
            _scope = f"{file.read(13).decode()}/{os.stat('/proc/self/ns/pid').st_ino}"
    return _scope


def _portable_start_id(pid: int) -> str | None:
    import psutil

    try:
        process = psutil.Process(pid)
        return None if process.status() == psutil.STATUS_ZOMBIE else f"{process.create_time():.2f}"
    except psutil.Error:
        return None


def variable_of(pid: int, name: str) -> str | None:
    """Return an environment variable that a process was started with, or None if it is unset or unreadable."""
    if not LINUX:
        import psutil

        try:
            return psutil.Process(pid).environ().get(name)
        except psutil.Error:
            return None
    try:
        with open(f"/proc/{pid}/environ", "rb", buffering=0) as file:
            _, found, rest = (b"\0" + file.readall()).partition(f"\0{name}=".encode())
    except OSError:
        return None
    return os.fsdecode(rest.partition(b"\0")[0]) if found else None


def parents() -> dict[int, int]:
    """Return the parent pid of every process, by pid."""
    if not LINUX:
        import psutil

        return {each.pid: each.info["ppid"] for each in psutil.process_iter(["ppid"])}
    stats = ((int(name), _stat(int(name))) for name in os.listdir("/proc") if name.isdigit())
    return {pid: int(fields[1]) for pid, fields in stats if fields}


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
    """Share the source's blocks with the target, if the file system can."""
    try:
        return LINUX and fcntl.ioctl(target, _FICLONE, source) == 0
    except OSError:
        return False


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


def spawn(argv: list[str], environ: dict[str, str], files: list[int | None], program: str = "") -> int:
    """Start a program in a session of its own, with `files` as descriptors 0, 1, 2... (None: /dev/null).

    This forks by hand. `posix_spawn` cannot start a session in conda's Python, and `subprocess` cannot choose
    descriptor numbers and is too heavy for a keeper.
    """
    failure, report = os.pipe()
    # Block signals during the fork, or one of our handlers could run in the child.
    blocked = _signal.pthread_sigmask(_signal.SIG_BLOCK, _RESET)
    try:
        if (child := os.fork()) == 0:
            _exec_in_child(program or argv[0], argv, environ, files, report)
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
    program: str, argv: list[str], environ: dict[str, str], files: list[int | None], report: int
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
