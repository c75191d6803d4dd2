"""A forked child that runs the CLI's `main` for one call, with the caller's streams, folder and environment."""

import io
import marshal
import mmap
import os
import signal
import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NoReturn

from commission import daemon_socket
from commission.daemon.code_version import CodeVersion
from commission.home import Home
from commission.host import client_process, daemon_control, limits, polling, system

# Seconds to put a rehearsal off while other commands than task commands keep coming. It costs more than it saves those.
_REHEARSAL_DELAY = 0.3


@dataclass(frozen=True)
class LoadedCli:
    main: Callable[[list[str]], int]
    # Runs typical calls on scratch data. That copies the pages which the real call will write to.
    # It yields between steps, so that a call that has arrived need not wait for the rest.
    rehearse: Callable[[], Iterator[None]]
    code_version: CodeVersion
    # The commands on the task graph. They have no hooks or agents, and their time is counted in microseconds.
    task_commands: frozenset[str]
    # One byte that all workers share: whether the latest call was some other command.
    served_other: mmap.mmap = field(default_factory=lambda: mmap.mmap(-1, 1))


def wait_and_serve(
    home: Home, program: LoadedCli, listener: socket.socket, server: int, taken: int, *, stay: bool
) -> NoReturn:
    """Warm up, wait for one call, serve it and exit.

    The pipe `server` turns readable when the fork server is gone. The worker writes its pid to the pipe
    `taken` to tell the fork server that it has a call. `stay` is whether a service manager runs the daemon.
    """
    try:
        os.setsid()
        for step, _ in enumerate(program.rehearse()):
            pause = _REHEARSAL_DELAY if step == 0 and program.served_other[0] else 0
            if polling.readable([listener.fileno()], pause):
                break
        os.environ.clear()
        limits_at_start = limits.own()
        connection = _accept(listener, server)
        if connection:
            with suppress(OSError):
                os.write(taken, os.getpid().to_bytes(4, "big"))
            listener.close()
            os.close(taken)
            os.close(server)
            outcome = _serve(home, program, connection, limits_at_start, stay)
            # Whoever reads the caller's output waits until these are closed too.
            os.closerange(0, 3)
            _answer(connection, outcome)
    except (OSError, EOFError, KeyboardInterrupt):
        pass  # The caller has gone.
    except BaseException:  # noqa: BLE001 (a child must never return into the server's loop)
        sys.excepthook(*sys.exc_info())
    os._exit(0)


def _accept(listener: socket.socket, server: int) -> socket.socket | None:
    while server not in polling.readable([listener.fileno(), server]):
        with suppress(BlockingIOError, ConnectionError):  # A sibling was quicker.
            connection, _ = listener.accept()
            if system.peer_is_this_user(connection.fileno()):
                return connection
            connection.close()
    return None


def _serve(
    home: Home, program: LoadedCli, connection: socket.socket, limits_at_start: limits.Limits, stay: bool
) -> int:
    connection.setblocking(True)
    connection.send(daemon_socket.READY if system.LINUX else daemon_socket.READY_FOR_LIMITS)
    # Check the code now, while the client is still writing its request.
    same_code = program.code_version.same_code()
    request, streams = _receive(connection)
    # Check the installation before unpacking: only a request's first item means the same in every version.
    if request[0] != daemon_socket.installation():
        return _outdated(home, streams)
    _, client, argv, folder, environ, umask, wanted, for_another = request
    try:
        os.chdir(folder)
    except OSError:
        _close(streams)
        return daemon_socket.NEEDS_CALLER
    if not same_code or not program.code_version.same_plugins(os.fsdecode(environ.get(b"PYTHONPATH", b""))):
        return _outdated(home, streams)
    is_task_command = bool(argv) and argv[0] in program.task_commands
    program.served_other[0] = not is_task_command
    peer = system.peer_pid(connection.fileno())
    if for_another:
        # No caller waits who could run it instead, so it gets as many of the limits as can be had.
        limits.adopt(wanted, limits.own())
    elif is_task_command and _take_on_basics(peer, limits_at_start):
        pass  # That is enough for a task command, and saves it a third of a millisecond.
    elif refusal := _take_on_limits(peer, wanted, limits_at_start, stay):
        if refusal == daemon_socket.OUTDATED:
            return _outdated(home, streams)
        _close(streams)
        return refusal

    for place, stream in enumerate(streams):
        os.dup2(stream, place)
    _close(streams)
    # Help and completion print through these. The inherited objects were set up for the daemon's log file.
    sys.stdout, sys.stderr = (
        io.TextIOWrapper(io.FileIO(place, "w", False), "utf-8", "replace") for place in (1, 2)
    )
    os.environb.update(environ)
    os.umask(umask)
    time.tzset()
    client_process.serve(peer or client)
    news = _follow_client(connection)
    try:
        return program.main(argv)
    except client_process.NeedsCaller:
        return daemon_socket.NEEDS_CALLER
    finally:
        signal.signal(news, signal.SIG_IGN)


