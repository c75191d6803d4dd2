"""Identifying a branch's changes, so that a person's approval applies to exactly those changes."""

from commission.workspace.git import lookups, merge_tree
from commission.workspace.git.command import Git


def identify(git: Git, git_dir: str, bases: list[str], tip: str) -> str | None:
    """Return an id for the branch's changes, or None if the branch has no commits of its own.

    The id is the patch id, the tip and the number of the branch's own commits, separated by spaces.
    """
    fork = fork_point(git_dir, bases, tip)
    if fork == tip:
        return None
    own = lookups.ahead_behind(git_dir, tip, fork)[0] if fork else 0
    return f"{_patch_id(git, fork, tip)} {tip} {own}"


def identify_tree(git: Git, fork: str | None, tree: str) -> str:
    """Return an id, in the form that `identify` gives, for changes that are in a tree and in no commit yet."""
    return f"{_patch_id(git, fork, tree)} {tree} 1"


def same(git: Git, git_dir: str, bases: list[str], tip: str, named: str | None) -> bool:
    """Whether the branch makes exactly the changes in `named`, which is an earlier result of `identify`."""
    if named is None:
        return fork_point(git_dir, bases, tip) == tip
    patch_id, named_tip, own = named.split()
    if tip == named_tip:
        return True
    fork = fork_point(git_dir, bases, tip)
    # Once the base contains the branch, the fork point is the tip itself. Find the start by counting back the
    # branch's own commits, or one commit in case they were squashed.
    starts = (
        [fork] if fork != tip else [git.maybe("rev-parse", "-q", "--verify", f"{tip}~{n}") for n in (own, 1)]
    )
    if not lookups.resolve(git_dir, named_tip):
        # git has dropped that commit, or the changes were never in one.
        return any(_patch_id(git, start, tip) == patch_id for start in starts)
    # A patch id does not see where in a file a change is, and a clean rebase can alter it. So repeat the rebase.
    tree = git.text("rev-parse", f"{tip}^{{tree}}")
    with merge_tree.scratch_objects(git, git_dir) as scratch_git:
        return any(start and _replayed(scratch_git, start, named_tip, int(own)) == tree for start in starts)


def _replayed(scratch_git: Git, start: str, tip: str, own: int) -> str | None:
    """The tree that results from putting the last `own` commits up to `tip` on top of `start`."""
    commits = scratch_git.text("rev-list", "--parents", f"--max-count={own}", tip).splitlines()
    if commits and all(len(line.split()) == 2 for line in commits):
        # With this parent the merge sees only those commits, even if the base has been rewritten since.
        start = merge_tree.commit(scratch_git, f"{start}^{{tree}}", commits[-1].split()[1])
    return merge_tree.merged_tree(scratch_git, start, tip)


def fork_point(git_dir: str, bases: list[str], tip: str) -> str | None:
    """The newest commit that the branch shares with the base or its upstream."""
    forks = [fork for base in bases if (fork := lookups.merge_base(git_dir, tip, base))]
    if len(forks) > 1:
        forks.sort(key=lambda fork: lookups.ahead_behind(git_dir, tip, fork)[0])
    return next(iter(forks), None)


def _patch_id(git: Git, fork: str | None, tip: str) -> str:
    start = fork or git.text("hash-object", "-t", "tree", "--stdin", feed=b"")
    diff = git.run("diff-tree", "-r", "-p", "--binary", "--full-index", "--no-renames", start, tip)
    # Verbatim, because white space can be all the meaning of a change.
    return git.text("patch-id", "--verbatim", feed=diff).partition(" ")[0] or "empty"
