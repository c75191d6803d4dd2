"""Finding the processes that are ours, and stopping them.

Nothing here reaps a process: that would take the exit status from the parent that owns it.
"""

import os
import signal
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cached_property

import psutil

from commission.host import client_process, daemon_control, system
from commission.workspace.state import ports
from commission.workspace.state.records import OWNER_VARIABLE, Process, ServiceRun, Workspace

KEEPER_MODULE = "commission.workspace.keeper"

GRACE = 3.0
# SIGKILL takes this long only if the process is stuck in the kernel.
_LONGEST_KILL = 10.0

Finder = Callable[[], Iterable[int]]


def marked(prefix: str) -> list[int]:
    """Return the pids of the processes whose `COMMISSION_OWNER` starts with `prefix`."""
    return [
        pid for pid in psutil.pids() if (system.variable_of(pid, OWNER_VARIABLE) or "").startswith(prefix)
    ]


class Tree:
    """A snapshot of the process tree, read on first use."""

    @cached_property
    def _children(self) -> dict[int, list[int]]:
        children: dict[int, list[int]] = {}
        for pid, parent in system.parents().items():
            if pid != parent:
                children.setdefault(parent, []).append(pid)
        return children

    def family(self, roots: Iterable[int]) -> list[int]:
        """Return `roots` and all their descendants, except any daemon or keeper and the processes below it."""
        found = list(roots)
        for pid in found:
            found += [child for child in self._children.get(pid, ()) if not is_commission(child)]
        return list(dict.fromkeys(found))


def family(roots: Iterable[int]) -> list[int]:
    return Tree().family(roots)


def below(pid: int, workspace_id: str) -> list[int]:
    """Return the descendants of `pid`, started or adopted, except those marked for another workspace.

    A process that has started the daemon may have adopted what the daemon ran for other workspaces.
    """
    tree = Tree()
    found = tree.family([pid])[1:]
    markers = ((each, system.variable_of(each, OWNER_VARIABLE) or workspace_id) for each in found)
    foreign = set(tree.family(each for each, marker in markers if not marker.startswith(workspace_id)))
    return [each for each in found if each not in foreign]


def workspace_in(environ: Mapping[str, str]) -> str:
    return environ.get(OWNER_VARIABLE, "").partition("/")[0]


def group(leader: int) -> list[int]:
    members = []
    for pid in psutil.pids():
        with suppress(OSError):
            if pid and os.getpgid(pid) == leader:
                members.append(pid)
    return members


def start_time(pid: int) -> float:
    return psutil.Process(pid).create_time()


def orphans(since: float, environ: Mapping[str, str]) -> list[int]:
    """Return the processes that this one has adopted from a child that it started at `since` with `environ`."""
    if not system.LINUX or not system.has_children():
        return []
    adopted = []
    for pid in below(os.getpid(), workspace_in(environ)):
        with suppress(psutil.Error):
            if start_time(pid) >= since:
                adopted.append(pid)
    return adopted


def of_agent(workspace: Workspace) -> list[int]:
    agent = workspace.agent
    if not agent or not agent.launched:
        return []
    kept = [each for pid in _pids([agent.keeper]) if agent.process for each in below(pid, workspace.id)]
    return kept + family([*_pids([agent.process]), *marked(f"{workspace.id}/{agent.run}")])


def of_service(workspace: Workspace, run: ServiceRun) -> list[int]:
    """Return the pids of a service, including its keeper, which would otherwise restart the service."""
    kept = [each for pid in _pids([run.keeper]) for each in (pid, *below(pid, workspace.id))]
    return kept + family([*_pids(run.members), *marked(f"{workspace.id}/{run.id}")])


def of_workspace(workspace: Workspace) -> list[int]:
    """Return the pids of all that commission started for a workspace, and of servers in it on its ports.

    A shell or an editor that merely has its current folder in the workspace is the user's, and is left out.
    """
    taken = {port for port in workspace.ports.values() if not ports.is_free(port)}
    servers = [pid for pid in working_in(workspace) if ports_of(pid) & taken] if taken else []
    found = [pid for run in workspace.services.values() for pid in of_service(workspace, run)]
    found += of_agent(workspace) + family([*marked(f"{workspace.id}/"), *_pids(workspace.strays), *servers])
    watched = _pids([workspace.agent.process]) if workspace.agent and not workspace.agent.launched else []
    return [pid for pid in found if pid not in watched]


