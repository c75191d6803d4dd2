"""Telling a repository's main checkout from its git folder."""

import os

from commission.workspace.git.command import Git
from commission.workspace.git.lookups import Location
from commission.workspace.state.records import Repository


def describe(location: Location, folder: str) -> Repository:
    """Return the repository at `location`, with its main checkout. `folder` is where it was found from."""
    git_dir = location.git_dir
    parent, name = os.path.split(git_dir)
    if _setting(git_dir, "--bool", "core.bare") == "true":
        return Repository(git_dir, git_dir)
    if elsewhere := _setting(git_dir, "core.worktree"):
        return Repository(git_dir, os.path.realpath(os.path.join(git_dir, elsewhere)))
    if name == ".git":
        return Repository(git_dir, parent)
    # After `--separate-git-dir`, only the checkout knows where it is.
    top = Git(folder).maybe("rev-parse", "--show-toplevel") if location.admin == git_dir else None
    return Repository(git_dir, top or git_dir)


def name_of(repository: Repository) -> str:
    parent, name = os.path.split(repository.registered_root)
    hidden = repository.registered_root == repository.git_dir and name.startswith(".")
    return (os.path.basename(parent) if hidden else name.removesuffix(".git")) or "project"


def _setting(git_dir: str, *query: str) -> str | None:
    # The first sparse checkout moves these settings to the second file.
    paths = filter(os.path.exists, (f"{git_dir}/config.worktree", f"{git_dir}/config"))
    return next(filter(None, (Git().maybe("config", "--file", path, *query) for path in paths)), None)
