"""Trial merges and snapshots, which change no worktree, index or ref."""

import itertools
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

from commission.workspace.git.command import Git, nul_ended

_MEMORY = "/dev/shm"
# A container's share of memory can be as small as 64 MB. It is used only if it has this much room.
_AMPLE = 1 << 30


@contextmanager
def scratch_objects(git: Git, git_dir: str, *, small: bool = False) -> Iterator[Git]:
    """Yield a `Git` that reads the repository's objects, but writes new ones to a temporary folder.

    If they will be `small`, that is in memory where possible. git makes a folder for nearly every object, and on a
    disk removing those can take longer than the merges.
    """
    with _temporary_folder(small) as scratch:
        os.mkdir(f"{scratch}/info")
        with open(f"{scratch}/info/alternates", "wb") as alternates:
            alternates.write(os.fsencode(f"{git_dir}/objects\n"))
        yield git.setting(GIT_OBJECT_DIRECTORY=scratch)


def _temporary_folder(in_memory: bool) -> "tempfile.TemporaryDirectory[str]":
    # macOS has no such folder, and a sandbox may forbid it.
    with suppress(OSError):
        if in_memory and shutil.disk_usage(_MEMORY).free > _AMPLE:
            return tempfile.TemporaryDirectory(dir=_MEMORY)
    return tempfile.TemporaryDirectory()


def merged_tree(scratch_git: Git, ours: str, theirs: str) -> str | None:
    """Return the tree that results from merging two commits, or None if they conflict."""
    return scratch_git.maybe("merge-tree", "--write-tree", ours, theirs)


def commit(git: Git, tree: str, *parents: str | None, message: str = "Work in progress") -> str:
    """Create a commit of `tree` and return its id. It needs no user identity, and is never signed."""
    who = {
        f"GIT_{role}_{part}": "commission" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")
    }
    lineage = (word for parent in dict.fromkeys(filter(None, parents)) for word in ("-p", parent))
    return git.setting(**who).text("commit-tree", "--no-gpg-sign", "-m", message, *lineage, tree)


def snapshot(git: Git, admin: str, paths: Iterable[str]) -> str:
    """Write a tree from a worktree's index, with `paths` as they are on disk. The real index is not changed."""
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copy2(f"{admin}/index", scratch)
        aside = git.setting(GIT_INDEX_FILE=f"{scratch}/index")
        whole = ("-c", "core.splitIndex=false", "-c", "core.safecrlf=false")
        stage(aside, paths, *whole)
        return aside.text(*whole, "write-tree")


def stage(git: Git, paths: Iterable[str], *options: str) -> None:
    """Put these paths into the index as they are on disk in `git`'s folder. `options` go before git's command."""
    listed = dict.fromkeys(paths)
    links = tuple(f"{path}/" for path in listed if os.path.islink(f"{git.folder}/{path}"))
    # git will not look for a file in a folder that has become a symbolic link.
    if gone := {path for path in listed if path.startswith(links)}:
        git.run(*options, "update-index", "--force-remove", "-z", "--stdin", feed=nul_ended(gone))
    rest = nul_ended(path for path in listed if path not in gone)
    git.run(*options, "update-index", "--add", "--remove", "--replace", "-z", "--stdin", feed=rest)


def conflicts(scratch_git: Git, pairs: Sequence[tuple[str, str]]) -> list[list[str] | None]:
    """Return, for each pair of commits, the files in which they conflict, or None if they merge cleanly.

    One git process handles all the pairs.
    """
    options = ("--write-tree", "--stdin", "--name-only", "--no-messages", "--allow-unrelated-histories")
    feed = "".join(f"{ours} {theirs}\n" for ours, theirs in pairs).encode()
    words = iter(os.fsdecode(scratch_git.run("merge-tree", *options, feed=feed)).split("\0") if pairs else ())
    found = []
    for _ in pairs:
        clean, _tree, *files = itertools.takewhile(bool, words)
        found.append(None if clean == "1" else files)
    return found
