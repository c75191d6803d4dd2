"""The hot git reads: find the repository, resolve a ref, a path's object id, how two commits are related.

libgit2 answers them without a subprocess, but takes as long to load as twenty calls to git. So it is
loaded by servers and for long lists, and the git CLI answers otherwise, or where libgit2 cannot open the repository.
"""

import _thread
import os
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    import pygit2

    from commission.workspace.git.command import Git

_Answer = TypeVar("_Answer")

_libgit2: Any = None
# Open libgit2 repositories, by git folder and thread.
_opened: dict[tuple[str, int], "pygit2.Repository"] = {}


@dataclass(frozen=True)
class Location:
    # The git folder that all worktrees share, and that of the worktree in question.
    git_dir: str
    admin: str


@dataclass(frozen=True)
class Commit:
    id: str
    parents: list[str]


def use_libgit2() -> None:
    global _libgit2
    import pygit2

    _libgit2 = pygit2


def locate(folder: str) -> Location | None:
    if _libgit2:
        try:
            found = _libgit2.discover_repository(folder)
        except (_libgit2.GitError, ValueError, OSError):
            found = None
    else:
        found = _cli(folder).maybe("-c", "safe.directory=*", "rev-parse", "--absolute-git-dir")
    if not found:
        return None
    admin = os.path.realpath(found)
    try:
        with open(f"{admin}/commondir", "rb") as file:
            return Location(
                os.path.realpath(os.path.join(admin, os.fsdecode(file.read().strip(b"\r\n")))), admin
            )
    except FileNotFoundError:
        return Location(admin, admin)


def resolve(git_dir: str, name: str) -> str | None:
    """Return the commit that `name` points at, or None. `name` is `HEAD`, a full ref name or a commit id."""

    def library(repository: "pygit2.Repository") -> str | None:
        if name == "HEAD" or name.startswith("refs/"):
            reference = repository.references.get(name)
            return None if reference is None else str(reference.peel(_libgit2.Commit).id)
        return str(repository[name].peel(_libgit2.Commit).id)

    return _ask(git_dir, library, lambda git: git.maybe("rev-parse", "--verify", "-q", f"{name}^{{commit}}"))


def branch_tips(git_dir: str, refs: Collection[str]) -> dict[str, str]:
    """Map each of these local branches that exists, by its full name, to its commit."""

    def library(repository: "pygit2.Repository") -> dict[str, str]:
        found = filter(None, map(repository.references.get, refs))
        return {each.name: str(each.resolve().target) for each in found}

    def cli(git: "Git") -> dict[str, str]:
        listing = git.text("for-each-ref", "--format=%(refname) %(objectname)", "refs/heads").splitlines()
        tips = dict(line.split(" ") for line in listing)
        return {ref: tips[ref] for ref in refs if ref in tips}

    return _ask(git_dir, library, cli) if refs else {}


def head(git_dir: str, worktree: str) -> str | None:
    """The commit that a linked worktree is at."""
    admin = f"{git_dir}/worktrees/{worktree}"
    try:
        with open(f"{admin}/HEAD", "rb", buffering=0) as file:
            name = os.fsdecode(file.read()).strip().removeprefix("ref: ")
    except FileNotFoundError:
        return None
    # Opening the repository once for all its worktrees is quicker. With reftable the file is a placeholder.
    return resolve(admin, "HEAD") if name == "refs/heads/.invalid" else resolve(git_dir, name)


def target(git_dir: str, name: str) -> str | None:
    """The full name of the ref that a symbolic ref points at."""

    def library(repository: "pygit2.Repository") -> str | None:
        reference = repository.references.get(name)
        return reference.target if reference is not None and isinstance(reference.target, str) else None

    return _ask(git_dir, library, lambda git: git.maybe("symbolic-ref", "-q", name))


def upstream(git_dir: str, ref: str) -> str | None:
    """The full name of the ref that a local branch follows."""
    if not ref.startswith("refs/heads/"):
        return None
    short = ref.removeprefix("refs/heads/")

    def library(repository: "pygit2.Repository") -> str | None:
        branch = repository.branches.local.get(short)
        followed = None if branch is None else branch.upstream
        return None if followed is None else followed.name

    return _ask(
        git_dir, library, lambda git: git.maybe("rev-parse", "--symbolic-full-name", f"{short}@{{u}}")
    )


