"""The client's end of the daemon's sockets.

Every call pays for this module's imports, so it uses the C modules behind `socket` and `signal`.

The worker first sends one byte. The client then sends one request with its three streams attached, and after
that one byte for each signal that it gets. The worker confirms those with `HEARD`, and ends with one number.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import marshal
import os
import sys

from commission.home import Home

COMMANDS = "commands.sock"
NOTICES = "notices.sock"

# Outcomes other than an exit code. With each of them the call has not started.
UNREACHABLE = -1
NEEDS_CALLER = -2
OUTDATED = -3
# The call may have started, so it is never run again.
DIED = 256
# Not an outcome: the worker has got the signals that were sent so far.
HEARD = -4

# The worker's first byte. On Linux it reads the client's limits itself, which saves the client an import.
READY, READY_FOR_LIMITS = b"!", b"?"

SIGNALS = (_signal.SIGINT, _signal.SIGTERM, _signal.SIGHUP)

# The socket timeout, in seconds. It is longer than a daemon takes to start on a busy machine.
_TIMEOUT = 5.0
# A worker that has not confirmed a signal after this many seconds is stopped or stuck.
_SIGNAL_TIMEOUT = 2
# Raise this when a request changes its form, so that an older daemon refuses it before unpacking it.
_PROTOCOL = 2
# A socket's address holds 104 bytes on macOS and 108 on Linux.
_LONGEST_ADDRESS = 100


def allowed() -> bool:
    return os.environ.get("COMMISSION_NO_DAEMON", "") in ("", "0")


def open_socket(home: Home, name: str, *, bind: bool = False) -> _socket.socket:
    """Connect to one of the daemon's sockets, or bind it."""
    channel = _socket.socket(_socket.AF_UNIX)
    channel.settimeout(_TIMEOUT)
    attach = channel.bind if bind else channel.connect
    try:
        folder = os.stat(home.run)
        # Requests carry the environment: send none to a socket that another user could have put there.
        if folder.st_uid != os.geteuid() or folder.st_mode & 0o022:
            raise PermissionError(f"{home.run} is not private to this user")
        address = f"{home.run}/{name}"
        if len(os.fsencode(address)) <= _LONGEST_ADDRESS:
            attach(address)
        else:
            here = os.open(".", os.O_RDONLY)
            try:
                os.chdir(home.run)
                attach(name)
            finally:
                os.fchdir(here)
                os.close(here)
    except OSError:
        channel.close()
        raise
    return channel


def forward(home: Home, argv: list[str]) -> int:
    """Run this process's command in the daemon. Return its exit code, or one of the outcomes above."""
    try:
        channel = request(home, argv, os.getcwd(), dict(os.environb), own_umask(), (0, 1, 2))
    except OSError:
        return UNREACHABLE
    except KeyboardInterrupt:
        return 128 + int(_signal.SIGINT)

    signalled = 0

    def pass_on(number: int, _frame: object) -> None:
        nonlocal signalled
        signalled = number

        def give_up(*_signal_and_frame: object) -> None:
            try:
                os.write(
                    2, b"commission: the worker does not answer, and this command may have taken effect\n"
                )
            finally:
                os._exit(128 + number)

        _signal.signal(_signal.SIGALRM, give_up)
        # A further signal must not put off the end.
        _signal.alarm(_signal.alarm(0) or _SIGNAL_TIMEOUT)
        try:  # noqa: SIM105 (contextlib is too slow to import)
            channel.send(bytes([number]), _socket.MSG_DONTWAIT)
        except OSError:
            pass  # The worker is gone, which `outcome` reports.

    before = [(each, _signal.getsignal(each)) for each in SIGNALS]
    for number, handler in before:
        if handler != _signal.SIG_IGN:
            _signal.signal(number, pass_on)
    while (code := receive(channel)) == HEARD:
        _signal.alarm(0)
    for number, handler in before:
        _signal.signal(number, handler)
    channel.close()
    # If a signal came for a call that has not started, the call must not be started now.
    return 128 + signalled if signalled and code < 0 else code


def request(
    home: Home,
    argv: list[str],
    folder: str,
    environ: dict[bytes, bytes],
    umask: int,
    streams: tuple[int, ...],
    limits: dict[int | str, object] | None = None,
) -> _socket.socket:
    """Hand a call to a worker. If this raises, the worker has no whole request and runs nothing.

    The call runs under this process's limits. One that is made for another process gives that one's `limits`.
    """
    channel = open_socket(home, COMMANDS)
    try:
        greeting = channel.recv(1)
        if not greeting:
            raise ConnectionResetError("the daemon is leaving")
        for_another = limits is not None
        if greeting == READY_FOR_LIMITS and not for_another:
            limits = own_limits()
        body = marshal.dumps((installation(), os.getpid(), argv, folder, environ, umask, limits, for_another))
        channel.settimeout(None)
        message = len(body).to_bytes(4, "big") + body
        rights = b"".join([stream.to_bytes(4, sys.byteorder) for stream in streams])
        sent = channel.sendmsg([message], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, rights)])
        if sent < len(message):
            channel.sendall(message[sent:])
    except OSError:
        channel.close()
        raise
    return channel


def outcome(channel: _socket.socket) -> int:
    """Wait for the call's exit code, or the reason why it was not run."""
    code = receive(channel)
    channel.close()
    return code


def receive(channel: _socket.socket) -> int:
    """Wait for the worker's next number: `HEARD`, or the call's outcome."""
    try:
        answer = channel.recv(2)
    except OSError:
        return DIED
    return int.from_bytes(answer, "big", signed=True) if len(answer) == 2 else DIED


def notify(home: Home, notice: tuple[object, ...] = ()) -> bool:
    """Tell the daemon something, without waiting for it. An empty notice just wakes it."""
    try:
        channel = open_socket(home, NOTICES)
        try:
            channel.sendall(marshal.dumps(notice))  # type: ignore[arg-type]
        finally:
            channel.close()
    except OSError:
        return False
    return True


def own_umask() -> int:
    umask = os.umask(0o077)
    os.umask(umask)
    return umask


def own_limits() -> dict[int | str, object]:
    """Return this process's resource limits, by their numbers, and its niceness."""
    import resource

    numbers = {getattr(resource, name) for name in dir(resource) if name.startswith("RLIMIT_")}
    limits: dict[int | str, object] = {number: resource.getrlimit(number) for number in sorted(numbers)}
    limits["nice"] = os.getpriority(os.PRIO_PROCESS, 0)
    return limits


def installation() -> tuple[str, str, str, int]:
    """Return values that identify this installed copy of commission."""
    return sys.prefix, sys.version, __file__, _PROTOCOL
