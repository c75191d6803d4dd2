"""One caller's view of one store. Each part is worked out, and imported, when it is first needed."""

import os
import pwd
import shlex
import time
from functools import cached_property
from typing import TYPE_CHECKING

from commission import core, home
from commission.core.model.records import NO_PROJECT, Actor, Project, Task
from commission.db import Store, open_store
from commission.home import Home
from commission.refusal import Code, Refusal, command
from commission.workspace.git import guidance, lookups
from commission.workspace.output.reporter import Reporter
from commission.workspace.state.disk_reserve import drop_ballast
from commission.workspace.state.records import (
    CONFIG_FILE,
    FOLDER_PREFIX,
    OWNER_VARIABLE,
    Repository,
    Workspace,
    may_be_in_flux,
)

if TYPE_CHECKING:
    from commission.workspace.config.schema import Config
    from commission.workspace.job import Job
    from commission.workspace.state.state_file import State

# It makes its process an agent, and tells that from others of its name.
SESSION_VARIABLE = "COMMISSION_SESSION"


class Session:
    """The context that core needs, and the state and config that workspaces do."""

    reach: list[int] | None = None

    def __init__(
        self, place: Home | None = None, actor: Actor | None = None, reporter: Reporter | None = None
    ) -> None:
        self.home = place or home.current()
        self.reporter = reporter or Reporter()
        self._actor = actor
        self._configs: dict[str, Config] = {}

    def now(self) -> int:
        return time.time_ns() // 1000

    @cached_property
    def store(self) -> Store:
        try:
            return open_store(self.home.db)
        except Refusal as refusal:
            if refusal.code is not Code.DISK_FULL or not drop_ballast(self.home):
                raise
            return open_store(self.home.db)

    def close(self) -> None:
        if "store" in self.__dict__:
            self.__dict__.pop("store").close()

    @cached_property
    def state(self) -> "State":
        from commission.workspace.state.state_file import State

        return State(
            self.home,
            lambda: [each.git_dir for each in core.all_projects(self) if self.repository_here(each)],
        )

    @cached_property
    def folder(self) -> str:
        try:
            return os.getcwd()
        except FileNotFoundError:
            return "/"

    @cached_property
    def workspace_here(self) -> Workspace | None:
        return self.state.containing(self.folder) if f"/{FOLDER_PREFIX}" in self.folder else None

    @property
    def inside(self) -> str | None:
        return (self.workspace_here.task or None) if self.workspace_here else None

    def task_id(self, given: str | None) -> str:
        """Inside a workspace, or under one's command, a task id may be left out."""
        task = given if given is not None else self.inside or os.environ.get("COMMISSION_TASK")
        if not task:
            raise Refusal(Code.USAGE, "name a task: this is no task's workspace", hint=command("list"))
        return task

    @cached_property
    def location(self) -> lookups.Location | None:
        if self.workspace_here:
            return lookups.Location(self.workspace_here.repository.git_dir, self.workspace_here.admin)
        return lookups.locate(self.folder)

    @property
    def scope(self) -> int | None:
        if self.location is None:
            return None
        project = self.registered()
        return project.key if project else NO_PROJECT

    def registered(self) -> Project | None:
        """The caller's project, if it has had a write."""
        if self.location is None:
            return None
        project = core.find_project(self, self.location.git_dir)
        if project is None and os.path.exists(f"{self.location.git_dir}/commission/places"):
            from commission.orchestrator.context import relocation

            return relocation.follow(self, self.location)
        return project

    def repository(self) -> Repository:
        """The repository that the caller stands in, whether or not it is registered."""
        if self.location is None:
            raise Refusal(
                Code.NO_REPOSITORY,
                f"{self.folder} is not in a git repository, and tasks belong to one",
                hint=shlex.join(["git", "init", self.folder]),
            )
        if project := self.registered():
            return repository_of(project)
        from commission.workspace.git import repositories

        return repositories.describe(self.location, self.folder)

    def project(self) -> Project:
        if project := self.registered():
            return project
        from commission.workspace.git import repositories

        repository = self.repository()
        config = self.config(repository)
        name = config.project or repositories.name_of(repository)
        repositories.mark_place(repository.git_dir)
        return core.register_project(self, repository.git_dir, repository.root, name, config.prefix)

    def config(self, repository: Repository) -> "Config":
        from commission.workspace.config import schema

        if repository.git_dir not in self._configs:
            self._configs[repository.git_dir] = schema.load(repository)
        return self._configs[repository.git_dir]

    def trusted_config(self, repository: Repository) -> "Config":
        """Refuses one with commands that no person has seen."""
        from commission.workspace.config import trust

        trust.require(self.home, repository, trust.commands(config := self.config(repository)))
        return config

    def forget_configs(self) -> None:
        self._configs.clear()

    def job(self, workspace: Workspace) -> "Job":
        from commission.workspace.job import Job

        return Job(
            workspace,
            self.config(workspace.repository).workspace,
            self.state,
            dict(os.environ),
            self.reporter,
        )

    @property
    def actor(self) -> Actor:
        self._actor = self._actor or self.identify(os.environ.get("COMMISSION_ACTOR"))
        return self._actor

    def act_as(self, actor: Actor) -> None:
        self._actor = actor

    def clear_up_if_need_be(self) -> None:
        """Let even a task command finish what a dead one left half done."""
        if may_be_in_flux(self.home):
            from commission.orchestrator.supervision import teardown

            teardown.recover(self)

    def repository_here(self, project: Project) -> bool:
        return os.path.isdir(project.git_dir)

    def fingerprint(self, project: Project) -> dict[str, str] | None:
        repository = repository_of(project)
        if not self.repository_here(project):
            return None
        try:
            listed = self.config(repository).guidance if _may_have_config(repository) else None
        except Refusal:
            return None  # A broken config is no reason to refuse a claim.
        return guidance.fingerprint(repository, listed)

    def patch(self, task: Task) -> str | None:
        from commission.orchestrator.context import task_branch

        return task_branch.patch(self, task)

    def has_patch(self, task: Task, patch: str | None) -> bool:
        from commission.orchestrator.context import task_branch

        return task_branch.has_patch(self, task, patch)

    def identify(self, named: str | None) -> Actor:
        """The actor of this process, under a name of the caller's choice or its own."""
        from commission.workspace import plugins

        environ = os.environ
        runtime = plugins.installed().runtime_in(environ)
        name = named or (runtime.name if runtime else _os_user())
        claim, model = environ.get("COMMISSION_CLAIM") or None, environ.get("COMMISSION_MODEL")
        if named_session := environ.get(SESSION_VARIABLE):
            return Actor(name, False, named_session, claim, model)
        if runtime or environ.get(OWNER_VARIABLE):
            return Actor(name, False, (runtime and runtime.session_in(environ)) or claim, claim, model)
        human = self._declared(name) == "human" if named else self._declared(name) != "agent"
        return Actor(name, human, claim, claim, model)

    def _declared(self, name: str) -> str | None:
        if self.location is None:
            return None
        repository = self.repository()
        return self.config(repository).actors.get(name) if _may_have_config(repository) else None


def repository_of(project: Project) -> Repository:
    return Repository(project.git_dir, project.root)


def _may_have_config(repository: Repository) -> bool:
    """Judged without the cost of loading the code that reads one."""
    return repository.bare or os.access(f"{repository.root}/{CONFIG_FILE}", os.F_OK)


def _os_user() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return f"uid{os.getuid()}"
