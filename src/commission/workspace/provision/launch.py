"""Starting a command in a workspace: in the caller's foreground, or detached under a keeper."""

import marshal
import math
import os
import shutil
import signal
import socket
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import asdict, replace
from functools import partial

from commission import daemon_socket
from commission.home import Home
from commission.host import daemon_control, system
from commission.host.presence import Presence
from commission.workspace import processes, runner
from commission.workspace.job import Job, log_path
from commission.workspace.keeper import LEFTOVER_GRACE
from commission.workspace.orphans import Orphans
from commission.workspace.output.masking import MaskedStream, Masker, Sink
from commission.workspace.output.pipe import OutputPipe
from commission.workspace.state.records import Process

# A callback that records the started process and its keeper. The process is None if it has ended already.
Started = Callable[[Process | None, Process | None], object]


def detached(
    job: Job,
    argv: Sequence[str],
    environ: Mapping[str, str],
    run: str,
    started: Started,
    *,
    cwd: str | None = None,
    service: str | None = None,
    port: int | None = None,
) -> None:
    cwd = cwd or job.workspace.path
    program = shutil.which(os.path.join(cwd, argv[0]) if "/" in argv[0] else argv[0], path=environ["PATH"])
    if not program:
        raise runner.cannot_start(argv[0], "there is no such program")
    masks, watch, sources = job.secrets()
    instructions = {
        "run": run,
        "command": (program, list(argv), cwd, {**environ, "PWD": cwd}),
        "log": log_path(job.home, job.logged_task, service),
        "service": service is not None,
        "port": port,
        "masks": masks,
        "sources": asdict(sources),
        "seen": watch.seen,
    }
    _start_keeper(job.home, instructions, argv[0], started)


def watching(home: Home, process: Process, started: Started) -> None:
    """Start a keeper for a process that we did not launch. It restarts the daemon while that process lives."""
    _start_keeper(home, {"watch": (process.pid, process.start_id)}, "a keeper", started)


def attached(
    job: Job,
    argv: Sequence[str],
    environ: Mapping[str, str],
    *,
    cwd: str,
    to_stderr: bool = False,
    started: Started | None = None,
    on_tick: runner.OnTick | None = None,
    log: Sink | None = None,
) -> tuple[int, list[int]]:
    """Run a command on this process's streams. Return its exit code, and the pids that it left running.

    A stream that is a terminal is handed over as it is. Any other is masked, and copied to the log.
    """
    with ExitStack() as stack:
        pipes: dict[int, OutputPipe] = {}
        # One pipe for two streams that lead to the same place keeps their lines in order.
        together = to_stderr or (not os.isatty(1) and os.path.samestat(os.fstat(1), os.fstat(2)))
        streams = (2, 2) if together else (1, 2)
        piped = {stream for stream in streams if not os.isatty(stream)}
        masker = job.masker() if piped else Masker({})
        for stream in piped:
            masked = MaskedStream(masker, partial(_write_all, stream, pipes), *filter(None, [log]))
            pipes[stream] = OutputPipe(masked.write)
            stack.callback(pipes[stream].close)
            stack.callback(masked.close)
        orphans = stack.enter_context(closing(Orphans(environ)))
        # An agent inherits its lock, so that it is still seen to live if we are killed.
        alive = stack.enter_context(closing(Presence(job.home))) if started else None
        inherited = orphans.descriptors + (alive.descriptors if alive else ())
        writers = [pipes[stream].writer if stream in pipes else stream for stream in streams]
        with _passing_signals() as pass_to:
            child = runner.start(
                argv, cwd, {**environ, "PWD": cwd}, [None, *writers], detached=False, inherited=inherited
            )
            try:
                orphans.follow(child.pid)
                pass_to(child.pid)
                if started and alive:
                    started(_shown(Process.of(child.pid), alive), Process.of(os.getpid()))
                runner.relay_output(child, list(pipes.values()), on_tick, math.inf)
            finally:
                if child.poll() is None:
                    processes.stop(lambda: processes.family([child.pid]), LEFTOVER_GRACE)
        for pipe in pipes.values():
            pipe.drain()
        return child.wait(), orphans.find()


def _shown(process: Process | None, alive: Presence) -> Process | None:
    if process is None:
        return None
    alive.take(process.pid, process.start_id)
    return replace(process, presence=alive.path)


def _start_keeper(home: Home, instructions: Mapping[str, object], what: str, started: Started) -> None:
    ours, theirs = socket.socketpair()
    with ours:
        with theirs, open(daemon_control.log_path(home), "ab") as log:
            argv = daemon_control.python(processes.KEEPER_MODULE)
            keeper = system.spawn(
                argv, daemon_control.own_environment(home), [theirs.fileno(), None, log.fileno()]
            )
        body = marshal.dumps({**instructions, "revives": daemon_socket.allowed()})
        ours.sendall(len(body).to_bytes(4, "big") + body)
        raw = ours.recv(1 << 14)
        if not raw:
            raise runner.cannot_start(what, f"its keeper died; see {daemon_control.log_path(home)}")
        answer, presence_file = marshal.loads(raw)
        if isinstance(answer, str):
            raise runner.cannot_start(what, answer)
        kept_by = Process.of(keeper)
        started(Process(*answer), kept_by and replace(kept_by, presence=presence_file))
        ours.send(b"!")


@contextmanager
def _passing_signals() -> Iterator[Callable[[int], None]]:
    """Forward signals to a child. Yield a function to call with the child's pid once it has started.

    Enter this before the child starts, so that no signal meant for the child can interrupt us instead.
    """
    child = 0
    early: list[int] = []

    def pass_on(number: int, _frame: object = None) -> None:
        if not child:
            early.append(number)
        # The terminal sends Ctrl-C and Ctrl-\ to the child itself, and a child may treat a second signal as
        # more urgent than the first.
        elif number not in (signal.SIGINT, signal.SIGQUIT) or not _in_foreground():
            with suppress(ProcessLookupError):
                os.kill(child, number)

    def pass_to(pid: int) -> None:
        nonlocal child
        child = pid
        for number in early:
            pass_on(number)

    # A signal that is ignored, as under nohup, stays ignored for the child.
    forwarded = [
        each for each in (*daemon_socket.SIGNALS, signal.SIGQUIT) if signal.getsignal(each) != signal.SIG_IGN
    ]
    before = {number: signal.signal(number, pass_on) for number in forwarded}
    try:
        yield pass_to
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _in_foreground() -> bool:
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def _write_all(stream: int, pipes: Mapping[int, OutputPipe], data: bytes) -> None:
    try:
        while data:
            data = data[os.write(stream, data) :]
    except BrokenPipeError:
        # Close our end of the command's pipe, so that it learns that nobody reads it, as in any pipeline.
        pipes[stream].hang_up()
