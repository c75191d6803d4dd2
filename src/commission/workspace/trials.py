"""Merges that are only tried."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from commission.workspace.git import Git


@contextmanager
def scratch_objects(git: Git, git_dir: str) -> Iterator[Git]:
    """git that reads the repository's objects, and writes its own to a folder that is thrown away."""
    with tempfile.TemporaryDirectory() as scratch:
        os.mkdir(f"{scratch}/info")
        with open(f"{scratch}/info/alternates", "wb") as alternates:
            alternates.write(os.fsencode(f"{git_dir}/objects\n"))
        yield git.setting(GIT_OBJECT_DIRECTORY=scratch)


def merged_tree(trial: Git, ours: str, theirs: str) -> str | None:
    """None if they conflict."""
    return trial.maybe("merge-tree", "--write-tree", ours, theirs)
