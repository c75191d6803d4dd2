"""The entry point: hands the call to the daemon, else runs the CLI in this process."""

import os
import sys

from commission import daemon_socket, home


def main() -> None:
    argv = sys.argv[1:]
    # Text from the config and env files has to reach commands intact, whatever the locale.
    if sys.getfilesystemencoding() != "utf-8":
        from commission.host.daemon_control import python

        os.execv(sys.executable, [*python("commission"), *argv])
    # Open /dev/null on any closed standard stream. Otherwise the next file that we open would get the
    # stream's number, and our output with it.
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(spare, True)
    os.close(spare)

    outcome = (
        daemon_socket.forward(home.current(), argv) if daemon_socket.allowed() else daemon_socket.UNREACHABLE
    )
    if outcome == daemon_socket.DIED:
        os.write(2, b"commission: the worker died during this command, which may have taken effect\n")
        os._exit(1)
    if outcome >= 0:
        # Nothing was written here, so skip the interpreter's shutdown.
        os._exit(outcome)

    if "re" in sys.modules and daemon_socket.allowed():
        from commission.host import entry_script

        entry_script.trim(sys.argv[0])

    from commission.cli import app
    from commission.host import client_process

    client_process.interrupt_on(daemon_socket.SIGNALS)
    if outcome == daemon_socket.OUTDATED:
        from commission.host import daemon_control

        daemon_control.replace_outdated(home.current())
    os._exit(app.main(argv))
