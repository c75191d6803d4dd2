"""What every operation is told about its caller."""

from collections.abc import Collection
from contextlib import AbstractContextManager
from typing import Protocol

from commission.core.model.records import Actor, Project
from commission.db import Store


class Context(Protocol):
    """Who is calling, from where and when. It knows nothing of git: `git_facts` has how that gets in."""

    @property
    def store(self) -> Store: ...

    @property
    def actor(self) -> Actor: ...

    @property
    def inside(self) -> str | None:
        """The task whose workspace is the caller's current folder."""

    @property
    def scope(self) -> int | None:
        """The key of the project that lists are limited to. None outside a repository: all of them."""

    @property
    def reach(self) -> Collection[int] | None:
        """The keys of the only projects whose tasks exist for the caller. None: all of them."""

    def registered(self) -> Project | None:
        """The caller's project, if it has had a write."""

    def project(self) -> Project:
        """The caller's project, registered if this is its first write."""

    def now(self) -> int:
        """Microseconds since 1970."""

    def write(self) -> AbstractContextManager[None]:
        """One write transaction. Inside it, none of the members above has to run another program."""
