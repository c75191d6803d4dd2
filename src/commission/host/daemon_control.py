"""Starting and stopping the daemon. Keepers load this, so it stays light.

The daemon holds the writing end of a FIFO, its lifeline. A reader learns at once when it dies, with no
pid to go stale. Whoever starts it binds its sockets first, so calls can queue while it loads.
"""

import _signal  # type: ignore[import-not-found]
import os
import sys

from commission import daemon_socket
from commission.home import Home
from commission.host import polling, start_ids, system
from commission.host.locks import Lock

MODULE = "commission.commissiond"
# The descriptors that the daemon is started with.
COMMANDS_FD, NOTICES_FD, LIFELINE_FD = 3, 4, 5

_GRACE = 5.0
_LONGEST_LOG = 1 << 20


def fifo(home: Home) -> str:
    return f"{home.run}/lifeline"


def pid_file(home: Home) -> str:
    return f"{home.run}/daemon.pid"


def log_path(home: Home) -> str:
    return home.private("logs") + "/daemon.log"


def open_lifeline(home: Home) -> int | None:
    """Open the lifeline: a descriptor that turns readable when the daemon dies. None if no daemon runs."""
    try:
        lifeline = os.open(fifo(home), os.O_RDONLY | os.O_NONBLOCK)
    except (FileNotFoundError, NotADirectoryError):
        return None
    try:
        os.read(lifeline, 1)
    except BlockingIOError:
        return lifeline
    os.close(lifeline)
    return None


def running(home: Home) -> bool:
    lifeline = open_lifeline(home)
    if lifeline is not None:
        os.close(lifeline)
    return lifeline is not None


def identity(home: Home) -> tuple[int | None, str]:
    """Return the running daemon's pid and start_id, or `(None, "")` if no daemon runs."""
    if not running(home):
        return None, ""
    with _start_lock(home):
        return _identity(home)


def start(home: Home) -> bool:
    """Start the daemon unless one is running. Return whether this call started it."""
    if running(home):
        return False
    with _start_lock(home):
        return not running(home) and _spawn(home)


def stop(home: Home) -> bool:
    """Stop the daemon. Return False if none was running."""
    if not running(home):
        return False
    with _start_lock(home):
        return _stop(home)


def restart(home: Home) -> None:
    with _start_lock(home):
        _stop(home)
        _spawn(home)


def replace_outdated(home: Home) -> None:
    """Restart a daemon that refused a call, unless another caller has already restarted it.

    A caller in a sandbox leaves it alone. It could not stop the daemon, and should not start the next one.
    """
    with _start_lock(home):
        if running(home) and not _reachable_pid(home):
            return
        try:
            os.unlink(outdated_flag(home))
        except FileNotFoundError:
            return
        _stop(home)
        _spawn(home)


def outdated_flag(home: Home) -> str:
    return f"{home.run}/outdated"


def take_over(home: Home) -> list[int]:
    """Stop any running daemon, and record this process as the daemon. Return the descriptors for `become`."""
    with _start_lock(home):
        _stop(home)
        files = _endpoints(home)
        record_self(home)
    return files


def become(home: Home, files: list[int]) -> None:
    """Replace this process with the daemon, which inherits the descriptors from `take_over`."""
    high = [os.dup2(file, 100 + offset, inheritable=False) for offset, file in enumerate(files)]
    for place, file in enumerate(high, COMMANDS_FD):
        os.dup2(file, place)
    os.execve(sys.executable, [*python(MODULE), "--stay"], own_environment(home))


def python(module: str) -> list[str]:
    """Return the command line that runs one of our modules with this interpreter."""
    # -P: never import from the current folder, which is the user's.
    # -E: passed on if we were started with it, as by pipx, so that a PYTHONPATH meant for the user's project
    # does not apply.
    return [sys.executable, f"-P{'E' * sys.flags.ignore_environment}Xutf8", "-m", module]


def own_environment(home: Home) -> dict[str, str]:
    """Return the environment for the daemon and keepers. It has no claim, agent marker or secret."""
    kept = ("HOME", "PATH", "LANG", "LC_", "TMPDIR", "USER", "LOGNAME", "XDG_", "PYTHON", "LD_LIBRARY_PATH")
    environ = {name: value for name, value in os.environ.items() if name.startswith(kept)}
    if environ.get("PYTHONPATH"):
        environ["PYTHONPATH"] = ":".join(map(os.path.abspath, environ["PYTHONPATH"].split(":")))
    return environ | {"COMMISSION_DB": home.db}


def _start_lock(home: Home) -> Lock:
    return Lock(home.private("run") + "/start.lock")


def _endpoints(home: Home) -> list[int]:
    """Bind the daemon's two sockets and open its lifeline. Return the three descriptors."""
    for name in (daemon_socket.COMMANDS, daemon_socket.NOTICES, "outdated"):
        if os.path.lexists(f"{home.run}/{name}"):
            os.unlink(f"{home.run}/{name}")
    listeners = [
        daemon_socket.open_socket(home, name, bind=True)
        for name in (daemon_socket.COMMANDS, daemon_socket.NOTICES)
    ]
    for listener in listeners:
        listener.listen(1024)
    if not os.path.exists(fifo(home)):
        os.mkfifo(fifo(home), 0o600)
    return [*(listener.detach() for listener in listeners), os.open(fifo(home), os.O_RDWR)]


def _spawn(home: Home) -> bool:
    path = log_path(home)
    if os.path.exists(path) and os.path.getsize(path) > _LONGEST_LOG:
        os.replace(path, path + ".1")
    files = _endpoints(home)
    log = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    try:
        _record(home, system.spawn(python(MODULE), own_environment(home), [None, log, log, *files]))
    finally:
        for file in (log, *files):
            os.close(file)
    return True


def record_self(home: Home) -> None:
    """Write this process to the pid file.

    The daemon calls this too, in case the process that started it was killed before it wrote the file.
    """
    _record(home, os.getpid())


def _record(home: Home, daemon: int) -> None:
    aside = f"{pid_file(home)}.{os.getpid()}"
    with open(aside, "w") as file:
        file.write(f"{daemon} {start_ids.of(daemon)}")
    os.replace(aside, pid_file(home))


def _identity(home: Home) -> tuple[int | None, str]:
    try:
        with open(pid_file(home)) as file:
            number, start_id = file.read().split()
    except (FileNotFoundError, ValueError):
        return None, ""
    return int(number), start_id


def _reachable_pid(home: Home) -> int | None:
    """Return the pid under which this process can signal the daemon, if there is one."""
    daemon, start_id = _identity(home)
    return start_ids.reachable_pid(daemon, start_id) if daemon else None


def _stop(home: Home) -> bool:
    lifeline = open_lifeline(home)
    if lifeline is None:
        return False
    try:
        for signal in (_signal.SIGTERM, _signal.SIGKILL):
            if daemon := _reachable_pid(home):
                os.kill(daemon, signal)
            # The second look is for macOS, where a high descriptor does not show the lifeline's end.
            if polling.readable([lifeline], _GRACE) or not running(home):
                return True
    finally:
        os.close(lifeline)
    raise TimeoutError("the daemon did not stop")
