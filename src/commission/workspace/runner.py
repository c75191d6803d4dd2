"""Running an external command with a deadline."""

import os
import shlex
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import IO

from commission.host import polling, system
from commission.host.stopwatch import Stopwatch
from commission.refusal import Code, Refusal
from commission.workspace import processes
from commission.workspace.output.masking import Sink
from commission.workspace.output.pipe import OutputPipe
from commission.workspace.owner_files import OwnerFile
from commission.workspace.state.records import Process

TIMEOUT = 600.0

_TICK = 0.1
# Enough for a hook to clean up after itself, and short enough that Ctrl-C feels immediate.
_GRACE = 1.0

OnTick = Callable[[], object]


@dataclass(frozen=True)
class Completed:
    # None if the deadline passed.
    code: int | None
    seconds: float
    strays: tuple[Process, ...] = ()


def run(
    argv: Sequence[str],
    *,
    cwd: str,
    environ: Mapping[str, str],
    out: Sink,
    err: Sink | None = None,
    feed: bytes | None = None,
    timeout: float = TIMEOUT,
    on_tick: OnTick | None = None,
    follow_orphans: bool = False,
    terminal: bool = False,
) -> Completed:
    """Run a command, with `feed` as its only input, and with no terminal unless `terminal` is set.

    Without `err`, both output streams go to `out`. If the command times out or we are interrupted, every
    process that it started is stopped.

    With `follow_orphans`, processes that detached themselves are stopped too, and also when the command
    fails. If it succeeds, the ones that it left running are returned as `strays`.
    """
    started = time.monotonic()
    with ExitStack() as stack:
        pipes = [OutputPipe(sink) for sink in (out, err) if sink]
        for pipe in pipes:
            stack.callback(pipe.close)
        source: IO[bytes] | int | None = None if terminal else subprocess.DEVNULL
        if feed is not None:
            source = stack.enter_context(tempfile.TemporaryFile())
            source.write(feed)
            source.seek(0)
        streams = (source, pipes[0].writer, pipes[-1].writer)
        orphans = None
        if follow_orphans:
            from commission.workspace.orphans import Orphans

            orphans = stack.enter_context(closing(Orphans(environ)))
            child = start(argv, cwd, environ, streams, detached=not terminal, inherited=orphans.descriptors)
            orphans.follow(child.pid)
        else:
            file = stack.enter_context(closing(OwnerFile(environ)))
            child = start(argv, cwd, environ, streams, detached=not terminal, inherited=file.descriptors)
            file.handed_over()

        def adopted() -> list[int]:
            return orphans.find() if orphans else []

        code = None
        try:
            code = relay_output(child, pipes, on_tick, timeout)
        finally:
            if code is None or (code and follow_orphans):
                processes.stop(
                    lambda: processes.family([child.pid, *processes.group(child.pid)]) + adopted(), _GRACE
                )
                child.poll()
        for pipe in pipes:
            pipe.drain()
        strays = tuple(filter(None, map(Process.of, adopted())))
        return Completed(code, time.monotonic() - started, strays)


def start(
    argv: Sequence[str],
    cwd: str,
    environ: Mapping[str, str],
    streams: Sequence[IO[bytes] | int | None],
    *,
    detached: bool,
    inherited: Sequence[int] = (),
) -> "subprocess.Popen[bytes]":
    stdin, stdout, stderr = streams
    try:
        return subprocess.Popen(
            argv,
            cwd=cwd,
            env=environ,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            start_new_session=detached,
            pass_fds=inherited,
        )
    except OSError as error:
        missing = isinstance(error, FileNotFoundError) and error.filename == argv[0]
        reason = "there is no such program" if missing else f"{error.strerror}: {error.filename}"
        raise cannot_start(argv[0], reason) from error


def cannot_start(program: str, reason: str) -> Refusal:
    return Refusal(
        Code.CANNOT_START, f"cannot start {program}: {reason}", hint=shlex.join(["command", "-v", program])
    )


def relay_output(
    child: "subprocess.Popen[bytes]", pipes: Sequence[OutputPipe], on_tick: OnTick | None, timeout: float
) -> int | None:
    """Pass a child's output on until it exits, calling `on_tick` now and then.

    Return its exit code, or None if it runs for `timeout` seconds. Time in which we were asleep does not count.
    """
    for pipe in pipes:
        pipe.close_writer()
    ended = system.exit_notice(child.pid)
    stopwatch, next_tick, pause = Stopwatch(), _TICK, 0.00005
    try:
        while child.poll() is None:
            now = stopwatch.read()
            if now >= timeout:
                return None
            if on_tick and now >= next_tick:
                on_tick()
                next_tick = now + _TICK
            readers = {pipe.reader: pipe for pipe in pipes if pipe.open}
            watched = [*readers] if ended is None else [*readers, ended]
            if watched:
                for ready in polling.readable(watched, _TICK) & readers.keys():
                    readers[ready].pump()
            else:
                # The child has closed its pipes, so it is most likely about to exit.
                pause = min(_TICK, 2 * pause)
                time.sleep(pause)
    finally:
        if ended is not None:
            os.close(ended)
    return child.returncode
