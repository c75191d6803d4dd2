"""The signs of life of a fleet's agent."""

import os
import time
from contextlib import suppress

from commission.orchestrator.context.session import Session
from commission.workspace.git import status_cache
from commission.workspace.job import log_path
from commission.workspace.output import logfile
from commission.workspace.state.records import Workspace


def last_line(session: Session, task: str) -> str:
    """The latest line that the task's agent or hooks printed."""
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
    """Return when the agent was last active, in seconds since 1970.

    Some agents print nothing until they end, so changed files, commits and notes count too.
    """
    status, claim = status_cache.fresh(workspace), session.tasks.show(workspace.task).claim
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
