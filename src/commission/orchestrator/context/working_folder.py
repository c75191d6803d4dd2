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
    """Each part is looked up once, when it is first needed."""

    def __init__(self, storage: Storage, path: str | None = None) -> None:
        self._storage = storage
        self.path = _current_folder() if path is None else path

    @cached_property
    def workspace(self) -> Workspace | None:
        return self._storage.state.containing(self.path) if f"/{FOLDER_PREFIX}" in self.path else None

    @property
    def task(self) -> str | None:
        """The task whose workspace this is."""
        return (self.workspace.task or None) if self.workspace else None

    def task_id(self, given: str | None) -> str:
        """The task that a command means. Inside a workspace, or under one's command, its id may be left out."""
        task = given if given is not None else self.task or os.environ.get("COMMISSION_TASK")
        if not task:
            raise Refusal(Code.USAGE, "name a task: this is no task's workspace", hint=command("list"))
        return task

    @cached_property
    def location(self) -> Location | None:
        """None outside a repository."""
        if self.workspace:
            return Location(self.workspace.repository.git_dir, self.workspace.admin)
        return lookups.locate(self.path)

    @cached_property
    def repository(self) -> Repository:
        """As git describes it. Once it is registered, its project says the same without asking git."""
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
