"""How a long command tells its caller what it is doing. The base `Reporter` discards everything."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass
class Step:
    name: str
    detail: str = ""
    quiet: bool = False


class Reporter:
    @contextmanager
    def step(self, name: str, detail: str = "") -> Iterator[Step]:
        """Time one step. Its detail may be filled in on the way, and steps may nest."""
        yield Step(name, detail)

    def output(self, data: bytes) -> None:
        """Show masked output of the current step."""

    def tick(self) -> None:
        """Called several times a second while a step waits for a command."""

    def note(self, text: str) -> None:
        """Tell the caller something that is worth knowing, but does not stop the command."""
