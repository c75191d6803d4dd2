"""The fork server, which keeps forked workers waiting. It has all code loaded, but no threads and no open store."""

import gc
import os
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from commission.daemon import worker
from commission.daemon.worker import LoadedCli
from commission.home import Home
from commission.host import daemon_control, polling

_WAITING = 2
# Forking would slow down a short call that is running. So a worker that took a call is replaced when a call
# ends, or after this many seconds.
_REFORK_DELAY = 0.03
# Workers that keep dying before they get a call will not get better by being forked again.
_MOST_IDLE_DEATHS = 20


def serve(home: Home, load: Callable[[], LoadedCli], *, stay: bool) -> NoReturn:
    """Load the CLI, then keep workers waiting for calls until the supervisor dies."""
    supervisor = daemon_control.open_lifeline(home)
    if supervisor is None:
        os._exit(0)
    gc.disable()
    program = load()
    gc.collect()
    # Collecting would write to every object's page, and so copy it in each child.
    gc.freeze()

    listener = socket.socket(fileno=daemon_control.COMMANDS_FD)
    listener.setblocking(False)
    alive, alive_writer = os.pipe()
    taken, taken_writer = os.pipe()
    ended, ended_writer = os.pipe()
    os.set_blocking(ended_writer, False)
    signal.set_wakeup_fd(ended_writer, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)

    def fork() -> int:
        child = os.fork()
        if child == 0:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for file in (supervisor, alive_writer, taken, ended, ended_writer):
                os.close(file)
            gc.enable()
            worker.wait_and_serve(home, program, listener, alive, taken_writer, stay=stay)
        return child

    waiting: set[int] = set()
    lull = True
    idle_deaths = 0
    while True:
        while len(waiting) < (_WAITING if lull else 1):
            waiting.add(fork())
        ready = polling.readable(
            [supervisor, taken, ended], None if len(waiting) == _WAITING else _REFORK_DELAY
        )
        if supervisor in ready:
            os._exit(0)
        lull = taken not in ready or ended in ready
        if taken in ready:
            idle_deaths = 0
            pids = os.read(taken, 4096)
            waiting -= {int.from_bytes(pids[start : start + 4], "big") for start in range(0, len(pids), 4)}
        if ended in ready:
            os.read(ended, 4096)
            with suppress(ChildProcessError):
                while child := os.waitpid(-1, os.WNOHANG)[0]:
                    idle_deaths += child in waiting
                    waiting.discard(child)
            if idle_deaths > _MOST_IDLE_DEATHS:
                os._exit(1)
            # The supervisor reads the time of the last call from here.
            with suppress(OSError):
                os.utime(daemon_control.pid_file(home))
