"""Bases: the branch or commit that a workspace starts from."""

import shlex
from collections.abc import Collection
from dataclasses import dataclass

from commission.refusal import Code, Refusal
from commission.workspace.git import lookups
from commission.workspace.git.command import Git
from commission.workspace.state.records import Repository

_USUAL = ("refs/heads/main", "refs/heads/master", "refs/heads/trunk")


@dataclass(frozen=True)
class Base:
    # A full ref name, or the commit id if the base is not a ref.
    name: str
    commit: str


def short(name: str) -> str:
    if not name.startswith("refs/"):
        return name[:10]
    return name.removeprefix("refs/heads/").removeprefix("refs/remotes/")


def default(repository: Repository, configured: str | None) -> Base:
    """Return the configured base, else the default branch, at its upstream's commit if that is strictly ahead."""
    git_dir = repository.git_dir
    if configured is None:
        name = _default_branch(repository)
    elif lookups.resolve(git_dir, f"refs/heads/{configured}"):
        name = f"refs/heads/{configured}"
    else:
        return named(Git().of(repository), configured)
    base = current(git_dir, name)
    if base is None:
        raise Refusal(
            Code.BAD_REF,
            f"{repository.root} has no commit on {short(name)} yet, and a workspace starts from one",
            hint=shlex.join(["git", "-C", repository.root, "commit", "--allow-empty", "-m", "Start"]),
        )
    return Base(base.commit, base.commit) if name == "HEAD" else base


def current(git_dir: str, name: str) -> Base | None:
    """Return a base at its present commit, or its upstream's if that is strictly ahead. None if it is gone."""
    found = tips(git_dir, name)
    if not found:
        return None
    upstream_is_ahead = len(found) == 2 and lookups.ahead_behind(git_dir, found[0], found[1])[0] == 0
    return Base(name, found[1] if upstream_is_ahead else found[0])


def tips(git_dir: str, name: str) -> list[str]:
    """Return the commit of a base, followed by the commit of its upstream if that differs."""
    commit = lookups.resolve(git_dir, name)
    upstream = commit and lookups.upstream(git_dir, name)
    return list(dict.fromkeys(filter(None, [commit, upstream and lookups.resolve(git_dir, upstream)])))


def on_remote(repository: Repository, name: str, configured: str | None) -> tuple[str, str]:
    """Return the remote that a base belongs to, and the base's branch name there.

    If the base is not an existing branch, the default base is used instead.
    """
    if not name.startswith(("refs/heads/", "refs/remotes/")) or not lookups.resolve(repository.git_dir, name):
        name = default(repository, configured).name
    followed = lookups.upstream(repository.git_dir, name) or name
    if followed.startswith("refs/remotes/"):
        remote, _, branch = short(followed).partition("/")
        return remote, branch
    return main_remote(repository.git_dir), short(name)


def published(repository: Repository, name: str) -> Base | None:
    """Return a base as its remote had it at the last fetch. None if that is not known."""
    ref = "refs/remotes/{}/{}".format(*on_remote(repository, name, None))
    commit = lookups.resolve(repository.git_dir, ref)
    return Base(ref, commit) if commit else None


def fetch(git: Git, remotes: Collection[str]) -> None:
    """Fetch from those of these remotes that the repository has."""
    for remote in sorted(set(remotes).intersection(git.text("remote").splitlines())):
        git.run("fetch", "--quiet", "--no-write-fetch-head", "--no-recurse-submodules", "--", remote)


def named(git: Git, revision: str) -> Base:
    """Return the base that git resolves `revision` to, without looking at any upstream."""
    verify = ("rev-parse", "--verify", "-q")
    commit = git.maybe(*verify, "--end-of-options", f"{revision}^{{commit}}")
    if not commit or commit.startswith("^"):
        raise Refusal(
            Code.BAD_REF,
            f"the base {revision!r} is no branch, tag or commit of this repository",
            hint=shlex.join(["git", "-C", git.folder, "branch", "--all"]),
        )
    name = git.maybe(*verify, "--symbolic-full-name", "--end-of-options", revision) or ""
    return Base(name if name.startswith("refs/") else commit, commit)


def _default_branch(repository: Repository) -> str:
    git_dir = repository.git_dir
    prefix = f"refs/remotes/{main_remote(git_dir)}/"
    remote = lookups.target(git_dir, f"{prefix}HEAD")
    head = lookups.target(git_dir, "HEAD") or "HEAD"
    candidates = [head] if repository.bare else []
    if remote:
        candidates += [remote.replace(prefix, "refs/heads/", 1), remote]
    candidates += [head] if head in _USUAL else _USUAL
    return next((name for name in candidates if lookups.resolve(git_dir, name)), head)


def main_remote(git_dir: str) -> str:
    """`origin`, or else the remote that the repository was cloned from under another name, or else any."""
    names = lookups.remotes(git_dir)
    if "origin" in names or not names:
        return "origin"
    return next((name for name in names if lookups.target(git_dir, f"refs/remotes/{name}/HEAD")), names[0])
