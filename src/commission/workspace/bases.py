"""Where work starts from, and whether it has arrived there."""

import shlex
from dataclasses import dataclass

from commission.refusal import Code, Refusal
from commission.workspace import lookups, trials
from commission.workspace.git import Git
from commission.workspace.records import Repository

_USUAL = ("refs/heads/main", "refs/heads/master", "refs/heads/trunk")


@dataclass(frozen=True)
class Base:
    # A full ref name, or the commit again.
    name: str
    commit: str


def short(name: str) -> str:
    if not name.startswith("refs/"):
        return name[:10]
    return name.removeprefix("refs/heads/").removeprefix("refs/remotes/")


def default(repository: Repository, configured: str | None) -> Base:
    """The default branch, or its upstream where that is strictly ahead."""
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
    found = tips(git_dir, name)
    if not found:
        return None
    upstream_is_ahead = len(found) == 2 and lookups.ahead_behind(git_dir, found[0], found[1])[0] == 0
    return Base(name, found[1] if upstream_is_ahead else found[0])


def tips(git_dir: str, name: str) -> list[str]:
    """The commit of a base, and then that of its upstream if it differs."""
    commit = lookups.resolve(git_dir, name)
    upstream = commit and lookups.upstream(git_dir, name)
    return list(dict.fromkeys(filter(None, [commit, upstream and lookups.resolve(git_dir, upstream)])))


def named(git: Git, revision: str) -> Base:
    """Exactly what the user's words mean to git."""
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


def has_changes(git: Git, git_dir: str, base: str, commit: str) -> bool:
    """Whether the base has all that `commit` changed, by merge, rebase or squash."""
    if lookups.ahead_behind(git_dir, commit, base)[0] == 0:
        return True
    fork = git.maybe("merge-base", base, commit)
    if not fork:
        return False
    base_tree, fork_tree, tree = git.text(
        "rev-parse", *(f"{each}^{{tree}}" for each in (base, fork, commit))
    ).split()
    # Commits that cancel out would merge into anything, and are still someone's work.
    if tree == fork_tree or base == fork:
        return False
    with trials.scratch_objects(git, git_dir) as trial:
        if trials.merged_tree(trial, base, commit) == base_tree:
            return True
        # The base may have changed those lines again since. Then look for the point at which it had them.
        changed = git.paths("diff-tree", "-r", "-z", "--name-only", fork, commit)
        history = git.text(
            *(
                "--literal-pathspecs",
                "log",
                "--no-show-signature",
                "--first-parent",
                "--reverse",
                "--format=%H %T",
            ),
            *(f"{fork}..{base}", "--", *changed[:200]),
        )
        points = [line.split() for line in history.splitlines()[:50]]
        return any(trials.merged_tree(trial, point, commit) == its for point, its in points)


def _default_branch(repository: Repository) -> str:
    git_dir = repository.git_dir
    remote = lookups.target(git_dir, "refs/remotes/origin/HEAD")
    head = lookups.target(git_dir, "HEAD") or "HEAD"
    candidates = [head] if repository.bare else []
    if remote:
        candidates += [remote.replace("refs/remotes/origin/", "refs/heads/", 1), remote]
    candidates += [head] if head in _USUAL else _USUAL
    return next((name for name in candidates if lookups.resolve(git_dir, name)), head)
