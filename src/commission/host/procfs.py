"""Reading Linux's `/proc`, which is several times as fast without psutil. Keepers load this."""

import errno
import os

# Among the flags in a `stat` file.
KERNEL_THREAD = 0x200000


def pids() -> list[int]:
    """Return the pids of all processes, if possible without the kernel's own threads, which may be most of them."""
    names = os.listdir("/proc")
    # Outside a container, those are the children of pid 2.
    fields = stat_fields(2)
    is_kernels = bool(fields) and int(fields[6]) & KERNEL_THREAD
    of_kernel = set(read(2, "task/2/children").decode().split()) if is_kernels else set()
    return [int(name) for name in names if name.isdigit() and name not in of_kernel]


def read(pid: int, name: str) -> bytes:
    """Return one of a process's files, or nothing if the process has ended or does not let us read it."""
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
            return file.readall()
    except OSError as error:
        # A zombie's `mountinfo` gives the last of these.
        if error.errno in (errno.ENOENT, errno.ESRCH, errno.EACCES, errno.EPERM, errno.EINVAL):
            return b""
        raise


def stat_fields(pid: int) -> list[bytes]:
    """Return the fields of a process's `stat` file that follow its name, or [] if it cannot be read."""
    # The name in brackets may hold anything, so count fields from its end.
    return read(pid, "stat").rpartition(b")")[2].split()


def status_field(status: bytes, name: bytes) -> list[int]:
    """Return the numbers on one line of a `status` file."""
    return list(map(int, status.partition(b"\n%s:" % name)[2].partition(b"\n")[0].split()))


def link(pid: int, name: str) -> str:
    """Return where one of a process's links leads, or nothing if it cannot be read."""
    try:
        return os.readlink(f"/proc/{pid}/{name}")
    except OSError:
        return ""


def descriptors(pid: int) -> list[str]:
    """Return the names of the links to a process's open files."""
    try:
        return [f"fd/{name}" for name in os.listdir(f"/proc/{pid}/fd")]
    except OSError:
        return []
