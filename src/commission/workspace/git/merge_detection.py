"""Whether a branch's work has arrived in a base, by merge, rebase or squash, and where."""

import itertools
import re
from collections.abc import Sequence
from functools import cache, partial

from commission.workspace.git import lookups, merge_tree
from commission.workspace.git.command import Git

_MOST_CANDIDATES = 50
_MOST_PATHS = 200
_MOST_LATE_COMMITS = 10
# Entries of a branch's reflog that made a commit, as opposed to moving the branch to one that was there.
_MADE = re.compile(
    r"(commit|cherry-pick|revert|am)(?! \(merge\))\b|rebase.* \(finish\): .* onto (?P<onto>\w+)$"
)


def has_changes(git: Git, git_dir: str, base: str, commit: str) -> bool:
    """Whether the base has all that `commit` changed."""
    return (
        contains(git_dir, base, commit) or _copied_at(git, git_dir, base, commit, earliest=False) is not None
    )


def contains(git_dir: str, base: str, commit: str) -> bool:
    return lookups.ahead_behind(git_dir, commit, base)[0] == 0


def any_contains(git_dir: str, bases: Sequence[str], commit: str) -> bool:
    return any(contains(git_dir, base, commit) for base in bases)


def merged_as(git: Git, git_dir: str, base: str, branch: str, tip: str, *, own: bool = False) -> str | None:
    """Return the commit that brought the branch's work into the base.

    Return None if the work is not in the base, or the branch has no work of its own. `own` says that the tip
    is known to be the branch's own work.
    """
    if not contains(git_dir, base, tip):
        return _copied_at(git, git_dir, base, tip, earliest=True)
    # The base also contains the tip of a branch that has done nothing, or has only caught up with the base.
    if not own and not ((made := _last_made(git, branch)) and has_changes(git, git_dir, base, made)):
        return None
    merges = git.text("rev-list", "--ancestry-path", "--merges", "--parents", "--reverse", f"{tip}..{base}")
    return next((line.split()[0] for line in merges.splitlines() if tip in line.split()[2:]), tip)


def _last_made(git: Git, branch: str) -> str | None:
    """Return the newest commit that was created on the branch, going by its reflog, or None."""
    entries = git.maybe("log", "-g", "--no-show-signature", "--format=%H %gs", f"refs/heads/{branch}", "--")
    for commit, _, subject in (line.partition(" ") for line in (entries or "").splitlines()):
        if (made := _MADE.match(subject)) and made["onto"] != commit:
            return commit
    return None


def _copied_at(git: Git, git_dir: str, base: str, commit: str, *, earliest: bool) -> str | None:
    """Return a commit of the base that has the changes of `commit` by rebase or squash, or None.

    With `earliest`, look for the first such commit instead of accepting the base's tip.
    """
    fork = lookups.merge_base(git_dir, base, commit)
    if not fork or fork == base:
        return None
    # Commits that cancel out would merge into anything, and are still someone's work.
    if lookups.tree(git_dir, commit) == lookups.tree(git_dir, fork):
        return None
    candidates = cache(partial(_candidate_commits, git, fork, base, commit))
    if earliest and not candidates():
        return None
    base_tree = lookups.tree(git_dir, base)
    late = (
        "rev-list",
        "--first-parent",
        "--skip=1",
        f"--max-count={_MOST_LATE_COMMITS}",
        f"{fork}..{commit}",
    )
    earlier = git.text(*late).split()
    with merge_tree.scratch_objects(git, git_dir) as scratch_git:

        def has(point: Sequence[str], work: str) -> bool:
            return merge_tree.merged_tree(scratch_git, point[0], work) == point[1]

        def has_all(point: Sequence[str]) -> bool:
            # A commit that takes back part of what was squashed leaves a branch whose every change the base has.
            # So what came after each earlier commit must also change nothing when it is picked onto the base.
            picks = ((merge_tree.commit(scratch_git, point[1], start, fork), point[1]) for start in earlier)
            return has(point, commit) and all(has(pick, commit) for pick in picks)

        if not earliest and has_all((base, base_tree)):
            return base
        # The base may have changed those lines again since. So look for the point at which it had them.
        points = candidates()
        for point, following in itertools.zip_longest(points, points[1:]):
            # Commits that are copied one by one can pass through a state to which the branch later went back.
            if has_all(point) and not any(
                following and has(following, each) and not has(point, each) for each in earlier
            ):
                return point[0]
        return base if earliest and has_all((base, base_tree)) else None


def _candidate_commits(git: Git, fork: str, base: str, commit: str) -> list[list[str]]:
    """Return the base's commits since `fork` that touch the branch's paths, oldest first, each with its tree.

    Of a long history, only the first and the last `_MOST_CANDIDATES` are returned.
    """
    log = ("--literal-pathspecs", "log", "--no-show-signature", "--first-parent", "--reverse")
    touched = git.paths(
        *log, "--format=", "--name-only", "--no-renames", "-z", "--diff-merges=off", f"{fork}..{commit}"
    )
    paths = list(dict.fromkeys(filter(None, touched)))[:_MOST_PATHS]
    history = git.text(*log, "--format=%H %T", f"{fork}..{base}", "--", *paths).splitlines()
    return [
        line.split() for line in history[:_MOST_CANDIDATES] + history[_MOST_CANDIDATES:][-_MOST_CANDIDATES:]
    ]