def remotes(git_dir: str) -> list[str]:
    def library(repository: "pygit2.Repository") -> list[str]:
        return sorted(filter(None, repository.remotes.names()))

    return _ask(git_dir, library, lambda git: (git.maybe("remote") or "").splitlines())


def hooks_path(git_dir: str) -> str | None:
    """The repository's `core.hooksPath`."""
    return setting(git_dir, "core.hooksPath")


def setting(git_dir: str, key: str) -> str | None:
    def library(repository: "pygit2.Repository") -> str | None:
        return repository.config[key] if key in repository.config else None  # noqa: SIM401

    return _ask(git_dir, library, lambda git: replace(git, hooks=True).maybe("config", key))


def is_set(git_dir: str, key: str) -> bool:
    """Whether a boolean of git's config is true."""

    def library(repository: "pygit2.Repository") -> bool:
        return key in repository.config and repository.config.get_bool(key)

    return _ask(git_dir, library, lambda git: git.maybe("config", "--bool", key) == "true")


def object_id(git_dir: str, commit: str, path: str) -> str | None:
    def library(repository: "pygit2.Repository") -> str | None:
        tree = repository[commit].peel(_libgit2.Tree)
        return str(tree[path].id) if path in tree else None

    return _ask(git_dir, library, lambda git: git.maybe("rev-parse", "--verify", "-q", f"{commit}:{path}"))


def tree(git_dir: str, commit: str) -> str:
    def library(repository: "pygit2.Repository") -> str:
        return str(repository[commit].peel(_libgit2.Commit).tree_id)

    return _ask(git_dir, library, lambda git: git.text("rev-parse", f"{commit}^{{tree}}"))


def commit_text(git_dir: str, commit: str) -> bytes:
    """A commit as git stores it: its headers, an empty line, and its message."""
    return _ask(
        git_dir, lambda library: library[commit].read_raw(), lambda git: git.run("cat-file", "commit", commit)
    )


def commits_between(git_dir: str, old: str, new: str) -> list[Commit]:
    """The commits that `new` has in its history and `old` lacks. Each comes before its parents."""

    def library(repository: "pygit2.Repository") -> list[Commit]:
        walk = repository.walk(new, _libgit2.enums.SortMode.TOPOLOGICAL)
        walk.hide(old)
        return [Commit(str(each.id), list(map(str, each.parent_ids))) for each in walk]

    def cli(git: "Git") -> list[Commit]:
        listing = git.text("rev-list", "--topo-order", "--parents", f"{old}..{new}").splitlines()
        return [Commit(commit, parents) for commit, *parents in map(str.split, listing)]

    return _ask(git_dir, library, cli)


def content(git_dir: str, name: str) -> bytes | None:
    """An object as git stores it, or None unless libgit2 can read it. git would take a process for each."""
    return _ask(git_dir, lambda repository: repository.odb.read(name)[1], lambda _: None)


def ahead_behind(git_dir: str, commit: str, other: str) -> tuple[int, int]:
    def cli(git: "Git") -> tuple[int, int]:
        ahead, behind = git.text("rev-list", "--left-right", "--count", f"{commit}...{other}").split()
        return int(ahead), int(behind)

    return (
        (0, 0) if commit == other else _ask(git_dir, lambda library: library.ahead_behind(commit, other), cli)
    )


def merge_base(git_dir: str, commit: str, other: str) -> str | None:
    def library(repository: "pygit2.Repository") -> str | None:
        found = repository.merge_base(commit, other)
        return None if found is None else str(found)

    return (
        commit
        if commit == other
        else _ask(git_dir, library, lambda git: git.maybe("merge-base", commit, other))
    )


def _ask(
    git_dir: str, library: Callable[["pygit2.Repository"], _Answer], cli: Callable[["Git"], _Answer]
) -> _Answer:
    """Answer a lookup with libgit2 if that is loaded and succeeds, and otherwise with the git CLI."""
    if _libgit2:
        try:
            if (key := (git_dir, _thread.get_ident())) not in _opened:
                flags = _libgit2.enums.RepositoryOpenFlag
                _opened[key] = _libgit2.Repository(git_dir, flags.NO_SEARCH | flags.NO_DOTGIT)
            return library(_opened[key])
        except (_libgit2.GitError, KeyError, ValueError, OSError):
            pass  # Fall back to git, as for reftable, SHA-256, or an object that a partial clone lacks.
    return cli(_cli("/").setting(GIT_DIR=git_dir))


def _cli(folder: str) -> "Git":
    from commission.workspace.git.command import Git

    return Git(folder)
