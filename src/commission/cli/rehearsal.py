"""Getting the daemon's processes ready for calls, on scratch data."""

import importlib
import os
from collections.abc import Iterator
from contextlib import contextmanager

from commission.cli import app
from commission.core import Actor, Project
from commission.core import register_project as register
from commission.db import open_store
from commission.orchestrator.session import Session
from commission.workspace import lookups, registry
from commission.workspace.config import Config

# Imported on first use elsewhere, to spare the commands that run without the daemon.
_LATE_IMPORTS = (
    "ctypes",
    "encodings.utf_8_sig",
    "rich.cells",
    "commission.cli.page",
    "commission.core.obstacles",
    "commission.core.plans",
    "commission.core.receipts",
    "commission.orchestrator.bundles",
    "commission.workspace.state",
    "commission.workspace.repositories",
)
_WARM_UPS = 10
_CALLS = (["add", "A task", "--json"], ["ready"], ["next", "--claim"], ["show", "scratch-1"])


class _Scratch(Session):
    """A session in no repository and with a store in memory."""

    scope = None

    def project(self) -> Project:
        return register(self, "", "", "scratch")

    def clear_up_if_need_be(self) -> None:
        """The real state file is not a rehearsal's to touch."""

    def close(self) -> None:
        """The store has to last for several calls."""


def preload() -> None:
    """In the fork server. It may not open a store's file, whose locks would not survive a fork."""
    for name in _LATE_IMPORTS:
        importlib.import_module(name)
    app.whole()
    registry.installed()
    Config.model_validate({})
    Config.model_validate({"workspace": {"hooks": {"setup": ["true"]}, "env": {"files": [".env"]}}})
    # Python fills its caches and specialises its code over the first runs. Done here, that is done once.
    for _ in range(_WARM_UPS):
        rehearse()


def rehearse() -> None:
    """In a worker, while it waits."""
    session = _Scratch(actor=Actor("rehearsal"))
    session.store = open_store(":memory:")
    with _silence():
        for argv in _CALLS:
            app.main(argv, session)
    session.store.close()
    lookups.locate("/")


@contextmanager
def _silence() -> Iterator[None]:
    saved, nothing = os.dup(1), os.open(os.devnull, os.O_WRONLY)
    os.dup2(nothing, 1)
    try:
        yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)
        os.close(nothing)
