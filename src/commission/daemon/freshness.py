"""Whether the code that the daemon has loaded is still the code that a caller would run."""

import glob
import os
import sys

from commission.workspace.contract import GROUP


class Freshness:
    """Make it after everything has been loaded."""

    def __init__(self, plugin_modules: list[str]) -> None:
        extra = os.environ.get("PYTHONPATH", "")
        self._plugins = _plugins_on(extra)
        ours = {"commission", *(module.partition(".")[0] for module in plugin_modules)}
        sources = [
            path
            for name, module in sys.modules.items()
            if name.partition(".")[0] in ours and (path := getattr(module, "__file__", None))
        ]
        # Installing or removing any package touches its folder on the path.
        self._paths = [*(path for path in sys.path if path.endswith("-packages")), *sources]
        self._times = self._modified()

    def holds_for(self, python_path: str) -> bool:
        return _plugins_on(python_path) == self._plugins and self._modified() == self._times

    def _modified(self) -> list[int]:
        try:
            return [os.stat(path).st_mtime_ns for path in self._paths]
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
