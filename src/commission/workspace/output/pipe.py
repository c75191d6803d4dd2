"""Reading a child's output from a pipe. Keepers load this, so it stays light."""

import os

from commission.host import system
from commission.workspace.output.masking import Sink

# Large enough to spread the cost of a read, small enough to stay in the processor's cache.
_READ = 256 * 1024


class OutputPipe:
    def __init__(self, sink: Sink) -> None:
        self.reader, self.writer = os.pipe()
        os.set_blocking(self.reader, False)
        self.open = True
        self._sink = sink
        self._widened = False

    def pump(self) -> int:
        """Read from the pipe once, pass the data to the sink, and return the number of bytes read."""
        try:
            data = os.read(self.reader, _READ)
        except BlockingIOError:
            return 0
        if not data:
            self.open = False
            return 0
        # Pipe memory is rationed for each user, so only a pipe that fills up gets more.
        if len(data) >= 32 * 1024 and not self._widened:
            self._widened = True
            system.widen_pipe(self.reader)
        self._sink(data)
        return len(data)

    def drain(self) -> None:
        """Pass on what the pipe holds, without waiting for a stray process that keeps it open."""
        budget = system.PIPE_SIZE
        while self.open and budget > 0 and (size := self.pump()):
            budget -= size

    def close_writer(self) -> None:
        if self.writer >= 0:
            os.close(self.writer)
            self.writer = -1

    def hang_up(self) -> None:
        self.open = False
        if self.reader >= 0:
            os.close(self.reader)
            self.reader = -1

    def close(self) -> None:
        self.close_writer()
        self.hang_up()
