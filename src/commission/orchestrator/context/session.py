"""The session, which gives the orchestrator one caller's tasks, workspaces, configs and current folder."""

import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from commission import home
from commission.core.model.records import Actor
from commission.home import Home
from commission.orchestrator.context.local import LocalContext
from commission.orchestrator.context.storage import Storage
from commission.orchestrator.context.working_folder import WorkingFolder
from commission.workspace.output.reporter import Reporter
from commission.workspace.state.records import Repository, Workspace

# A task command that runs without the daemon needs none of these, so they are loaded on first use.
if TYPE_CHECKING:
    from commission.core.interface import Tasks
    from commission.workspace.config.known_secrets import KnownSecrets
    from commission.workspace.job import Job
    from commission.workspace.state.state_file import State


class Session:
    """One caller's use of one store. It belongs to one thread."""

    def __init__(self, context: LocalContext, reporter: Reporter | None = None) -> None:
        # The surfaces pass `context` to core. The orchestrator goes through `tasks` instead.
        self.context = context
        self.home, self.here, self.configs = context.storage.home, context.here, context.configs
        self.reporter = reporter or Reporter()

    @cached_property
    def tasks(self) -> "Tasks":
        from commission.core.interface import LocalTasks

        return LocalTasks(self.context)

    @property
    def state(self) -> "State":
        return self.context.storage.state

    @property
    def actor(self) -> Actor:
        return self.context.actor

    def act_as(self, actor: Actor) -> None:
        self.context.actor = actor

    def repository(self) -> Repository:
        """The repository that the caller is in. It refuses a caller who is in none."""
        return self.context.repository()

    def known_secrets(self, repository: Repository, workspace_of: str | None, slug: str) -> "KnownSecrets":
        """The secrets of a repository, of one task's workspace, and of what was kept of the task with this slug."""
        from commission.orchestrator.context import secret_guard

        kept = glob.glob(f"{glob.escape(self.home.path('kept', slug))}-*/files")
        return secret_guard.known(self.context.storage, self.configs, repository, workspace_of, kept)

    def require_no_secret(self, text: str | None, task: str | None = None) -> None:
        """Refuse text that holds a known secret, before it goes to the store."""
        self.context.require_no_secret(text, task)

    def current(self, workspace: Workspace) -> Workspace:
        """Return a workspace's record with its branch's present name."""
        from commission.orchestrator.context import task_branch

        return task_branch.follow_rename(self.context.storage, workspace)

    @contextmanager
    def acting_as(self, actor: Actor) -> Iterator[None]:
        """Act for someone else within the block, as the queue does for whoever asked it to land a task."""
        own = self.actor
        self.act_as(actor)
        try:
            yield
        finally:
            self.act_as(own)

    def job(self, workspace: Workspace) -> "Job":
        from commission.workspace import plugins
        from commission.workspace.job import Job

        workspace = self.current(workspace)
        config = self.configs.of(workspace.repository).workspace
        return Job(
            workspace, config, self.state, dict(os.environ), self.reporter, plugins.installed().variables
        )

    def close(self) -> None:
        self.context.storage.close()


def open_session(
    data: Home | None = None,
    actor: Actor | None = None,
    *,
    folder: str | None = None,
    reporter: Reporter | None = None,
) -> Session:
    """Open a session. The defaults are the store of `COMMISSION_DB`, and this process's actor and folder."""
    storage = Storage(data or home.current())
    session = Session(LocalContext(storage, WorkingFolder(storage, folder)), reporter)
    if actor is not None:
        session.act_as(actor)
    return session
