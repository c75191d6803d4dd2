"""Daemons that are forked from a process which has done their imports and their warm-up.

Loading takes a daemon half a second, which is more than most tests take. From its entry point on, a forked
daemon runs as any other does, with its own store, sockets and environment. Tests of the daemon itself start
theirs as a user does.
"""

import ctypes
import functools
import gc
import importlib
import json
import os
import runpy
import signal
import subprocess
import sys
import traceback

from commission import home
from commission.host import daemon_control

# The first variable of the parent. Each daemon writes its own environment over it.
ROOM, ROOM_SIZE = "ROOM_FOR_ENVIRONMENT", 1 << 16


class Parent:
    """The process that forks the daemons. It ends when its input does."""

    def __init__(self, folder):
        # Tests find daemons by their command line, so this one ends as theirs does.
        python, flags, *module = daemon_control.python(daemon_control.MODULE)
        self.process = subprocess.Popen(
            [python, flags, __file__, *module],
            cwd=folder,
            env={ROOM: "x" * ROOM_SIZE, "HOME": str(folder), "LANG": "C.UTF-8"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def start_daemon(self, machine):
        """Returns once its sockets are bound, as `daemon start` does."""
        print(json.dumps(machine.env), file=self.process.stdin, flush=True)
        assert self.process.stdout.readline() == "bound\n"

    def close(self):
        self.process.communicate()


def fork_daemons():
    from commission.cli import warmup

    importlib.import_module("commission.daemon.supervisor")
    importlib.import_module("commission.daemon.forkserver")
    # Each daemon calls it again. libgit2 is left to them, because it reads HOME as it loads.
    warmup.preload = functools.cache(warmup.preload)
    warmup.preload()
    gc.freeze()
    # The system reaps the daemons.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    for line in sys.stdin:
        if os.fork() == 0:
            try:
                become_daemon(json.loads(line))
            finally:
                traceback.print_exc()
                print("failed", flush=True)
                os._exit(1)


def become_daemon(env):
    os.setsid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    replace_environment(env)
    store = home.current()
    endpoints = daemon_control.take_over(store)
    log = os.open(daemon_control.log_path(store), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    print("bound", flush=True)
    # By way of high numbers, so that placing one descriptor cannot overwrite another.
    files = [os.open(os.devnull, os.O_RDONLY), log, log, *endpoints]
    copies = [os.dup2(file, 100 + place) for place, file in enumerate(files)]
    for place, copy in enumerate(copies):
        os.dup2(copy, place)
    runpy.run_module(daemon_control.MODULE, run_name="__main__")


def replace_environment(env):
    """Keep what a daemon inherits of `env`. Also where other processes read it: tests find theirs by HOME."""
    getenv = ctypes.CDLL(None).getenv
    getenv.restype = ctypes.c_void_p
    room = getenv(ROOM.encode()) - len(f"{ROOM}=")
    os.environ.clear()
    os.environ.update(env)
    inherited = daemon_control.own_environment(home.current())
    os.environ.clear()
    os.environ.update(inherited)
    block = b"".join(b"%s=%s\0" % variable for variable in os.environb.items())
    ctypes.memmove(room, block.ljust(ROOM_SIZE, b"\0"), ROOM_SIZE)


if __name__ == "__main__":
    fork_daemons()
