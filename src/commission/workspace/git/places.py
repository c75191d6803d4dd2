"""Where a repository has been. It is noted inside its git folder, so that it is known again after a move."""

import os
from contextlib import suppress


def mark_place(git_dir: str) -> None:
    """Record the git folder's current path inside it, so that the repository is recognised after a move."""
    # A sandbox may forbid the write. Then a move makes a new project, and nothing worse.
    with suppress(OSError):
        if not is_in_place(git_dir):
            os.makedirs(f"{git_dir}/commission", exist_ok=True)
            with open(f"{git_dir}/commission/places", "ab") as file:
                file.write(os.fsencode(git_dir) + b"\0")


def former_places(git_dir: str) -> list[str]:
    """Return the paths that this git folder was moved from, latest first.

    If the repository is a copy, the path at which its original still exists is left out.
    """
    return [place for place in reversed(_places(git_dir)) if not is_in_place(place)]


def _places(git_dir: str) -> list[str]:
    try:
        with open(f"{git_dir}/commission/places", "rb") as file:
            return os.fsdecode(file.read()).split("\0")[:-1]
    except OSError:
        return []


def is_in_place(git_dir: str) -> bool:
    """Whether the repository that was marked at this path is still there."""
    return git_dir in _places(git_dir)
