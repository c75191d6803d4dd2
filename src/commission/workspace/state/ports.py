"""Choosing a workspace's ports: free ones, and where possible the same each time that its task comes up."""

import errno
import hashlib
import socket
from collections.abc import Container, Iterable, Mapping

from commission.host import system
from commission.refusal import Code, Refusal, command
from commission.workspace.state.records import Workspace

# Below the ports that Linux hands to outgoing connections.
RANGE = range(20000, 32768)

_ADDRESSES = [(socket.AF_INET, "0.0.0.0"), (socket.AF_INET6, "::")]
if not system.LINUX:
    # BSD lets a wildcard address be bound beside a listener on loopback.
    _ADDRESSES += [(socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")]


def choose(
    workspace: Workspace, names: Iterable[str], pinned: Mapping[str, int], everyone: Iterable[Workspace]
) -> dict[str, int]:
    """Return a free port for each name, using the `pinned` ports where given.

    To reserve them, the caller must hold the state file's lock from this call until it has recorded them.
    """
    taken = {port: each.task for each in everyone for port in each.ports.values()}
    chosen = {}
    for name, port in pinned.items():
        if port in taken or not is_free(port):
            raise Refusal(
                Code.PORT_TAKEN,
                f"port {port} for {name} is taken by {taken.get(port, 'another program')}",
                hint=command("workspace list"),
            )
        chosen[name], taken[port] = port, workspace.task
    for name in names:
        if name not in chosen:
            chosen[name] = _first_free(f"{workspace.project}\0{workspace.task}\0{name}", taken)
            taken[chosen[name]] = workspace.task
    return chosen


def is_free(port: int) -> bool:
    for family, address in _ADDRESSES:
        try:
            with socket.socket(family) as probe:
                # Connections that linger after their server has gone do not make a port busy.
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                probe.bind((address, port))
        except OSError as error:
            # Any other error means that the machine, or a sandbox, lacks this kind of socket.
            if error.errno == errno.EADDRINUSE:
                return False
    return True


def _first_free(seed: str, taken: Container[int]) -> int:
    first = int.from_bytes(hashlib.sha256(seed.encode()).digest()[:8], "big")
    for step in range(len(RANGE)):
        port = RANGE[(first + step) % len(RANGE)]
        if port not in taken and is_free(port):
            return port
    raise Refusal(
        Code.PORT_TAKEN,
        f"every port from {RANGE[0]} to {RANGE[-1]} is taken",
        hint=command("workspace list"),
    )
