"""What every operation is told about its caller."""

from collections.abc import Collection
from contextlib import AbstractContextManager
from typing import Protocol

from commission.core.model.records import Actor, Project
from commission.db import Store


class Context(Protocol):
    """Who is calling, from where and when. It knows nothing of git: see `git_facts` for that."""

    @property
    def store(self) -> Store: ...

    @property
    def actor(self) -> Actor: ...

    @property
    def inside(self) -> str | None:
        """The id of the task whose workspace contains the caller's current folder, if any."""

    @property
    def scope(self) -> int | None:
        """The key of the project that lists are limited to.

        Outside a repository it is None, and lists cover every project.
        """

    @property
    def reach(self) -> Collection[int] | None:
        """The keys of the only projects whose tasks the caller can see, or None if it can see them all."""

    def registered(self) -> Project | None:
        """The caller's project, or None if no write has registered it yet."""

    def project(self) -> Project:
        """The caller's project, registered if this is its first write."""

    def now(self) -> int:
        """The current time, in microseconds since 1970."""

    def write(self) -> AbstractContextManager[None]:
        """Open a write transaction. Inside it, none of the members above has to run another program."""
