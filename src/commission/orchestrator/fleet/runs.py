"""One task in a fleet's hands, and the command that is at work on it."""

import json
import os
import subprocess
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from commission import core
from commission.orchestrator.context.session import Session
from commission.orchestrator.fleet.options import Step
from commission.workspace.git import status_cache
from commission.workspace.job import log_path
from commission.workspace.output import logfile
from commission.workspace.state.records import Workspace


class Phase(StrEnum):
    STARTING = "starting"
    WORKING = "working"
    COLLECTING = "collecting"
    SHIPPING = "shipping"
    # Backing off, or waiting for a free agent.
    RESTING = "resting"
    # Out of attempts. It goes to a person once it is clear that no outage used them up.
    SPENT = "spent"


class Command:
    """One of commission's own, in a session of its own: Ctrl-C is the fleet's to pass on, and it outlives a crash."""

    def __init__(self, session: Session, step: Step) -> None:
        self.step = step
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 (closed in `answer`)
        environ = {
            name: value
            for name, value in os.environ.items()
            if name not in ("COMMISSION_CLAIM", "COMMISSION_TASK")
        }
        self.process = subprocess.Popen(
            [*step.argv(), "--json"],
            cwd=session.repository().root,
            env=environ | {"COMMISSION_DB": session.home.db},
            stdin=subprocess.DEVNULL,
            stdout=self._output,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    @property
    def ended(self) -> bool:
        return self.process.poll() is not None

    def answer(self) -> Any:
        """What it printed. None if it died first."""
        with self._output, suppress(ValueError):
            self._output.seek(0)
            return json.load(self._output)
        return None


@dataclass
class Run:
    task: str
    title: str
    phase: Phase = Phase.RESTING
    attempt: int = 1
    # Seconds since 1970: when the phase began, when resting ends, and the agent's last known sign of life.
    since: float = field(default_factory=time.time)
    due: float = 0.0
    active: float = 0.0
    # How long the last agent ran, and whether its lasting so long has been taken as a good sign.
    lasted: float = 0.0
    vouched: bool = False
    # Whether it was found with no fleet, in which case the end of its agent may have been the machine's.
    adopted: bool = False
    command: Command | None = None
    deaths: int = 0

    def enter(self, phase: Phase) -> None:
        self.phase, self.since = phase, time.time()


def last_line(session: Session, task: str) -> str:
    lines = (
        logfile.tail(log_path(session.home, task), 1024)
        .decode(errors="replace")
        .replace("\r", "\n")
        .split("\n")
    )
    return next(
        (line for line in reversed(lines) if line.strip() and not line.startswith("[commission ")), ""
    )


def last_activity(session: Session, workspace: Workspace) -> float:
    """Some agents print nothing until they end, so files, commits and notes count too."""
    status, claim = status_cache.fresh(workspace), core.show(session, workspace.task).claim
    paths = [
        log_path(session.home, workspace.task),
        f"{workspace.admin}/index",
        f"{workspace.admin}/logs/HEAD",
    ]
    paths += [f"{workspace.path}/{path}" for path in (status.paths if status else ())]
    times = [claim.last_activity.timestamp()] if claim else [0.0]
    for path in paths:
        with suppress(OSError):
            times.append(min(time.time(), os.lstat(path).st_mtime))
    return max(times)
