"""The fingerprint of the files that tell agents how to work in a repository."""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

from commission.workspace.git import lookups
from commission.workspace.state.records import CONFIG_FILE, Repository

_USUAL = ("AGENTS.md", "CLAUDE.md", "GEMINI.md", CONFIG_FILE)


def fingerprint(repository: Repository, listed: Sequence[str] | None) -> dict[str, str]:
    """Return a digest of each tracked guidance file, read from the main checkout or a bare repository's HEAD."""
    names = _USUAL if listed is None else listed
    if repository.bare:
        found = {name: _tracked(repository, name) for name in names}
    else:
        present = {name: seen for name in names if (seen := _signature(f"{repository.root}/{name}"))}
        index = present and _signature(f"{repository.git_dir}/index")
        found = {name: _digest(repository, name, (seen, index)) for name, seen in present.items()}
    return {name: digest for name, digest in found.items() if digest}


def _signature(path: str) -> object:
    # Most of these files do not exist, and `access` is the quickest way to learn that.
    if os.access(path, os.F_OK):
        with suppress(OSError):
            status = os.stat(path)
            return status.st_ino, status.st_size, status.st_ctime_ns
    return None


def _tracked(repository: Repository, name: str) -> str | None:
    head = lookups.resolve(repository.git_dir, "HEAD")
    return head and lookups.object_id(repository.git_dir, head, name)


@lru_cache(maxsize=256)
def _digest(repository: Repository, name: str, _signatures: object) -> str | None:
    """Return the digest of a file, or None if it is untracked.

    The result is cached for processes that claim many times. `_signatures` is only part of the cache key, so
    that a change to the file or the index is noticed.
    """
    import hashlib

    if not _tracked(repository, name):
        return None
    try:
        with open(f"{repository.root}/{name}", "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except OSError:
        return "unreadable"
