"""Which files each workspace has changed, remembered beside its journal.

A file that was as in HEAD still is, unless the journal names it or HEAD has changed it. So after an edit or a commit
only those files are looked at, and git is asked only about the ones that the index does not vouch for. In any
doubt git is asked for the whole status.
"""

import hashlib
import json
import os
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from commission.home import Home
from commission.host import system
from commission.refusal import Refusal
from commission.workspace.git import hidden_output, lookups, plain_index, trees, worktree_config
from commission.workspace.git.command import Git
from commission.workspace.state import files, journal
from commission.workspace.state.journal import Journal, Position
from commission.workspace.state.records import Workspace

_ENTRY = "status"
# A change to a file of one of these names can change the status of other files.
_RULES = frozenset({".git", ".gitignore", ".gitattributes"})
# With more paths than this to look at, the whole status takes no longer.
_MOST_PATHS = 200
# Seconds to wait for the daemon to catch up with a worktree's events.
_PATIENCE = 0.05


@dataclass(frozen=True)
class WorktreeStatus:
    # A line for each uncommitted or untracked file: git's two status letters, a space, and the path.
    lines: list[str]
    # A random value that is new each time the files are looked at. While it stays the same, so do their contents.
    token: str

    @property
    def paths(self) -> list[str]:
        return [line[3:] for line in self.lines]


@dataclass(frozen=True)
class _Moment:
    """All that a status depends on. It is noted before the files are looked at, so any later change outdates it."""

    position: Position | None
    head: str | None
    index: files.Signature
    settings: list[object]


@dataclass(frozen=True)
class _Entry:
    moment: _Moment
    status: WorktreeStatus
    # Whether a later status can start from this one.
    can_be_updated: bool


def of(
    home: Home, workspaces: Sequence[Workspace], heads: Sequence[str | None]
) -> list[WorktreeStatus | None]:
    """Return each workspace's status, from the cache if possible. An item is None if git cannot tell."""
    folder, shared_settings = journal.folder_of(home), cache(_shared_settings)
    found: list[WorktreeStatus | None] = [None] * len(workspaces)
    for_git: list[tuple[int, Journal, _Moment, list[str]]] = []
    for place, (workspace, head) in enumerate(zip(workspaces, heads, strict=True)):
        hidden_output.reveal_changed(workspace)
        tree = Journal.of(folder, workspace.path)
        position = tree.position()
        settings = (
            [*_own_settings(workspace), shared_settings(workspace.repository.git_dir)] if position else []
        )
        now = _Moment(position, head, files.signature(f"{workspace.admin}/index"), settings)
        known = _recall(tree)
        if known and known.moment == now:
            found[place] = known.status
            continue
        doubtful = None
        if known and known.can_be_updated and known.moment.settings == settings and tree.catch_up(_PATIENCE):
            now = replace(now, position=tree.position())
            doubtful = _doubtful_paths(workspace, tree, known, now)
        if doubtful == []:
            found[place] = status = _new_status([])
            _remember(workspace, tree, _Entry(now, status, can_be_updated=True))
        else:
            for_git.append((place, tree, now, doubtful or []))

    if for_git:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            answers = pool.map(lambda each: fresh(workspaces[each[0]], each[3]), for_git)
            for (place, tree, now, paths), answer in zip(for_git, answers, strict=True):
                found[place] = answer
                if answer and now.position:
                    can_be_updated = bool(paths) or _can_be_updated(workspaces[place])
                    _remember(workspaces[place], tree, _Entry(now, answer, can_be_updated))
    return found


def fresh(workspace: Workspace, only: Collection[str] = ()) -> WorktreeStatus | None:
    """Ask git for a workspace's status, bypassing the cache. Return None if git cannot tell."""
    hidden_output.reveal_changed(workspace)
    git = Git().at(workspace.path)
    # Given paths that all lie in one folder, git would take a short cut to it. `.git` lies in none.
    paths = ("--", ".git", *only) if only else ()
    try:
        code, listing, _ = git.attempt(
            "--literal-pathspecs", "status", "--porcelain", "-z", "--no-renames", "-uall", *paths
        )
    except Refusal:
        if os.path.isdir(workspace.path):
            raise
        return None
    return _new_status(os.fsdecode(listing).split("\0")[:-1]) if code == 0 else None


