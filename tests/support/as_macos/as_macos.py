"""Makes Linux look to commission's processes as macOS does, going by the sources of psutil, XNU and Codex.

- Every call that only Linux has is gone, and reading `/proc` is an error. So there is no subreaper.
- psutil's `create_time` differs from one of our processes to the next, as it does after a step of the clock.
- `environ` and `cmdline` fail now and then, and the system's own programs show no environment.
- `poll` does not report the end of a named pipe.
- With AS_IN_A_SANDBOX set, listing processes raises a plain `PermissionError`, as in Codex's sandbox.

The tests' own process is left as it is, since it has to find what commission has lost.
"""

import os
import sys

SYSTEM_FOLDERS = ("/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/")


def without_linux(system):
    import resource

    system.LINUX = False
    for name in ("pidfd_open", "waitid", "sched_getaffinity", "sched_setaffinity", "sched_setscheduler"):
        vars(os).pop(name, None)
    vars(resource).pop("prlimit", None)
    package = os.path.dirname(os.path.dirname(system.__file__))

    def forbid_proc(event, arguments):
        reads_proc = event in ("open", "os.listdir") and str(arguments[0]).startswith("/proc")
        if reads_proc and sys._getframe(1).f_code.co_filename.startswith(package):
            raise AssertionError(f"macOS has no {arguments[0]}")

    sys.addaudithook(forbid_proc)


def with_deaf_poll(polling):
    import select
    import stat
    import types

    class Poll:
        def __init__(self):
            self.real = select.poll()
            self.poll = self.real.poll

        def register(self, file, event):
            is_pipe = stat.S_ISFIFO(os.fstat(file).st_mode)
            if not is_pipe or os.readlink(f"/proc/self/fd/{file}").startswith("pipe:"):
                self.real.register(file, event)

    polling.select = types.SimpleNamespace(**vars(select) | {"poll": Poll})


def with_failures(psutil):
    import itertools

    process, calls = psutil.Process, itertools.count(1)
    create_time, environ, pids = process.create_time, process.environ, psutil.pids

    def now_and_then_failing(method):
        def call(self):
            number = next(calls) % 8
            if number == 1:
                raise SystemError("<built-in function proc_cmdline> returned a result with an exception set")
            if number == 4:
                raise OSError(5, "Input/output error (originated from sysctl(KERN_PROCARGS2))")
            return method(self)

        return call

    def visible_environ(self):
        program = self._proc.exe()
        return {} if program.startswith(SYSTEM_FOLDERS) and "python" not in program else environ(self)

    def listed():
        if os.environ.get("AS_IN_A_SANDBOX"):
            raise PermissionError(1, "Operation not permitted (originated from sysctl(KERN_PROC_ALL))")
        return pids()

    def denied(*_arguments):
        raise psutil.AccessDenied

    process.create_time = lambda self: create_time(self) + os.getpid() % 1000 / 1000
    process.environ = now_and_then_failing(visible_environ)
    process.cmdline = now_and_then_failing(process.cmdline)
    del process.ionice, process.cpu_affinity
    psutil.pids, psutil.net_connections = listed, denied


CHANGES = {
    "commission.host.system": without_linux,
    "commission.host.polling": with_deaf_poll,
    "psutil": with_failures,
}


class Finder:
    """Applies each change right after its module has been loaded."""

    @staticmethod
    def find_spec(name, path, target=None):
        if name not in CHANGES or "_pytest" in sys.modules:
            return None
        from importlib.machinery import PathFinder

        spec = PathFinder.find_spec(name, path, target)
        if spec:
            load = spec.loader.exec_module
            spec.loader.exec_module = lambda module: (load(module), CHANGES[name](module))
        return spec


sys.meta_path.insert(0, Finder)
