"""The fingerprint of the files that tell agents how to work in a repository."""

import os
from collections.abc import Sequence

from commission.workspace import lookups
from commission.workspace.records import CONFIG_FILE, Repository

_USUAL = ("AGENTS.md", "CLAUDE.md", "GEMINI.md", CONFIG_FILE)


def fingerprint(repository: Repository, listed: Sequence[str] | None) -> dict[str, str]:
    """A digest of each tracked one, as it stands in the main checkout or on a bare repository's HEAD."""
    digests = {}
    for name in _USUAL if listed is None else listed:
        path = f"{repository.root}/{name}"
        if (repository.bare or os.path.isfile(path)) and (blob := _tracked(repository, name)):
            digests[name] = blob if repository.bare else _digest(path)
    return digests


def _tracked(repository: Repository, name: str) -> str | None:
    head = lookups.resolve(repository.git_dir, "HEAD")
    return head and lookups.object_id(repository.git_dir, head, name)


def _digest(path: str) -> str:
    import hashlib

    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except OSError:
        return "unreadable"
