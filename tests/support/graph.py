"""Core's context, on a real store, with a clock, a branch and guidance files that the test sets."""

from dataclasses import dataclass, field, replace

import pytest

import commission as c
from commission.core.model.git_facts import GitFacts
from commission.core.model.records import Actor
from commission.core.query import projects
from commission.core.settings import registration
from commission.db import Store, open_store
from commission.refusal import Refusal


@dataclass
class Caller:
    store: Store
    clock: list
    actor: Actor = Actor("first")  # noqa: RUF009 (frozen)
    inside: str | None = None
    reach: list | None = None
    name: str = "shop"
    guidance: dict = field(default_factory=dict)
    patches: dict = field(default_factory=dict)

    @staticmethod
    def fresh():
        return Caller(open_store(":memory:"), [1_800_000_000_000_000])

    @property
    def scope(self):
        project = projects.find_project(self, f"/{self.name}/.git")
        return project.key if project else -1

    def project(self):
        return registration.register_project(self, f"/{self.name}/.git", f"/{self.name}", self.name)

    def now(self):
        return self.clock[0]

    def write(self):
        return self.store.write()

    def read_git(self, needs):
        assert not self.store.connection.in_transaction
        return GitFacts(
            {project.key: dict(self.guidance) for project in needs.guidance},
            {owner.task: self.patches.get(owner.task) for owner in needs.patches},
            comparisons={
                task: {
                    patch or "": self.patches.get(task) == (patch or None)
                    for other, patch in needs.comparisons
                    if other.task == task
                }
                for task in {owner.task for owner, _ in needs.comparisons}
            },
        )

    def require_no_secret(self, *_arguments):
        """It has no repository, and so no secrets."""

    @property
    def context(self):
        """It stands in for a session too, so that the library's functions take it."""
        return self

    def wait(self, seconds):
        self.clock[0] += seconds * 1_000_000

    def called(self, name, **traits):
        return replace(self, actor=Actor(name, **traits))

    @property
    def person(self):
        return self.called("person", human=True)

    @property
    def elsewhere(self):
        return replace(self, name="blog")


def ids(tasks):
    return [task.id for task in tasks]


def ready(ctx, **where):
    return ids(c.ready(ctx, **where))


def contents(store):
    tables = store.rows("SELECT name FROM pragma_table_list WHERE type IN ('table', 'shadow') ORDER BY name")
    return {name: store.rows(f"SELECT * FROM {name}") for (name,) in tables}


def refused(code, call, ctx, *args, **options):
    before = contents(ctx.store)
    with pytest.raises(Refusal) as refusal:
        call(ctx, *args, **options)
    assert refusal.value.code is code, refusal.value.message
    assert contents(ctx.store) == before
    return refusal.value
