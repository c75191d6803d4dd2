"""Core's context for a caller on this machine."""

import os
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import cached_property
from typing import Any, TypeVar

from commission.core.model.git_facts import GitFacts, GitNeeds
from commission.core.model.records import NO_PROJECT, Actor, Project
from commission.core.query import projects, reads
from commission.db import Store
from commission.orchestrator.context import identity
from commission.orchestrator.context.configs import Configs
from commission.orchestrator.context.storage import Storage, repository_of
from commission.orchestrator.context.working_folder import WorkingFolder
from commission.refusal import Refusal
from commission.workspace.git import places
from commission.workspace.state.records import Repository

_Found = TypeVar("_Found")


class LocalContext:
    """The local implementation of `GitContext`, which documents the members. Each is computed on first use."""

    reach: list[int] | None = None
    # A server sets this where git must not be waited for. It is given each lookup that may run git, and what
    # that is about.
    defer: Callable[[object, Callable[["LocalContext"], Any]], Any] | None = None

    def __init__(self, storage: Storage, here: WorkingFolder) -> None:
        self.storage, self.here = storage, here
        self.configs = Configs(storage.home)
        self._ready_to_write = False

    @property
    def store(self) -> Store:
        return self.storage.store

    @cached_property
    def actor(self) -> Actor:
        return self.identify(os.environ.get("COMMISSION_ACTOR"))

    @property
    def inside(self) -> str | None:
        return self.here.task

    @property
    def scope(self) -> int | None:
        if self.here.location is None:
            return None
        project = self.registered()
        return project.key if project else NO_PROJECT

    def registered(self) -> Project | None:
        location = self.here.location
        return projects.find_project(self, location.git_dir) if location else None

    def project(self) -> Project:
        return self.registered() or self._register(self.here.repository)

    def now(self) -> int:
        return time.time_ns() // 1000

    def write(self) -> AbstractContextManager[None]:
        if not self._ready_to_write:
            self._ready_to_write = True
            # A refusal can be ignored here. If the write needs what could not be looked up, it is refused
            # then.
            with suppress(Refusal):
                self._look_up_ahead()
        return self.storage.store.write()

    def read_git(self, needs: GitNeeds) -> GitFacts:
        from commission.orchestrator.context import git_reader

        return self._slowly(needs, lambda ctx: git_reader.read(ctx.storage, ctx.configs, needs))

    def require_no_secret(self, arguments: object, subject: object = None) -> None:
        """Refuse a write whose arguments hold a known secret. Call this before its transaction begins.

        `subject` is the argument that names the write's task, if it has one.
        """
        from commission.orchestrator.context import secret_guard

        task = subject if isinstance(subject, str) and reads.find_key(self, subject) else None
        text = b"\0".join(each for each in secret_guard.texts_in(arguments) if each != (task or "").encode())
        if not text:
            return
        try:
            project = projects.get_project(self, task) if task else self.registered()
        except Refusal:
            return  # The write is refused for the same reason, in its own words.
        if project and not self.storage.has_repository(project):
            return
        if not project and not (self.here.location and self.here.location.git_dir):
            return
        repository = repository_of(project) if project else self.here.repository
        known = secret_guard.known(self.storage, self.configs, repository, self.inside or task)
        if found := known.found_in(text):
            self._slowly(found, lambda _: secret_guard.require_untracked(repository, known, found))

    def repository(self) -> Repository:
        """The repository that the caller is in, whether or not it is registered."""
        project = self.registered()
        return repository_of(project) if project else self.here.repository

    def identify(self, named: str | None) -> Actor:
        """Return the actor of this process under that name, taking the config's `actors` into account."""

        def declared_kind(name: str) -> str | None:
            config = self.configs.if_present(self.repository()) if self.here.location else None
            return config.actors.get(name) if config else None

        return identity.identify(named, declared_kind)

    def _slowly(self, subject: object, look_up: Callable[["LocalContext"], _Found]) -> _Found:
        """Make a lookup that may run git."""
        found: _Found = self.defer(subject, look_up) if self.defer else look_up(self)
        return found

    def _look_up_ahead(self) -> None:
        """Compute now whatever may run git, so that git never runs while other writers wait for the lock."""
        _ = self.actor
        if self.here.location and not self.registered():
            self.configs.if_present(self.here.repository)

    def _register(self, repository: Repository) -> Project:
        from commission.core.settings import registration
        from commission.workspace.git import repositories

        config = self._slowly(repository, lambda ctx: ctx.configs.of(repository))
        name = config.project or repositories.name_of(repository)
        places.mark_place(repository.git_dir)
        return registration.register_project(
            self, repository.git_dir, repository.registered_root, name, config.prefix
        )
