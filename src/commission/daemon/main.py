"""The daemon's life: split into supervisor and fork server, run, and leave."""

import os
import signal
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, NoReturn

from commission.home import Home
from commission.host import daemon_control, daemon_socket, system

if TYPE_CHECKING:
    from commission.daemon.worker import LoadedCli


def run(home: Home, load: Callable[[], "LoadedCli"], *, stay: bool) -> NoReturn:
    """It was started with its sockets and lifeline open. With `stay`, it does not leave when idle."""
    system.let_go(daemon_control.LIFELINE_FD + 1)
    for file in (daemon_control.COMMANDS_FD, daemon_control.NOTICES_FD, daemon_control.LIFELINE_FD):
        os.set_inheritable(file, False)
    daemon_control.record_self(home)
    # Nothing is in memory that needs saving, so a signal may end either process at any point.
    for number in daemon_socket.SIGNALS:
        signal.signal(number, lambda *_: os._exit(0))

    # Before any thread or SQLite connection exists, and before the slow imports: leases cannot wait.
    fork_server = os.fork()
    if fork_server == 0:
        os.close(daemon_control.NOTICES_FD)
        os.close(daemon_control.LIFELINE_FD)
        try:
            from commission.daemon import forkserver

            forkserver.serve(home, load)
        finally:
            sys.excepthook(*sys.exc_info())
            os._exit(1)
    os.close(daemon_control.COMMANDS_FD)

    from commission.daemon.supervisor import Supervisor

    crashed = Supervisor(home, fork_server, stay=stay).run()
    # A keeper, a service manager or the next workspace command starts another.
    os._exit(1 if crashed else 0)