def _new_status(lines: list[str]) -> WorktreeStatus:
    return WorktreeStatus(lines, os.urandom(8).hex())


def _can_be_updated(workspace: Workspace) -> bool:
    """Whether the journal will name each file that changes, as git names it, and the index hides no change.

    Only on Linux is a lost event reported.
    """
    return (
        system.LINUX
        and not lookups.is_set(workspace.repository.git_dir, "core.ignoreCase")
        and plain_index.read(workspace.admin) is not None
    )


def _doubtful_paths(workspace: Workspace, tree: Journal, known: _Entry, now: _Moment) -> list[str] | None:
    """Return the only files and folders that may differ from HEAD or the index, or None if any may."""
    before, touched = known.moment, tree.since(known.moment.position)
    index = plain_index.read(workspace.admin)
    if touched is None or not index or not before.head or not now.head:
        return None
    nothing_is_staged = index.tree and index.tree == lookups.tree(workspace.repository.git_dir, now.head)
    if not nothing_is_staged and (before.head, before.index) != (now.head, now.index):
        return None
    suspects = touched | {path.rstrip("/") for path in known.status.paths}
    if before.head != now.head:
        try:
            suspects |= {
                line[1:] for line in trees.changes(workspace.repository, [(before.head, now.head)])[0]
            }
        except Refusal:
            return None  # git has dropped the earlier commit.
    if any(not _RULES.isdisjoint(path.split("/")) for path in suspects):
        return None
    outermost = _outermost(suspects)
    if len(outermost) > _MOST_PATHS or any(
        _is_in_nested_repository(workspace.path, path) for path in outermost
    ):
        return None
    return [path for path in outermost if not (nothing_is_staged and index.agrees_with(workspace.path, path))]


def _outermost(paths: set[str]) -> list[str]:
    """Return the paths that lie in none of the others."""
    found: list[str] = []
    for path in sorted(paths, key=lambda path: path.split("/")):
        if not found or not path.startswith(f"{found[-1]}/"):
            found.append(path)
    return found


def _is_in_nested_repository(top: str, path: str) -> bool:
    """git lists such a repository in place of its files, but only while none of them is tracked."""
    while path := path.rpartition("/")[0]:
        if os.access(f"{top}/{path}/.git", os.F_OK):
            return True
    return False


def _own_settings(workspace: Workspace) -> list[object]:
    names = (worktree_config.EXCLUDE_FILE, "config.worktree")
    return [workspace.id, *(files.signature(f"{workspace.admin}/{name}") for name in names)]


def _shared_settings(git_dir: str) -> str:
    """Return a digest of the config and the rules that lie outside a repository's worktrees.

    It is of their contents, since git writes the config anew whenever it deletes a branch.
    """
    users = os.path.join(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "git")
    paths = [
        *(f"{git_dir}/{name}" for name in ("config", "info/exclude", "info/attributes")),
        *("~/.gitconfig", f"{users}/config", f"{users}/attributes"),
        lookups.setting(git_dir, "core.excludesFile") or f"{users}/ignore",
    ]
    digest = hashlib.sha256()
    for path in paths:
        with suppress(OSError):
            digest.update(Path(os.path.expanduser(path)).read_bytes())
        digest.update(b"\0")
    return digest.hexdigest()


def _recall(tree: Journal) -> _Entry | None:
    try:
        with open(f"{tree.folder}/{_ENTRY}", "rb", buffering=0) as file:
            moment, status, can_be_updated = json.loads(file.read())
    except (OSError, ValueError):
        return None
    return _Entry(_Moment(**moment), WorktreeStatus(**status), can_be_updated)


def _remember(workspace: Workspace, tree: Journal, entry: _Entry) -> None:
    # If HEAD or the index has moved meanwhile, the status may be of either state, and none can be built on it.
    head = lookups.head(workspace.repository.git_dir, workspace.id)
    if (head, files.signature(f"{workspace.admin}/index")) == (entry.moment.head, entry.moment.index):
        stored = [vars(entry.moment), vars(entry.status), entry.can_be_updated]
        with suppress(OSError):
            # ext4 writes a file to disk at once if it replaces another, which takes longer than all the rest.
            (tree.folder / _ENTRY).unlink(missing_ok=True)
            files.publish(tree.folder / _ENTRY, json.dumps(stored).encode())
