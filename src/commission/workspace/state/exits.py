"""How an agent's run ended.

The state file and a keeper's exit record hold that as a phrase, such as "exited with 3". `Exit.parse` is the
one place that reads such a phrase. Everything else decides on an `Exit`.
"""

from dataclasses import dataclass
from enum import StrEnum

from commission.host import system

# The codes with which a shell says that a program cannot be run, or is missing.
_CANNOT_RUN = (126, 127)


class Cause(StrEnum):
    """Why a run ended. Each value is the start of the stored phrase, so none may change."""

    EXITED = system.EXITED_WITH
    KILLED = system.KILLED_BY
    TIMED_OUT = "timed out after"
    STALLED = "stalled: it showed no sign of life for"
    STOPPED = "was stopped"
    STOPPED_WITH_DAEMON = "was stopped with the daemon"
    STOPPED_WITH_FLEET = "was stopped with its fleet"
    LOST_ITS_TASK = "lost its task"
    # The agent left no exit record, as when the machine lost power.
    GONE = "is gone"


@dataclass(frozen=True)
class Exit:
    cause: Cause
    # The exit code, the signal's number, or the time limit in words. None for the other causes.
    detail: int | str | None = None

    @staticmethod
    def of_code(code: int) -> "Exit":
        """Return the `Exit` for an exit code. A negative code is a signal's number, as in `subprocess`."""
        return Exit(Cause.KILLED, -code) if code < 0 else Exit(Cause.EXITED, code)

    @staticmethod
    def parse(phrase: str) -> "Exit":
        """Parse a phrase that `str` made of an `Exit`. A phrase that is empty or cut short gives `Cause.GONE`."""
        # The longest first, since one cause's words may begin another's.
        for cause in sorted(Cause, key=len, reverse=True):
            if f"{phrase} ".startswith(f"{cause} "):
                detail = phrase.removeprefix(cause).strip()
                return Exit(cause, int(detail) if detail.isdecimal() else detail or None)
        return Exit(Cause.GONE)

    def __str__(self) -> str:
        return str(self.cause) if self.detail is None else f"{self.cause} {self.detail}"

    @property
    def succeeded(self) -> bool:
        return self.cause is Cause.EXITED and self.detail == 0

    @property
    def could_not_run(self) -> bool:
        return self.cause is Cause.EXITED and self.detail in _CANNOT_RUN

    @property
    def stopped(self) -> bool:
        """Whether someone stopped the agent, which says nothing of its work."""
        return self.cause in (Cause.STOPPED, Cause.STOPPED_WITH_DAEMON, Cause.STOPPED_WITH_FLEET)
