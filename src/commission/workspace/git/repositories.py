"""Telling a repository's main checkout from its git folder."""

import os
from contextlib import suppress

from commission.workspace.git.command import Git
from commission.workspace.git.lookups import Location
from commission.workspace.state.records import Repository


def describe(location: Location, folder: str) -> Repository:
    """Return the repository at `location`, with its main checkout. `folder` is where it was found from."""
    git_dir = location.git_dir
    parent, name = os.path.split(git_dir)
    config = ("config", "--file", f"{git_dir}/config")
    if Git().maybe(*config, "--bool", "core.bare") == "true":
        return Repository(git_dir, git_dir)
    if elsewhere := Git().maybe(*config, "core.worktree"):
        return Repository(git_dir, os.path.realpath(os.path.join(git_dir, elsewhere)))
    if name == ".git":
        return Repository(git_dir, parent)
    # After `--separate-git-dir`, only the checkout knows where it is.
    top = Git(folder).maybe("rev-parse", "--show-toplevel") if location.admin == git_dir else None
    return Repository(git_dir, top or git_dir)


def name_of(repository: Repository) -> str:
    parent, name = os.path.split(repository.root)
    hidden = repository.bare and name.startswith(".")
    return (os.path.basename(parent) if hidden else name.removesuffix(".git")) or "project"


def mark_place(git_dir: str) -> None:
    """Record the git folder's current path inside it, so that the repository is recognised after a move."""
    # A sandbox may forbid the write. Then a move makes a new project, and nothing worse.
    with suppress(OSError):
        if git_dir not in _places(git_dir):
            os.makedirs(f"{git_dir}/commission", exist_ok=True)
            with open(f"{git_dir}/commission/places", "ab") as file:
                file.write(os.fsencode(git_dir) + b"\0")


def former_places(git_dir: str) -> list[str]:
    """Return the paths that this git folder was moved from, latest first.

    If the repository is a copy, the path at which its original still exists is left out.
    """
    return [place for place in reversed(_places(git_dir)) if place not in _places(place)]


def _places(git_dir: str) -> list[str]:
    try:
        with open(f"{git_dir}/commission/places", "rb") as file:
            return os.fsdecode(file.read()).split("\0")[:-1]
    except OSError:
        return []
