"""The daemon's start and exit. It forks into two processes: the supervisor and the fork server."""

import gc
import os
import signal
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, NoReturn

from commission import daemon_socket
from commission.home import Home
from commission.host import daemon_control, limits, system

if TYPE_CHECKING:
    from commission.daemon.worker import LoadedCli


def run(home: Home, load: Callable[[], "LoadedCli"], *, stay: bool) -> NoReturn:
    """Run the daemon. With `stay`, it does not exit when idle, and keeps the limits that it was given.

    The process must have been started with its sockets and lifeline already open.
    """
    if not stay:
        limits.lift()
    system.detach_from_starter(daemon_control.LIFELINE_FD + 1)
    for file in (daemon_control.COMMANDS_FD, daemon_control.NOTICES_FD, daemon_control.LIFELINE_FD):
        os.set_inheritable(file, False)
    daemon_control.record_self(home)
    # Nothing is in memory that needs saving, so a signal may end either process at any point.
    for number in daemon_socket.SIGNALS:
        signal.signal(number, lambda *_: os._exit(0))

    # Fork before any thread or SQLite connection exists, but after the supervisor's imports, which the fork server
    # needs too. The two then share that memory, for as long as no collection writes to it.
    gc.disable()
    from commission.daemon.supervisor import Supervisor

    gc.freeze()
    fork_server = os.fork()
    if fork_server == 0:
        os.close(daemon_control.NOTICES_FD)
        os.close(daemon_control.LIFELINE_FD)
        try:
            from commission.daemon import forkserver

            forkserver.serve(home, load, stay=stay)
        finally:
            sys.excepthook(*sys.exc_info())
            os._exit(1)
    os.close(daemon_control.COMMANDS_FD)

    gc.enable()
    crashed = Supervisor(home, fork_server, stay=stay).run()
    # After a crash, a keeper, a service manager or the next workspace command starts a new daemon.
    os._exit(1 if crashed else 0)
