"""Many stores behind one server, and the context of a caller who is known only by a token."""

import weakref
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

from commission.api.tokens import MAIN, Kind, Token
from commission.core.model import validation
from commission.core.model.records import NO_PROJECT, Actor, Project
from commission.core.query import projects
from commission.core.settings import registration
from commission.db import Store, open_store
from commission.home import Home
from commission.orchestrator.context.local import LocalContext
from commission.orchestrator.context.session import Session
from commission.orchestrator.context.storage import Storage
from commission.orchestrator.context.working_folder import WorkingFolder
from commission.refusal import Code, Refusal, command
from commission.workspace.git.lookups import Location
from commission.workspace.state.records import Repository

_Result = TypeVar("_Result")
_MOST_IDLE = 4


@dataclass(frozen=True)
class Credentials:
    """A request's token, with the project, session, claim and model that the request names."""

    token: Token
    project: str | None = None
    session: str | None = None
    claim: str | None = None
    model: str | None = None

    def for_a_model(self) -> "Credentials":
        """Return these credentials as an agent's. A model never counts as a person, even with a person's token."""
        return replace(self, token=replace(self.token, kind=Kind.AGENT))


class Tenants:
    """The stores that a server keeps, and its open connections to them."""

    def __init__(self, session: Session) -> None:
        self._home = session.home
        # The repository that the server runs in, if any.
        self._repository = session.repository() if session.here.location else None
        self._homes = {MAIN: session.home}
        self._idle: defaultdict[str, list[Store]] = defaultdict(list)

    def serve(
        self,
        credentials: Credentials,
        work: Callable[["RequestSession"], _Result],
    ) -> _Result:
        """Run `work` in a session on the token's store, with a connection that no other request is using.

        Any thread may call this.
        """
        name = credentials.token.store
        home, idle = self._home_of(name), self._idle[name]
        try:
            store = idle.pop()
        except IndexError:
            store = open_store(home.db)
        try:
            storage = Storage(home, store, has_repositories=name == MAIN)
            return work(RequestSession(RequestContext(storage, credentials, self._repository)))
        finally:
            if len(idle) < _MOST_IDLE:
                idle.append(store)
            else:
                store.close()

    def _home_of(self, store: str) -> Home:
        if store not in self._homes:
            self._homes[store] = Home(f"{self._home.private('stores', store)}/commission.db")
        return self._homes[store]


class RequestContext(LocalContext):
    """Core's context for a request, which acts in one project and can see only the projects of its token.

    Only the main store's projects have repositories.
    """

    def __init__(
        self,
        storage: Storage,
        credentials: Credentials,
        repository: Repository | None,
    ) -> None:
        super().__init__(storage, _ProjectFolder(storage, self))
        self.token = token = credentials.token
        # The token's id is part of the session, so that two tokens with one actor name are different holders.
        session = f"token:{token.id}:{credentials.session or ''}"
        self.actor = Actor(
            token.actor, token.kind is Kind.HUMAN, session, credentials.claim, credentials.model
        )
        self._prefix = credentials.project or next(iter(token.projects), None)
        # The repository that the server runs in, if the request names no project of its own.
        self._repository = repository if token.store == MAIN and self._prefix is None else None
        self._found: Project | None = None
        if token.projects:
            self.reach = [project.key for project in self.projects()]

    def projects(self) -> list[Project]:
        """Return the projects that the token gives access to."""
        allowed, keys = self.token.projects, self.token.keys
        named = (each for each in projects.all_projects(self) if not allowed or each.prefix in allowed)
        return [each for each in named if not keys or each.key in keys]

    @property
    def inside(self) -> str | None:
        return None

    @property
    def scope(self) -> int | None:
        if project := self.registered():
            return project.key
        everywhere = self._prefix is None and not self._repository and self.projects()
        return None if everywhere else NO_PROJECT

    def registered(self) -> Project | None:
        self._found = self._found or self._find()
        return self._found

    def project(self) -> Project:
        # Do not use the cached project, since a write may have changed its policy.
        if project := self._find():
            return project
        if self._repository:
            return self._register(self._repository)
        if self.scope is None:
            message = "this store has several projects: name one by its prefix, as the parameter `project`"
            raise validation.invalid(message, hint=command("token", "--help"))
        if self.token.store == MAIN and self._prefix:
            raise self._no_project()
        project = registration.register_project(
            self, None, None, self._prefix or self.token.store, self._prefix
        )
        if project.prefix != (self._prefix or project.prefix):
            message = f"the prefix {self._prefix} is taken, in other letter case"
            raise validation.invalid(message, hint=command("token", "--help"))
        self.reach = None if self.reach is None else [*self.reach, project.key]
        return project

    def _look_up_ahead(self) -> None:
        """A request's actor and repository are known from the start."""

    def _find(self) -> Project | None:
        if self._repository:
            return projects.find_project(self, self._repository.git_dir)
        reached = self.projects()
        if self._prefix is None:
            return reached[0] if len(reached) == 1 else None
        found = next((each for each in reached if each.prefix == self._prefix), None)
        if found is None and self._prefix not in self.token.projects:
            raise self._no_project()
        return found

    def _no_project(self) -> Refusal:
        message = f"there is no project with the prefix {self._prefix!a:.80}"
        return Refusal(Code.NOT_FOUND, message, hint=command("token list"))


class RequestSession(Session):
    context: RequestContext


class _ProjectFolder(WorkingFolder):
    """The working folder of a request, which has no real one: its project's repository, and no workspace."""

    def __init__(self, storage: Storage, context: RequestContext) -> None:
        super().__init__(storage, "/")
        # A strong reference would make each request leave a cycle for the garbage collector.
        self._context = weakref.proxy(context)

    @cached_property
    def location(self) -> Location | None:
        context = self._context
        if context.scope is None:
            return None
        project = context.registered()
        git_dir = project.git_dir if project and context.token.store == MAIN else ""
        return Location(git_dir, git_dir)