def working_in(workspace: Workspace) -> list[int]:
    inside = []
    for pid in psutil.pids():
        with suppress(psutil.Error):
            if workspace.contains(psutil.Process(pid).cwd()):
                inside.append(pid)
    return inside


def stop(find: Finder, grace: float = GRACE) -> int:
    """Terminate, wait, then kill, until `find` returns no more processes. Return how many were signalled.

    The caller and its ancestors are spared.
    """
    seen: set[Process] = set()
    spared: set[int] = set()
    started = time.monotonic()
    while pids := dict.fromkeys(find()):
        spared = spared or ancestry()
        # Signal in the order found, parents first: a parent that sees its child die may exit without cleaning
        # up.
        found = (Process.of(pid) for pid in pids if pid not in spared)
        fresh = [process for process in found if process and process not in seen]
        if not fresh:
            break
        seen.update(fresh)
        # What appears during the grace is stopped in the next round, with what grace is left.
        _signal(fresh, signal.SIGTERM)
        _signal(fresh, signal.SIGCONT)
        if not _wait_for_exit(fresh, started + grace):
            _signal(fresh, signal.SIGKILL)
            _wait_for_exit(fresh, started + grace + _LONGEST_KILL)
        if time.monotonic() > started + grace + _LONGEST_KILL:
            break
    return len(seen)


def wait(processes: Iterable[Process | None], seconds: float) -> bool:
    return _wait_for_exit([each for each in processes if each], time.monotonic() + seconds)


def ancestry() -> set[int]:
    """Return the pids of this process, its client, and their ancestors.

    The walk stops below the daemon, so whoever happened to start the daemon is not included.
    """
    pids = {os.getpid(), client_process.pid()}
    for pid in list(pids):
        with suppress(psutil.Error):
            process: psutil.Process | None = psutil.Process(pid)
            while process and _module(process.pid) != daemon_control.MODULE:
                pids.add(process.pid)
                process = process.parent()
    return pids


def _pids(processes: Iterable[Process | None]) -> list[int]:
    return [each.pid for each in processes if each and each.here]


def _signal(processes: Iterable[Process], number: int) -> None:
    for pid in _pids(processes):
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def _wait_for_exit(processes: list[Process], deadline: float) -> bool:
    pause = 0.001
    while any(each.here for each in processes):
        if time.monotonic() >= deadline:
            return False
        time.sleep(pause)
        pause = min(2 * pause, 0.05)
    return True


def ancestors(pid: int) -> list[int]:
    """Return the pids of a process's ancestors, nearest first."""
    try:
        return [each.pid for each in psutil.Process(pid).parents()]
    except psutil.Error:
        return []


def runs(pid: int, program: str) -> bool:
    """Whether a process is that program, or an interpreter that runs a script of its name."""
    try:
        words = [word for word in psutil.Process(pid).cmdline() if not word.startswith("-")][:2]
    except psutil.Error:
        return False
    return any(os.path.basename(word).partition(".")[0] == program for word in words)


def is_named(pid: int, name: str) -> bool:
    try:
        return psutil.Process(pid).name() == name
    except psutil.Error:
        return False


def is_commission(pid: int) -> bool:
    return _module(pid) in (daemon_control.MODULE, KEEPER_MODULE)


def _module(pid: int) -> str:
    """Return the module that a process runs, if it was started with `daemon_control.python`'s command line."""
    try:
        return "".join(psutil.Process(pid).cmdline()[3:4])
    except psutil.Error:
        return ""


def ports_of(pid: int) -> set[int]:
    """Return the TCP ports that a process listens on."""
    try:
        sockets = psutil.Process(pid).net_connections("tcp")
    except psutil.Error:
        return set()
    return {each.laddr.port for each in sockets if each.status == psutil.CONN_LISTEN}
