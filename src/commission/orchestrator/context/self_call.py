"""Running one of commission's own commands in a process of its own.

Hooks adopt orphans and handle signals for their whole process. So a caller that lives long and does several
things at once, as a fleet or an MCP server does, runs each command that has hooks in a separate process.
"""

import json
import signal
import subprocess
import tempfile
from collections.abc import Mapping
from typing import IO, Any

from commission.host import daemon_control


def argv(*words: str) -> list[str]:
    """The command line that runs this very installation of commission."""
    return [*daemon_control.python("commission"), *words]


class SelfCall:
    """One of commission's commands, running in a child process with `--json`.

    The child has its own process session, so it gets no Ctrl-C from the terminal and outlives a crash of its
    caller.
    """

    def __init__(self, words: list[str], folder: str, environ: Mapping[str, str], *, quiet: bool) -> None:
        """Start the command. With `quiet`, its progress is discarded instead of going to our stderr."""
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 (closed in `answer`)
        self._process = subprocess.Popen(
            argv(*words, "--json"),
            cwd=folder,
            env=environ,
            stdin=subprocess.DEVNULL,
            stdout=self._output,
            stderr=subprocess.DEVNULL if quiet else None,
            start_new_session=True,
        )

    @property
    def ended(self) -> bool:
        return self._process.poll() is not None

    def terminate(self, *, kill: bool = False) -> None:
        self._process.send_signal(signal.SIGKILL if kill else signal.SIGTERM)

    def answer(self) -> Any:
        """Wait for the command's end, and return the JSON that it printed. None if it died first."""
        self._process.wait()
        return printed(self._output)


def printed(output: IO[bytes]) -> Any:
    """Close the file that a command printed to, and return the JSON in it. None if that is not whole."""
    with output:
        output.seek(0)
        try:
            return json.load(output)
        except ValueError:
            return None
