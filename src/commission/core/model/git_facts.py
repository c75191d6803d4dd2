"""How facts about git reach an operation: as an argument, read before its transaction begins.

Core never runs git, which can take seconds while the write lock makes every other writer wait. So an operation
that depends on a repository has two parts. `needs` reads the store and returns `GitNeeds`. The caller's side
reads those from git, and `run` takes the resulting `GitFacts` into the transaction.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Concatenate, Generic, ParamSpec, Protocol, TypeVar

from commission.core.model.context import Context
from commission.core.model.records import Project

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
# How often to retry after `FactsOutdated`. Few retries suffice: each needs a new approval or new evidence
# in the moment between `needs` and `run`.
_MOST_REPEATS = 3


@dataclass(frozen=True)
class BranchOwner:
    """The details of a task that are needed to find its branch."""

    task: str
    created_at: datetime
    project: Project
    # The commit to judge, if not the one that the branch is at.
    commit: str | None = None


@dataclass(frozen=True)
class GitNeeds:
    # The projects whose guidance files are wanted.
    guidance: Sequence[Project] = ()
    # The branches whose patch is wanted, and those whose draft is.
    patches: Sequence[BranchOwner] = ()
    drafts: Sequence[BranchOwner] = ()
    # Branches, each with a patch that was recorded earlier. Does the branch still make those changes?
    comparisons: Sequence[tuple[BranchOwner, str | None]] = ()
    # The branches whose commit is wanted.
    tips: Sequence[BranchOwner] = ()
    # Branches that may hold work which their base lacks.
    landings: Sequence[BranchOwner] = ()

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def __or__(self, other: "GitNeeds") -> "GitNeeds":
        if not (self and other):
            return self or other
        return GitNeeds(**{name: [*wanted, *vars(other)[name]] for name, wanted in vars(self).items()})


@dataclass(frozen=True)
class GitFacts:
    # By project key, a digest of each guidance file. None for a repository that cannot be read here.
    guidance: Mapping[int, dict[str, str] | None] = field(default_factory=dict)
    # By task id, a string that identifies the changes on its branch. None if there are no changes.
    patches: Mapping[str, str | None] = field(default_factory=dict)
    # The same for those changes together with the uncommitted work. None if there is no such work.
    drafts: Mapping[str, str | None] = field(default_factory=dict)
    # By task id and then by patch, whether the branch still makes exactly those changes, even if it has been
    # rebased. The empty string stands for no changes.
    comparisons: Mapping[str, Mapping[str, bool]] = field(default_factory=dict)
    # By task id, the commit of a branch that has commits of its own.
    tips: Mapping[str, str] = field(default_factory=dict)
    # The ids of the tasks whose branch holds work that its base lacks.
    unlanded: Sequence[str] = ()

    def is_unchanged(self, task: str, patch: str | None) -> bool:
        """Whether the task's branch still makes the changes of a patch that was recorded earlier.

        Raises `FactsOutdated` if the branch was not compared with this very patch.
        """
        if task in self.patches and (patch or None) == self.patches[task]:
            return True
        unchanged = self.comparisons.get(task, {}).get(patch or "")
        if unchanged is None:
            raise FactsOutdated(f"the branch of {task} was not compared with a patch that is on record")
        return unchanged


def tip_of(patch: str) -> str:
    """The commit that a branch was at when this patch was recorded. It is the patch's second word."""
    return "".join(patch.split()[1:2])


NO_NEEDS, NO_FACTS = GitNeeds(), GitFacts()


class FactsOutdated(Exception):
    """A patch was recorded after the facts were read. The transaction is rolled back and retried."""


class GitContext(Context, Protocol):
    """A caller who can read facts from git. Code inside a transaction has only a `Context`."""

    def read_git(self, needed: GitNeeds) -> GitFacts: ...


class GitOperation(Generic[_Arguments, _Result]):
    """An operation that needs facts about git. Calling it runs `needs`, reads git, and then runs `run`.

    Code inside core, which already has its facts, calls `run` directly.
    """

    def __init__(
        self,
        needs: Callable[..., GitNeeds],
        run: Callable[Concatenate[Context, GitFacts, _Arguments], _Result],
    ) -> None:
        self.needs, self.run = needs, run
        self.__name__, self.__doc__ = run.__name__, run.__doc__

    def __call__(self, ctx: GitContext, /, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        return with_facts(
            ctx, lambda: self.needs(ctx, *args, **kwargs), lambda git: self.run(ctx, git, *args, **kwargs)
        )


def needs_git(
    needs: Callable[..., GitNeeds],
) -> Callable[
    [Callable[Concatenate[Context, GitFacts, _Arguments], _Result]], GitOperation[_Arguments, _Result]
]:
    """Declare an operation whose second argument is `GitFacts`. `needs` is called with all its other arguments."""
    return lambda run: GitOperation(needs, run)


def with_facts(ctx: GitContext, needs: Callable[[], GitNeeds], run: Callable[[GitFacts], _Result]) -> _Result:
    """Call `run` with the facts that `needs` names. Start again if the facts are outdated."""
    repeats_left = _MOST_REPEATS
    while True:
        needed = needs()
        try:
            return run(ctx.read_git(needed) if needed else NO_FACTS)
        except FactsOutdated:
            if not repeats_left:
                raise
            repeats_left -= 1
