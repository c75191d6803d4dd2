"""Getting the daemon's processes ready for calls, on scratch data."""

import importlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from commission import home
from commission.cli import app
from commission.core.model.records import Actor, Project
from commission.core.query.projects import find_project, register_project
from commission.db import open_ahead, open_store
from commission.orchestrator.context.session import Session
from commission.workspace import plugins
from commission.workspace.config.schema import Config
from commission.workspace.git import lookups

# Imported on first use elsewhere, to spare the commands that run without the daemon.
_LATE_IMPORTS = (
    "ctypes",
    "encodings.utf_8_sig",
    "rich.cells",
    "commission.cli.output.task_page",
    "commission.core.transfer.beads.exporter",
    "commission.core.workflow.obstacles",
    "commission.core.editing.plans",
    "commission.core.history.idempotency",
    "commission.orchestrator.inspect.bundles",
    "commission.workspace.state.state_file",
    "commission.workspace.git.repositories",
)
_WARM_UPS = 10
_CALLS = (
    ["add", "A task", "--json"],
    ["ready"],
    ["next", "--claim"],
    ["show", "scratch-1"],
    ["done", "scratch-1"],
)
_RARER_CALLS = (
    ["search", "a task"],
    ["edit", "scratch-1", "-p", "1"],
    ["note", "scratch-1", "A note"],
    ["board"],
)

# What those calls ask of a store, with the values that they bound.
_statements: dict[str, Any] = {}


class _Scratch(Session):
    """A session in no repository and with a store in memory."""

    @property
    def scope(self) -> int:
        return self.project().key

    def project(self) -> Project:
        return find_project(self, "") or register_project(self, "", "", "scratch")

    def clear_up_if_need_be(self) -> None:
        """The real state file is not a rehearsal's to touch."""

    def close(self) -> None:
        """The store has to last for several calls."""


def preload() -> None:
    """In the fork server. It may not open a store's file, whose locks would not survive a fork."""
    for name in _LATE_IMPORTS:
        importlib.import_module(name)
    app.whole()
    plugins.installed()
    Config.model_validate({})
    Config.model_validate({"workspace": {"hooks": {"setup": ["true"]}, "env": {"files": [".env"]}}})

    def note(_cursor: object, sql: str, values: object) -> bool:
        # Some pragmas take effect when they are prepared, and FTS5's own statements start with a comment.
        if not sql.lstrip().startswith(("PRAGMA", "--")):
            _statements[sql] = values or {}
        return True

    connection = _scratch().store.connection
    # Python fills its caches and specialises its code over the first runs. Done here, that is done once.
    for round_ in range(_WARM_UPS):
        connection.execute("BEGIN")
        connection.exec_trace = None if round_ else note
        for argv in (*_CALLS, *_RARER_CALLS) if round_ else _CALLS:
            _perform(argv)
        connection.exec_trace = None
        connection.execute("ROLLBACK")


def rehearse() -> Iterator[None]:
    """In a worker, while it waits."""
    open_ahead(home.current().db, _statements)
    for argv in _CALLS:
        yield
        _perform(argv)
    lookups.locate("/")


@cache
def _scratch() -> _Scratch:
    """Workers inherit it, with its statements prepared. In memory it has no file or lock to lose in a fork."""
    session = _Scratch(actor=Actor("rehearsal"))
    session.store = open_store(":memory:")
    return session


def _perform(argv: list[str]) -> None:
    with _silence():
        app.main(argv, _scratch())


@contextmanager
def _silence() -> Iterator[None]:
    saved, nothing = {stream: os.dup(stream) for stream in (1, 2)}, os.open(os.devnull, os.O_WRONLY)
    for stream in saved:
        os.dup2(nothing, stream)
    os.close(nothing)
    try:
        yield
    finally:
        for stream, copy in saved.items():
            os.dup2(copy, stream)
            os.close(copy)
