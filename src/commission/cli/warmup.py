"""Warming up the daemon's processes, by running typical commands on a scratch store in memory."""

import importlib
import os
import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from types import ModuleType
from typing import Any

import commission
from commission import home
from commission.cli import app
from commission.core.model.records import Actor, Project
from commission.core.query.projects import find_project
from commission.core.settings.registration import register_project
from commission.db import open_ahead, open_store
from commission.home import Home
from commission.orchestrator.context.local import LocalContext
from commission.orchestrator.context.session import Session
from commission.orchestrator.context.storage import Storage
from commission.orchestrator.context.working_folder import WorkingFolder
from commission.workspace import plugins
from commission.workspace.config.schema import Config
from commission.workspace.git import lookups
from commission.workspace.state.records import any_unsettled

# The entry points, and what only `serve`, `mcp` and the library use. Those run in the caller's own process.
_NEVER_IN_A_WORKER = ("__main__", "commissiond", "server", "http", "mcp", "web", "library", "api")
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

# The SQL statements that `_CALLS` run, each with the values that were bound to it.
_statements: dict[str, Any] = {}


class _ScratchContext(LocalContext):
    """The context of a warm-up call, which is in no repository and uses a project that has none."""

    @property
    def scope(self) -> int:
        return self.project().key

    def project(self) -> Project:
        return find_project(self, "") or register_project(self, "", "", "scratch")


class _ScratchSession(Session):
    def close(self) -> None:
        """Do nothing, because the store in memory has to last for several calls."""


def preload() -> None:
    """Import and warm up all that workers need. This runs once, in the fork server.

    It must not open a store's file, whose locks would not survive a fork.
    """
    _import_all(commission)
    root = app.whole()
    workspace = root.commands["workspace"].commands
    # typer builds a parameter's converter at its first use, which would be in every worker.
    for command in (root.commands["fleet-step"], workspace["up"], workspace["down"], workspace["land"]):
        for parameter in command.params:
            parameter.get_runtime_param()
    plugins.installed()
    Config.model_validate({})
    Config.model_validate({"workspace": {"hooks": {"setup": ["true"]}, "env": {"files": [".env"]}}})

    def note(_cursor: object, sql: str, values: object) -> bool:
        # Some pragmas take effect when they are prepared, and FTS5's own statements start with a comment.
        if not sql.lstrip().startswith(("PRAGMA", "--")):
            _statements[sql] = values or {}
        return True

    connection = _scratch().context.store.connection
    # Python fills its caches and specialises code over the first runs. Every worker inherits that from here.
    for round_ in range(_WARM_UPS):
        connection.execute("BEGIN")
        connection.exec_trace = None if round_ else note
        for argv in (*_CALLS, *_RARER_CALLS) if round_ else _CALLS:
            _perform(argv)
        connection.exec_trace = None
        connection.execute("ROLLBACK")


def _import_all(package: ModuleType) -> None:
    """Import a package's modules, so that a worker finds loaded what commands would import on first use."""
    for found in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        if found.name.removeprefix("commission.") not in _NEVER_IN_A_WORKER:
            module = importlib.import_module(found.name)
            if found.ispkg:
                _import_all(module)


def rehearse() -> Iterator[None]:
    """Warm up a worker while it waits for a call. It yields between steps, so that the worker can stop early."""
    open_ahead(home.current().db, _statements)
    for argv in _CALLS:
        yield
        _perform(argv)
    lookups.locate("/")
    any_unsettled(home.current())


@cache
def _scratch() -> Session:
    """Return the session for warm-up calls. Workers inherit it, with its statements prepared.

    Its store is in memory, so it has no file or lock to lose in a fork.
    """
    # No file can exist below this path, so a warm-up call cannot touch the real state file.
    storage = Storage(Home(f"{os.devnull}/commission.db"), open_store(":memory:"))
    session = _ScratchSession(_ScratchContext(storage, WorkingFolder(storage, "/")))
    session.act_as(Actor("rehearsal"))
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
