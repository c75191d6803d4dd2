"""Whether the code that the daemon has loaded is still the code that a caller would run."""

import glob
import os
import sys

from commission.workspace.contract import GROUP


class CodeVersion:
    """A snapshot of the loaded source files and plugins. Create it after everything has been imported."""

    def __init__(self, plugin_modules: list[str]) -> None:
        extra = os.environ.get("PYTHONPATH", "")
        self._plugins = _plugins_on(extra)
        ours = {"commission", *(module.partition(".")[0] for module in plugin_modules)}
        sources = [
            path
            for name, module in sys.modules.items()
            if name.partition(".")[0] in ours and (path := getattr(module, "__file__", None))
        ]
        folders = {os.path.dirname(path) for path in sources}
        # Installing or removing any package touches its folder on the path.
        self._folders = [*(path for path in sys.path if path.endswith("-packages")), *folders]
        # Each call stats every file, which is three times as fast relative to an open folder.
        opened = {folder: os.open(folder, os.O_RDONLY) for folder in folders}
        self._files = [(os.path.basename(path), opened[os.path.dirname(path)]) for path in sources]
        self._state = self._snapshot()

    def same_code(self) -> bool:
        return self._snapshot() == self._state

    def same_plugins(self, python_path: str) -> bool:
        return _plugins_on(python_path) == self._plugins

    def _snapshot(self) -> list[int]:
        try:
            # A new `__pycache__` changes a source folder's mtime but not the code, so compare its inode
            # instead.
            folders = [
                os.stat(path).st_mtime_ns if path.endswith("-packages") else os.stat(path).st_ino
                for path in self._folders
            ]
            return folders + [os.stat(name, dir_fd=folder).st_mtime_ns for name, folder in self._files]
        except OSError:
            return []


def _plugins_on(python_path: str) -> set[str]:
    found = set()
    for folder in filter(None, python_path.split(os.pathsep)):
        for path in glob.glob(f"{glob.escape(os.path.abspath(folder))}/*-info/entry_points.txt"):
            with open(path, errors="replace") as file:
                if f"[{GROUP}]" in file.read():
                    found.add(path)
    return found
