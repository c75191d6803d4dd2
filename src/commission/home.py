"""Where one store keeps its files. The launcher loads this, so it imports only what Python has loaded."""

import os
import sys


class Home:
    """The data folder of one store. Its location is derived from the store's path (`COMMISSION_DB`)."""

    def __init__(self, db: str) -> None:
        self.db = os.path.realpath(db)
        parent, name = os.path.split(self.db)
        # A store with another name gets a folder of its own, so that two stores can share a parent folder.
        self.folder = parent if name == "commission.db" else self.db + ".d"
        self.run = self.folder + "/run"

    def path(self, *parts: str) -> str:
        return os.path.join(self.folder, *parts)

    def private(self, *parts: str) -> str:
        """Return the path of a subfolder that only this user can enter, and create it if it is missing."""
        folder = self.folder
        os.makedirs(folder, 0o700, exist_ok=True)
        for part in parts:
            folder = os.path.join(folder, part)
            os.makedirs(folder, 0o700, exist_ok=True)
        return folder

    def worktree_folders(self) -> list[str]:
        """Return the folders that hold this store's worktrees, each in a subfolder for its project.

        New worktrees go into the first. It is beside the store, unless that path has a space, as the default
        has on macOS: make and node-gyp fail under such a path.
        """
        beside = self.path("worktrees")
        shared = os.path.realpath(os.path.expanduser("~/.local/share/commission-worktrees"))
        if not _has_space(beside) or _has_space(shared):
            return [beside]
        import hashlib

        return [f"{shared}/{hashlib.sha256(os.fsencode(self.db)).hexdigest()[:8]}", beside]


def _has_space(path: str) -> bool:
    return any(character.isspace() for character in path)


def current() -> Home:
    return Home(os.path.expanduser(os.environ.get("COMMISSION_DB") or _default_db()))


def _default_db() -> str:
    usual = "~/Library/Application Support" if sys.platform == "darwin" else "~/.local/share"
    chosen = os.environ.get("XDG_DATA_HOME", "")
    return f"{chosen if os.path.isabs(chosen) else usual}/commission/commission.db"
