"""A checkout's files, and the folders in it that hold a project."""

import fnmatch
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from commission_hooks.shared.pip_install import read, read_toml

Folder = PurePosixPath
TOP = Folder()

# A manifest further down, or in such a folder, belongs to a sample or to someone else's code.
_DEEPEST = 2
_SAMPLES = re.compile(
    r"[._].*|tests?|spec|fixtures?|testdata|examples?|samples?|templates?|docs?|vendor|third[_-]party|node_modules"
)
# These serve the project at the top, if there is one. Its own work does not need them installed.
_SIDE_PROJECTS = re.compile(
    r"website|site|bench(marks?|es)?|perf.*|demos?|playgrounds?|fuzz|e2e|scripts|tools"
)
_MANIFESTS = (
    "package.json",
    "pyproject.toml",
    "setup.py",
    "go.mod",
    "Cargo.toml",
    "Gemfile",
    "composer.json",
)


class Checkout:
    """The files that a workspace would get, or will get once they are committed."""

    def __init__(self, root: Path, paths: Iterable[str]) -> None:
        self.root = root
        self.paths = frozenset(paths)
        self._folders_by_name: dict[str, list[str]] = defaultdict(list)
        for path in self.paths:
            folder, _, name = path.rpartition("/")
            self._folders_by_name[name].append(folder)

    def has(self, folder: Folder, *names: str) -> bool:
        """Whether the folder has any of these files."""
        return any(str(folder / name) in self.paths for name in names)

    def text(self, folder: Folder, *names: str) -> str:
        return "\n".join(read(self.root / folder / name) for name in names)

    def json(self, folder: Folder, name: str) -> dict[str, Any]:
        return read_json(self.root / folder / name)

    def toml(self, folder: Folder, name: str) -> dict[str, Any]:
        return read_toml(self.root / folder / name)

    def below(self, folder: Folder, pattern: str) -> list[str]:
        """Return the files whose path from the folder matches a regular expression, as such paths."""
        prefix = "" if folder == TOP else f"{folder}/"
        matches = re.compile(pattern).fullmatch
        inside = (path[len(prefix) :] for path in self.paths if path.startswith(prefix))
        return sorted(filter(matches, inside))

    def folders_with(self, *names: str) -> list[Folder]:
        """Return every folder that has one of these files. A folder comes before those in it."""
        folders = {Folder(folder) for name in names for folder in self._folders_by_name.get(name, ())}
        return sorted(folders, key=lambda folder: folder.parts)

    def candidates(self, *names: str) -> list[Folder]:
        """Return the folders with one of these files in which a project of the repository's own may lie."""
        return [folder for folder in self.folders_with(*names) if self.is_own(folder)]

    def is_own(self, folder: Folder) -> bool:
        return is_near(folder) and not self.is_side_project(folder)

    def is_side_project(self, folder: Folder) -> bool:
        return any(map(_SIDE_PROJECTS.fullmatch, folder.parts)) and self.has(TOP, *_MANIFESTS)

    def members(self, folder: Folder, manifest: str, globs: Sequence[str]) -> list[Folder]:
        """Return the folders with a manifest that a monorepo's globs name. A glob that starts with ! excludes."""
        wanted = [Folder(glob).parts for glob in globs if not glob.startswith("!")]
        unwanted = [Folder(glob[1:]).parts for glob in globs if glob.startswith("!")]
        found = []
        for member in self.folders_with(manifest):
            if folder in member.parents:
                parts = member.relative_to(folder).parts
                if _matches_any(parts, wanted) and not _matches_any(parts, unwanted):
                    found.append(member)
        return found


def is_near(folder: Folder) -> bool:
    """Whether `init` looks into this folder at all."""
    return len(folder.parts) <= _DEEPEST and not is_sample(folder)


def is_sample(folder: Folder) -> bool:
    return any(map(_SAMPLES.fullmatch, folder.parts))


def read_json(path: Path) -> dict[str, Any]:
    try:
        document = json.loads(read(path))
    except (ValueError, RecursionError):
        return {}
    return document if isinstance(document, dict) else {}


def _matches_any(parts: Sequence[str], globs: Iterable[Sequence[str]]) -> bool:
    return any(_matches(parts, glob) for glob in globs)


def _matches(parts: Sequence[str], glob: Sequence[str]) -> bool:
    if not glob:
        return not parts
    if glob[0] == "**":
        return any(_matches(parts[skipped:], glob[1:]) for skipped in range(len(parts) + 1))
    return bool(parts) and fnmatch.fnmatchcase(parts[0], glob[0]) and _matches(parts[1:], glob[1:])
