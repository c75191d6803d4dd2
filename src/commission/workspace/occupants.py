"""Whether any process still has a way into a folder that has been renamed."""

import os
import time
from collections.abc import Collection

from commission.home import Home
from commission.host import daemon_control, process_table, procfs, system

# A process that forks and exits may hide its child from one look at all processes.
_MOST_LOOKS = 3


def stay_in(folder: str, since: float, home: Home, patience: float) -> bool:
    """Whether some process stands in the folder, or has any of it open or mounted, and goes on so for a while.

    `since` is when the folder came into use. If processes cannot be listed, there is no telling, so the answer is yes.
    """
    deadline = time.monotonic() + patience
    while process_table.pids():
        # The daemon holds the folder open only to watch it.
        if not _any_in(folder, since, {daemon_control.identity(home)[0]}):
            return False
        if time.monotonic() > deadline:
            break
        time.sleep(patience / 10)
    return True


def _any_in(folder: str, since: float, harmless: Collection[int | None]) -> bool:
    # A container sees the folder under another path, but the random name is the same.
    name = "/".join(folder.split("/")[-2:])
    seen, mount_tables = set(harmless), set[str]()
    for _ in range(_MOST_LOOKS):
        pids = set(process_table.pids()) - seen
        if any(name in _paths_held(pid, since, mount_tables) for pid in pids):
            return True
        seen |= pids
    return False


def _paths_held(pid: int, since: float, mount_tables: set[str]) -> str:
    """Return text that names every file or folder which a process holds. Each mount table is read only once."""
    if not system.LINUX:
        return "\0".join([process_table.folder(pid) or "", *process_table.open_files(pid)])
    fields = procfs.stat_fields(pid)
    if not fields or int(fields[6]) & procfs.KERNEL_THREAD:
        return ""
    held = [procfs.link(pid, name) for name in ("cwd", "root", "exe", *procfs.descriptors(pid))]
    # Anyone may read the mounts of another user's process, such as a container's.
    table = procfs.link(pid, "ns/mnt")
    if not table or table not in mount_tables:
        mounts = procfs.read(pid, "mountinfo")
        held.append(os.fsdecode(mounts))
        mount_tables.update([table] if mounts else ())
    # To read every process's memory maps would take longer than all the rest of recycling.
    age = time.clock_gettime(time.CLOCK_BOOTTIME) - int(fields[19]) / os.sysconf("SC_CLK_TCK")
    if age < time.time() - since + 1:
        held.append(os.fsdecode(procfs.read(pid, "maps")))
    return "\0".join(held)
