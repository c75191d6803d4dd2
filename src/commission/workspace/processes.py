"""Finding the processes that are ours, and stopping them.

Nothing here reaps a process: that would take the exit status from the parent that owns it.

A keeper from before an upgrade loads this module late, when it has the older `host.system` and
`host.daemon_control` in memory. `below` and `stop` must work with those.
"""

import os
import signal
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cached_property

from commission.host import client_process, daemon_control, process_table, start_ids
from commission.host.stopwatch import Stopwatch
from commission.workspace import owner_files
from commission.workspace.state import ports
from commission.workspace.state.records import OWNER_VARIABLE, Process, ServiceRun, Workspace

KEEPER_MODULE = "commission.workspace.keeper"

GRACE = 3.0
# SIGKILL takes this long only if the process is stuck in the kernel.
_LONGEST_KILL = 10.0

Finder = Callable[[], Iterable[int]]


def marked(prefix: str) -> list[int]:
    """Return the pids of the processes whose `COMMISSION_OWNER` starts with `prefix`."""
    found = [pid for pid in process_table.pids() if (_owner(pid) or "").startswith(prefix)]
    hidden = (pid for pid in owner_files.holders(prefix) if _owner(pid) is None and not is_commission(pid))
    return [*found, *hidden]


class Tree:
    """A snapshot of the process tree, read on first use."""

    @cached_property
    def _children(self) -> dict[int, list[int]]:
        children: dict[int, list[int]] = {}
        for pid in process_table.pids():
            parent = process_table.parent(pid)
            if parent is not None and parent != pid:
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
    markers = ((each, _owner(each) or workspace_id) for each in found)
    foreign = set(tree.family(each for each, marker in markers if not marker.startswith(workspace_id)))
    return [each for each in found if each not in foreign]


def workspace_in(environ: Mapping[str, str]) -> str:
    return environ.get(OWNER_VARIABLE, "").partition("/")[0]


def group(leader: int) -> list[int]:
    return [pid for pid in process_table.pids() if process_table.group(pid) == leader]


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
    servers = [pid for pid in working_in(workspace) if process_table.ports(pid) & taken] if taken else []
    found = [pid for run in workspace.services.values() for pid in of_service(workspace, run)]
    found += of_agent(workspace) + family([*marked(f"{workspace.id}/"), *_pids(workspace.strays), *servers])
    watched = _pids([workspace.agent.process]) if workspace.agent and not workspace.agent.launched else []
    return [pid for pid in found if pid not in watched]


def working_in(workspace: Workspace) -> list[int]:
    return [pid for pid in process_table.pids() if workspace.contains(process_table.folder(pid) or "")]


def stop(find: Finder, grace: float = GRACE) -> int:
    """Terminate, wait, then kill, until `find` returns no more processes. Return how many were signalled.

    The caller and its ancestors are spared.
    """
    seen: set[Process] = set()
    spared: set[int] = set()
    stopwatch = Stopwatch()
    while pids := dict.fromkeys(find()):
        spared = spared or ancestry()
        # Signal in the order found, parents first: a parent that sees its child die may exit without cleaning
        # up.
        found = (Process.of(pid) for pid in pids if pid not in spared)
        fresh = [process for process in found if process and process not in seen]
        if not fresh:
            break
        seen.update(fresh)
        groups = _unlisted_groups(fresh, spared)
        # What appears during the grace is stopped in the next round, with what grace is left.
        _signal(fresh, groups, signal.SIGTERM)
        _signal(fresh, groups, signal.SIGCONT)
        if not _wait_for_exit(fresh, stopwatch, grace) or groups:
            _signal(fresh, groups, signal.SIGKILL)
            _wait_for_exit(fresh, stopwatch, grace + _LONGEST_KILL)
        if stopwatch.read() > grace + _LONGEST_KILL:
            break
    return len(seen)


def wait(processes: Iterable[Process | None], seconds: float) -> bool:
    return _wait_for_exit([each for each in processes if each], Stopwatch(), seconds)


def ancestry() -> set[int]:
    """Return the pids of this process, its client, and their ancestors.

    The walk stops below the daemon, so whoever happened to start the daemon is not included.
    """
    pids = {os.getpid(), client_process.pid()}
    for pid in list(pids):
        for each in (pid, *ancestors(pid)):
            if _module(each) == daemon_control.MODULE:
                break
            pids.add(each)
    return pids


def named_by_caller(pid: int) -> Process | None:
    """Return the process that the caller means by `pid`. A caller in a sandbox has pids of its own."""
    caller = client_process.pid()
    local = start_ids.as_seen_by(caller, pid)
    # An agent that runs its commands in a sandbox names itself by the pid that it has outside.
    if local is None and pid in ancestors(caller):
        local = pid
    return Process.of(local) if local else None


def _pids(processes: Iterable[Process | None]) -> list[int]:
    return [pid for each in processes if each and (pid := each.local_pid)]


def _owner(pid: int) -> str | None:
    return process_table.variable(pid, OWNER_VARIABLE)


def _unlisted_groups(processes: list[Process], spared: set[int]) -> set[int]:
    """Where a sandbox forbids listing processes, return the groups that these lead, in place of their children."""
    if process_table.pids():
        return set()
    leaders = {each.pid for each in processes if process_table.group(each.pid) == each.pid}
    return leaders - set(map(process_table.group, spared))


def _signal(processes: Iterable[Process], groups: set[int], number: int) -> None:
    # A negative pid stands for a group.
    for pid in (*(pid for pid in _pids(processes) if pid not in groups), *(-each for each in groups)):
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def _wait_for_exit(processes: list[Process], stopwatch: Stopwatch, deadline: float) -> bool:
    pause = 0.001
    while any(each.local_pid for each in processes):
        if stopwatch.read() >= deadline:
            return False
        time.sleep(pause)
        pause = min(2 * pause, 0.05)
    return True


def ancestors(pid: int) -> list[int]:
    """Return the pids of a process's ancestors, nearest first."""
    line = [pid]
    while (parent := process_table.parent(line[-1])) and parent not in line:
        line.append(parent)
    return line[1:]


def runs(pid: int, program: str) -> bool:
    """Whether a process is that program, or an interpreter that runs a script of its name."""
    words = [word for word in process_table.command_line(pid) if not word.startswith("-")][:2]
    return any(os.path.basename(word).partition(".")[0] == program for word in words)


def is_named(pid: int, name: str) -> bool:
    return process_table.name(pid) == name


def is_commission(pid: int) -> bool:
    return _module(pid) in (daemon_control.MODULE, KEEPER_MODULE)


def _module(pid: int) -> str:
    """Return the module that a process runs, if it was started with `daemon_control.python`'s command line."""
    return "".join(process_table.command_line(pid)[3:4])
