"""The two files that hold this machine's data: the store of tasks, and the state file of workspaces."""

import os
from functools import cached_property
from typing import TYPE_CHECKING

from commission.core.model.records import Project
from commission.core.query import projects, reads
from commission.db import Store, open_store
from commission.home import Home
from commission.orchestrator.context import slugs
from commission.refusal import Code, Refusal
from commission.workspace.state import disk_reserve
from commission.workspace.state.records import Repository

if TYPE_CHECKING:
    from commission.workspace.state.state_file import State


class Storage:
    """Opens the store and the state file, each on first use, since most commands need only one."""

    def __init__(self, home: Home, store: Store | None = None, *, has_repositories: bool = True) -> None:
        """Use `store`, if given, instead of opening a connection.

        `has_repositories` is False for a store that a server keeps for others. Its projects have no
        repositories on this machine, whatever paths they name.
        """
        self.home = home
        if store is not None:
            self.store = store
        self._has_repositories = has_repositories

    @cached_property
    def store(self) -> Store:
        try:
            return open_store(self.home.db)
        except Refusal as refusal:
            if refusal.code is not Code.DISK_FULL or not disk_reserve.release(self.home):
                raise
            return open_store(self.home.db)

    @cached_property
    def state(self) -> "State":
        # This is imported here because it loads pydantic, which task commands do not need.
        from commission.workspace.state.state_file import State

        return State(self.home, self.git_dirs, self._slugs)

    def has_repository(self, project: Project) -> bool:
        return self._has_repositories and os.path.isdir(project.git_dir)

    def git_dirs(self) -> list[str]:
        """Where the store has its projects' repositories, whether or not they are still there."""
        known = projects.in_store(self.store) if self._has_repositories else []
        return [project.git_dir for project in known if project.git_dir]

    def _slugs(self, tasks: list[str]) -> dict[str, str] | None:
        """The slugs of those of these tasks that the store has. None if it cannot be read."""
        try:
            times = reads.creation_times(self.store, tasks) if os.path.exists(self.home.db) else {}
        except Refusal:
            return None
        return {task: slugs.of(task, at) for task, at in times.items()}

    def close(self) -> None:
        if "store" in vars(self):
            self.store.close()
            del self.store


def repository_of(project: Project) -> Repository:
    return Repository(project.git_dir, project.root)
