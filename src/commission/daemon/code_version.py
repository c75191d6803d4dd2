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
        # Installing or removing any package touches its folder on the path.
        self._site_folders = [path for path in sys.path if path.endswith("-packages")]
        # That covers an installed commission, whose hundreds of files then need no look at each call.
        if os.path.dirname(sys.modules["commission"].__path__[0]) in self._site_folders:
            ours.remove("commission")
        sources = [
            path
            for name, module in sys.modules.items()
            if name.partition(".")[0] in ours and (path := getattr(module, "__file__", None))
        ]
        folders = {os.path.dirname(path) for path in sources}
        # Each call stats every file and folder, which is three times as fast relative to an open folder.
        opened = {folder: os.open(folder, os.O_RDONLY) for folder in folders}

        def relative(path: str) -> tuple[str, int | None]:
            parent, name = os.path.split(path)
            return (name, opened[parent]) if parent in opened else (path, None)

        self._files, self._folders = list(map(relative, sources)), list(map(relative, folders))
        self._state = self._snapshot()

    def same_code(self) -> bool:
        return self._snapshot() == self._state

    def same_plugins(self, python_path: str) -> bool:
        return _plugins_on(python_path) == self._plugins

    def _snapshot(self) -> list[int]:
        try:
            return [
                *[os.stat(path).st_mtime_ns for path in self._site_folders],
                # A new `__pycache__` changes a source folder's mtime but not the code, so compare its inode.
                *[os.stat(name, dir_fd=parent).st_ino for name, parent in self._folders],
                *[os.stat(name, dir_fd=parent).st_mtime_ns for name, parent in self._files],
            ]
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
