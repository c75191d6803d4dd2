"""Which files each workspace has changed, remembered beside its journal for as long as that shows no event."""

import json
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

from commission.home import Home
from commission.refusal import Refusal
from commission.workspace.git.command import Git
from commission.workspace.state import files, journal
from commission.workspace.state.journal import Journal
from commission.workspace.state.records import Workspace

_ENTRY = "status"


@dataclass(frozen=True)
class WorktreeStatus:
    # A line for each uncommitted or untracked file: git's two status letters, a space, and the path.
    lines: list[str]
    # A random value that is new each time git is asked. While it stays the same, so do those files' contents.
    token: str

    @property
    def paths(self) -> list[str]:
        return [line[3:] for line in self.lines]


def of(
    home: Home, workspaces: Sequence[Workspace], heads: Sequence[str | None]
) -> list[WorktreeStatus | None]:
    """Return each workspace's status, from the cache if possible. An item is None if git cannot tell."""
    folder = journal.folder_of(home)
    journals = [Journal.of(folder, each.path) for each in workspaces]
    keys = [
        [
            each.id,
            head,
            files.signature(f"{each.admin}/index"),
            files.signature(f"{each.repository.git_dir}/info/exclude"),
        ]
        for each, head in zip(workspaces, heads, strict=True)
    ]
    found = [_recall(tree, key) for tree, key in zip(journals, keys, strict=True)]

    def ask(place: int) -> None:
        tree = journals[place]
        # If an edit happens while git looks, it comes after this position, so the answer is never used again.
        position = tree.position()
        found[place] = status = fresh(workspaces[place])
        if position and status:
            entry = [keys[place], position, status.lines, status.token]
            with suppress(OSError):
                files.publish(tree.folder / _ENTRY, json.dumps(entry).encode())

    if stale := [place for place, status in enumerate(found) if status is None]:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(ask, stale))
    return found


def fresh(workspace: Workspace) -> WorktreeStatus | None:
    """Ask git for a workspace's status, bypassing the cache. Return None if git cannot tell."""
    git = Git().at(workspace.path)
    try:
        code, listing, _ = git.attempt("status", "--porcelain", "-z", "--no-renames", "-uall")
    except Refusal:
        if os.path.isdir(workspace.path):
            raise
        return None
    return WorktreeStatus(os.fsdecode(listing).split("\0")[:-1], os.urandom(8).hex()) if code == 0 else None


def _recall(tree: Journal, key: object) -> WorktreeStatus | None:
    try:
        with open(tree.folder / _ENTRY, "rb", buffering=0) as file:
            known, position, lines, token = json.loads(file.read())
    except (OSError, ValueError):
        return None
    return WorktreeStatus(lines, token) if known == key and tree.since(position) == set() else None
