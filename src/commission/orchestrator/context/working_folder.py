"""The caller's current folder, and the workspace and repository that it lies in."""

import os
import shlex
from functools import cached_property

from commission.orchestrator.context.storage import Storage
from commission.refusal import Code, Refusal, command
from commission.workspace.git import lookups
from commission.workspace.git.lookups import Location
from commission.workspace.state.records import FOLDER_PREFIX, Repository, Workspace


class WorkingFolder:
    """The folder that a caller is in. Its workspace and repository are each looked up once, on first use."""

    def __init__(self, storage: Storage, path: str | None = None) -> None:
        self._storage = storage
        self.path = _current_folder() if path is None else path

    @cached_property
    def workspace(self) -> Workspace | None:
        return self._storage.state.containing(self.path) if f"/{FOLDER_PREFIX}" in self.path else None

    @property
    def task(self) -> str | None:
        """The id of the task whose workspace contains this folder, if any."""
        return (self.workspace.task or None) if self.workspace else None

    def task_id(self, given: str | None) -> str:
        """Return the id of the task that a command means.

        If none is given, it is the task of this folder's workspace, or else `COMMISSION_TASK`, which is set
        for the programs that run for a workspace.
        """
        task = given if given is not None else self.task or os.environ.get("COMMISSION_TASK")
        if not task:
            raise Refusal(Code.USAGE, "name a task: this is no task's workspace", hint=command("list"))
        return task

    @cached_property
    def location(self) -> Location | None:
        """The git folders that this folder belongs to, or None outside a repository."""
        if self.workspace:
            return Location(self.workspace.repository.git_dir, self.workspace.admin)
        return lookups.locate(self.path)

    @cached_property
    def repository(self) -> Repository:
        """The repository that contains this folder, as git describes it. Refuses outside a repository.

        Once the repository is registered, its project gives the same facts without running git.
        """
        from commission.workspace.git import repositories

        if self.location is None:
            raise Refusal(
                Code.NO_REPOSITORY,
                f"{self.path} is not in a git repository, and tasks belong to one",
                hint=shlex.join(["git", "init", self.path]),
            )
        return repositories.describe(self.location, self.path)


def _current_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        return "/"  # It has been deleted.
