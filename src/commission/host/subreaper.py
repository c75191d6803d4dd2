"""Adopting orphans. It has a module of its own because it loads ctypes."""

import ctypes

from commission.host import system

_PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """On Linux, make orphaned descendants children of this process, even those that call `setsid`."""
    if system.LINUX:
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