def _take_on_basics(peer: int, own: limits.Limits) -> bool:
    """Give this process the client's resource limits and niceness, if it can read them. Return whether it has them."""
    try:
        return bool(peer) and limits.adopt(limits.basics_of(peer), own)
    except OSError:
        return False


def _take_on_limits(peer: int, sent: limits.Limits | None, at_start: limits.Limits, stay: bool) -> int | None:
    """Give this process the client's limits. If it cannot have them, return the outcome for the client.

    The client then runs the call itself. If it is freer than the daemon, it also replaces the daemon. Two
    callers that are each tighter in some way thus never take turns at that.
    """
    replace = daemon_socket.NEEDS_CALLER if stay else daemon_socket.OUTDATED
    if sent is None and not peer:
        # The daemon was started in a sandbox with pids of its own, and the client is outside it.
        return replace
    try:
        wanted = sent or limits.of(peer)
    except OSError:
        return daemon_socket.NEEDS_CALLER
    # Read them again: a try at the basics may have changed them, and so may someone else while we waited.
    own = limits.own()
    if limits.adopt(limits.capped(wanted, own) if stay else wanted, own):
        return None
    return replace if limits.are_looser(wanted, at_start) else daemon_socket.NEEDS_CALLER


def _answer(connection: socket.socket, number: int) -> None:
    connection.send(number.to_bytes(2, "big", signed=True))


def _receive(connection: socket.socket) -> tuple[Any, list[int]]:
    data, streams, _, _ = socket.recv_fds(connection, 1 << 16, 3)
    while len(data) < 4 or len(data) < 4 + int.from_bytes(data[:4], "big"):
        more = connection.recv(1 << 20)
        if not more:
            raise EOFError
        data += more
    return marshal.loads(data[4:]), streams


def _follow_client(connection: socket.socket) -> int:
    """Raise in this process the signals that the client forwards, and SIGHUP if the client dies.

    The kernel sends a signal when the connection has news, so no thread has to watch it. Return its number.
    """
    client_is_gone = False

    def heard(*_signal_and_frame: object) -> None:
        nonlocal client_is_gone
        if client_is_gone:
            return
        try:
            numbers = connection.recv(256, socket.MSG_DONTWAIT)
        except BlockingIOError:
            return
        except ConnectionError:
            numbers = b""
        client_is_gone = not numbers
        with suppress(OSError):
            _answer(connection, daemon_socket.HEARD)
        # A command of `exec` is in our group, and could not act on a signal if it was stopped along with us.
        os.killpg(os.getpid(), signal.SIGCONT)
        for number in numbers or [signal.SIGHUP]:
            signal.raise_signal(number)

    client_process.interrupt_on(daemon_socket.SIGNALS)
    news = system.signal_on_input(connection.fileno(), heard)
    heard()
    return news


def _outdated(home: Home, streams: list[int]) -> int:
    _close(streams)
    os.close(os.open(daemon_control.outdated_flag(home), os.O_CREAT | os.O_WRONLY, 0o600))
    return daemon_socket.OUTDATED


def _close(streams: list[int]) -> None:
    for stream in streams:
        os.close(stream)
