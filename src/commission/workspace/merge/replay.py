"""Rebasing without a checkout, where that gives the very commits that `git rebase` would make."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace

from commission.workspace.git import lookups, merge_tree
from commission.workspace.git.command import HOOK_EVENTS, Git
from commission.workspace.git.lookups import Commit

# Each commit takes three calls to git here. For a longer branch, one rebase in a checkout is quicker.
_MOST_COMMITS = 20
# With any of these settings a rebase signs, rewords, re-encodes or annotates commits, or runs a hook.
_SETTINGS = r"^(commit\.(gpgsign|cleanup)|i18n\.commitencoding|notes\.rewriteref|hook\..*|core\.hookspath)$"
# A commit with no other header than these. A rebase drops the signature.
_PLAIN_COMMIT = re.compile(
    rb"tree \w+\nparent \w+\nauthor (?P<name>[^<\n]+) <(?P<email>[^>\n]*)> (?P<date>\d+ [-+]\d{4})\n"
    rb"committer [^\n]*\n(?:gpgsig[^\n]*\n(?: [^\n]*\n)*)?\n(?P<message>\S.*)",
    re.DOTALL,
)


def rebased(git: Git, git_dir: str, commits: Sequence[Commit], onto: str, tree: str) -> str | None:
    """Put a line of commits, oldest first, on top of `onto`, and return the last. It has to come out as `tree`.

    `tree` is what merging the last of them with `onto` gives. None means that `git rebase` has to do it.
    """
    if len(commits) > _MOST_COMMITS or _rebase_does_more(git, git_dir):
        return None
    head, head_tree = onto, lookups.tree(git_dir, onto)
    for commit in commits:
        picked = tree if len(commits) == 1 else _picked(git, commit, head_tree)
        # What becomes of a commit that conflicts or changes nothing is for git to decide.
        if picked is None or picked == head_tree:
            return None
        copy = _copy(git, git_dir, commit, picked, head)
        if copy is None:
            return None
        head, head_tree = copy, picked
    return head if head_tree == tree else None


def _rebase_does_more(git: Git, git_dir: str) -> bool:
    """Whether the repository's settings or hooks have a part in a rebase."""
    listed = replace(git, hooks=True).paths("config", "-z", "--get-regexp", _SETTINGS, accept=(0, 1))
    settings = dict(line.partition("\n")[::2] for line in listed)
    folder = settings.pop("core.hookspath", f"{git_dir}/hooks")
    if settings.get("commit.gpgsign") == "false":
        del settings["commit.gpgsign"]
    # Only a checkout shows what a relative folder holds.
    if settings or "GIT_NOTES_REWRITE_REF" in git.environ or not os.path.isabs(folder):
        return True
    return any(os.path.exists(f"{folder}/{event}") for event in HOOK_EVENTS)


def _picked(git: Git, commit: Commit, onto_tree: str) -> str | None:
    """The tree that has one commit's changes on top of another tree. None if they conflict."""
    # With this parent, the merge sees nothing of the commits before that one.
    stand_in = merge_tree.commit(git, onto_tree, *commit.parents)
    return merge_tree.merged_tree(git, stand_in, commit.id)


def _copy(git: Git, git_dir: str, commit: Commit, tree: str, parent: str) -> str | None:
    """Make a commit with this one's author and message. None if it is unusual, or git declines."""
    parts = _PLAIN_COMMIT.fullmatch(lookups.commit_text(git_dir, commit.id))
    if parts is None:
        return None
    as_author = git.setting(
        GIT_AUTHOR_NAME=os.fsdecode(parts["name"]),
        GIT_AUTHOR_EMAIL=os.fsdecode(parts["email"]),
        GIT_AUTHOR_DATE=f"@{parts['date'].decode()}",
    )
    code, out, _ = as_author.attempt("commit-tree", "-p", parent, tree, feed=parts["message"])
    return out.decode().strip() if code == 0 else None
