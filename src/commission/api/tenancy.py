"""Many stores behind one server, and the session of a caller who is known only by a token."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

from commission import core
from commission.api.tokens import MAIN, Kind, Token
from commission.core.model import validation
from commission.core.model.records import NO_PROJECT, Actor, Project
from commission.core.query import projects
from commission.db import Store, open_store
from commission.home import Home
from commission.orchestrator.context.session import Session
from commission.refusal import Code, Refusal, command
from commission.workspace.git.lookups import Location

_Result = TypeVar("_Result")
_MOST_IDLE = 4


@dataclass(frozen=True)
class Ticket:
    """A token, and what its request says of itself."""

    token: Token
    project: str | None = None
    session: str | None = None
    claim: str | None = None
    model: str | None = None

    def for_a_model(self) -> "Ticket":
        """A model is never a person, whoever's token it has."""
        return replace(self, token=replace(self.token, kind=Kind.AGENT))


class Host:
    def __init__(self, session: Session) -> None:
        self.home, self.folder, self.location = session.home, session.folder, session.location
        self._homes = {MAIN: session.home}
        self._idle: defaultdict[str, list[Store]] = defaultdict(list)

    def home_of(self, store: str) -> Home:
        if store not in self._homes:
            self._homes[store] = Home(f"{self.home.private('stores', store)}/commission.db")
        return self._homes[store]

    def visit(self, ticket: Ticket, work: Callable[["Visit"], _Result]) -> _Result:
        """Any thread may call this. The work has a connection to itself, to the token's store alone."""
        home, idle = self.home_of(ticket.token.store), self._idle[ticket.token.store]
        try:
            store = idle.pop()
        except IndexError:
            store = open_store(home.db)
        try:
            return work(Visit(self, ticket, home, store))
        finally:
            if len(idle) < _MOST_IDLE:
                idle.append(store)
            else:
                store.close()


class Visit(Session):
    """It stands in one project and reaches its token's. Only the main store has repositories."""

    def __init__(self, host: Host, ticket: Ticket, home: Home, store: Store) -> None:
        token = ticket.token
        # Two tokens are two holders, even under one name.
        session = f"token:{token.id}:{ticket.session or ''}"
        super().__init__(
            home, Actor(token.actor, token.kind is Kind.HUMAN, session, ticket.claim, ticket.model)
        )
        self.token, self.store, self.folder, self.workspace_here = token, store, host.folder, None
        self._local = token.store == MAIN
        self._prefix = ticket.project or next(iter(token.projects), None)
        # The repository that the server runs in, if the request names no project of its own.
        self._here = host.location if self._local and self._prefix is None else None
        self._found: Project | None = None
        if token.projects:
            self.reach = [project.key for project in self.projects()]

    def projects(self) -> list[Project]:
        allowed, keys = self.token.projects, self.token.keys
        named = (each for each in core.all_projects(self) if not allowed or each.prefix in allowed)
        return [each for each in named if not keys or each.key in keys]

    def registered(self) -> Project | None:
        self._found = self._found or self._find()
        return self._found

    def _find(self) -> Project | None:
        if self._here:
            return core.find_project(self, self._here.git_dir)
        there = self.projects()
        if self._prefix is None:
            return there[0] if len(there) == 1 else None
        found = next((each for each in there if each.prefix == self._prefix), None)
        if found is None and self._prefix not in self.token.projects:
            raise self._no_project()
        return found

    @property
    def scope(self) -> int | None:
        if project := self.registered():
            return project.key
        everywhere = self._prefix is None and not self._here and self.projects()
        return None if everywhere else NO_PROJECT

    @cached_property
    def location(self) -> Location | None:
        project = self.registered()
        git_dir = project.git_dir if self._local and project and project.git_dir else ""
        return None if self.scope is None else Location(git_dir, git_dir)

    def project(self) -> Project:
        # Afresh, since a write may have changed its policy.
        if project := self._find():
            return project
        if self._here:
            here = Session(self.home)
            here.store, here.folder = self.store, self.folder
            return here.project()
        if self.scope is None:
            message = "this store has several projects: name one by its prefix, as the parameter `project`"
            raise validation.invalid(message, "token", "--help")
        if self._local and self._prefix:
            raise self._no_project()
        project = core.register_project(self, None, None, self._prefix or self.token.store, self._prefix)
        if project.prefix != (self._prefix or project.prefix):
            raise validation.invalid(
                f"the prefix {self._prefix} is taken, in other letter case", "token", "--help"
            )
        self.reach = None if self.reach is None else [*self.reach, project.key]
        return project

    def repository_here(self, project: Project) -> bool:
        """A store that was loaded from elsewhere may name any path, and none of those is its own."""
        return self._local and super().repository_here(project)

    def task_id(self, given: str | None) -> str:
        assert given is not None
        return given

    def _no_project(self) -> Refusal:
        message = f"there is no project with the prefix {self._prefix!a:.80}"
        return Refusal(Code.NOT_FOUND, message, hint=command("token", "list"))


def create_project(visit: Session, prefix: str, *, name: str | None = None) -> Project:
    """Make a project that has no repository."""
    projects.require_prefix(prefix)
    with visit.store.write():
        made = core.register_project(
            visit, None, None, validation.filled("the name", name or prefix, validation.NAME), prefix
        )
        if made.prefix != prefix:
            raise validation.invalid(f"the prefix {prefix} is taken", "token", "--help")
    return made
