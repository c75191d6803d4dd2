"""Finding the files of the main checkout that `.worktreeinclude` names."""

import hashlib
import marshal
import os
import sys
import unicodedata
from contextlib import suppress
from pathlib import Path
from typing import Any

from commission.home import Home
from commission.workspace.git import lookups
from commission.workspace.git.command import Git
from commission.workspace.job import Job
from commission.workspace.state import files, used_trees
from commission.workspace.state.records import Repository
from commission_providers import include_filters, include_walk
from commission_providers.include_walk import Listing

FILE = ".worktreeinclude"

# Searching these folders takes longer than all the rest of `up`, so they are skipped unless
# `.worktreeinclude` names them.
_DEPENDENCIES = ("node_modules", ".venv")
# These names mark a virtualenv or conda environment, whose programs have its path written into them.
_ENVIRONMENTS = ("pyvenv.cfg", "conda-meta")
# Raise this when the cache's shape or meaning changes.
_CACHE_FORMAT = 1


def is_wanted(job: Job) -> bool:
    return Path(job.workspace.repository.root, FILE).is_file() or _hooks_folder(job) is not None


def untracked_hooks(job: Job) -> list[str]:
    """Return the untracked files in the folder of git's hooks, if that is in the tree, as husky's is.

    Without them git would skip the hooks in a workspace, and say nothing.
    """
    folder = _hooks_folder(job)
    found = (
        job.main_git.paths("--literal-pathspecs", "ls-files", "-z", "--others", "--", folder)
        if folder
        else []
    )
    return [path for path in found if not path.endswith("/")]


def _hooks_folder(job: Job) -> str | None:
    repository = job.workspace.repository
    folder = os.path.normpath(lookups.hooks_path(repository.git_dir) or ".")
    is_in_tree = not os.path.isabs(folder) and folder.split("/")[0] not in (".", "..", ".git")
    return folder if is_in_tree and not repository.bare and Path(repository.root, folder).is_dir() else None


def matching(home: Home, repository: Repository, git: Git) -> list[str]:
    """Return the main checkout's untracked files that match `.worktreeinclude` and that git ignores.

    Each repository has one cache of the search. All that it holds is checked before use, and it is replaced
    whole, so it does not matter which of several searches writes last.
    """
    root, git_dir = repository.root, repository.git_dir
    if repository.bare or not Path(root, FILE).is_file():
        return []
    text = Path(root, FILE).read_text("utf-8-sig", "surrogateescape")
    ignore_case = lookups.is_set(git_dir, "core.ignoreCase")
    composes = sys.platform == "darwin" and lookups.is_set(git_dir, "core.precomposeUnicode")
    path = Path(home.run, f"include-{hashlib.sha256(os.fsencode(git_dir)).hexdigest()[:16]}")
    cache = _load(path, [_CACHE_FORMAT, root, text, ignore_case, composes])
    answers_before = [dict(cache["untracked"]), dict(cache["ignored"])]

    stale = include_walk.changed(root, cache["folders"])
    if stale:
        scope = _Scope(home, root, text, composes)
        listed = include_walk.read_again(root, cache["folders"], stale, scope.listing)
        asked = [name for names in listed.values() for name in names]
        kept = [name for name in cache["matches"] if os.path.dirname(name) not in listed]
        cache["matches"] = sorted(kept + include_filters.matching(git, text, asked, ignore_case=ignore_case))
    found = include_filters.untracked(git, git_dir, cache["matches"], cache["untracked"])
    found = include_filters.ignored(git, git_dir, found, cache["ignored"])
    if stale or answers_before != [cache["untracked"], cache["ignored"]]:
        with suppress(OSError):
            home.private("run")
            files.publish(path, marshal.dumps(cache))
    return [name[2:] for name in found if not _links_to_environment(f"{root}/{name}")]


def _load(path: Path, key: object) -> dict[str, Any]:
    """Return the cache if it was made for `key`, or else one from which everything is still to be searched."""
    # With thousands of folders, JSON would take as long to read as they take to check.
    with suppress(OSError, EOFError, ValueError, TypeError):
        cache = marshal.loads(path.read_bytes())
        if isinstance(cache, dict) and cache.get("key") == key:
            return cache
    return {"key": key, "folders": {".": (None, b"")}, "matches": [], "untracked": {}, "ignored": {}}


class _Scope:
    """The part of the main checkout that is searched.

    A copied virtualenv would still run the main checkout's code. A nested checkout and commission's own data
    are not files of the project.
    """

    def __init__(self, home: Home, root: str, patterns: str, composes: bool) -> None:
        self._home = home
        self._root = root
        self._composes = composes
        self._skipped = {".git", used_trees.FOLDER, *(name for name in _DEPENDENCIES if name not in patterns)}
        self._roots = {name.casefold() for name in _anchored_roots(patterns)}

    def listing(self, folder: str) -> Listing:
        """Return the files and subfolders of a folder that are to be searched."""
        listing, full = Listing([], []), self._root + folder[1:]
        with os.scandir(full) as found:
            entries = {self._as_git_names(entry.name): entry for entry in found}
        if folder != "." and any(mark in entries for mark in (".git", *_ENVIRONMENTS)):
            return listing
        for name, entry in sorted(entries.items()):
            is_ours = entry.path == self._home.folder or entry.path.startswith(self._home.db)
            is_outside_roots = folder == "." and self._roots and name.casefold() not in self._roots
            if is_ours or is_outside_roots or name in self._skipped:
                continue
            if entry.is_dir(follow_symlinks=False):
                listing.folders.append(f"{folder}/{name}")
            elif entry.is_symlink() or entry.is_file():
                listing.files.append(f"{folder}/{name}")
        return listing

    def _as_git_names(self, name: str) -> str:
        return unicodedata.normalize("NFC", name) if self._composes else name


def _anchored_roots(patterns: str) -> list[str]:
    """Return the top-level names that all matches lie under, or [] if some pattern is not anchored to one."""
    lines = [line.strip() for line in patterns.splitlines() if line.strip() and line[0] not in "#!"]
    names = [line.removeprefix("/").partition("/")[0] if "/" in line.rstrip("/") else "*" for line in lines]
    return names if all(name.strip(".") and set(name).isdisjoint("*?[\\") for name in names) else []


def _links_to_environment(path: str) -> bool:
    return os.path.islink(path) and any(os.path.exists(f"{path}/{mark}") for mark in _ENVIRONMENTS)
