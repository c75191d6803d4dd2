"""Predicting which workspaces will conflict, with each other or with their base.

A trial merge is run only for pairs whose changed paths overlap, and again only when that could alter its result.
"""

import hashlib
import itertools
import json
import os
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from commission.home import Home
from commission.refusal import Refusal
from commission.workspace.git import bases, lookups, merge_tree, patches, trees
from commission.workspace.git.command import Git
from commission.workspace.git.status_cache import WorktreeStatus, of as statuses_of
from commission.workspace.state import files
from commission.workspace.state.records import Repository, Workspace

# Uncommitted files of up to this many bytes may be merged in memory.
_SMALL = 16 << 20


@dataclass(frozen=True)
class Conflict:
    # The two tasks that conflict, or one task if it conflicts with `base`.
    tasks: list[str]
    files: list[str]
    base: str | None = None

    def other_than(self, task: str) -> str:
        return self.base or next(each for each in self.tasks if each != task)


@dataclass(frozen=True, eq=False)
class _Side:
    """What a workspace, or a base, has changed since a fork."""

    fork: str
    head: str
    workspace: Workspace | None = None
    status: WorktreeStatus | None = None

    @property
    def lines(self) -> list[str]:
        return self.status.lines if self.status else []

    @property
    def uncommitted_bytes(self) -> int:
        if not self.workspace or not self.status:
            return 0
        signatures = (files.signature(f"{self.workspace.path}/{path}") for path in self.status.paths)
        return sum(signature[1] for signature in signatures if signature)

    @property
    def key(self) -> str:
        return f"{self.head}+{self.status.token}" if self.status and self.lines else self.head


def find_conflicts(
    home: Home,
    workspaces: Sequence[Workspace],
    heads: Sequence[str | None],
    statuses: Sequence[WorktreeStatus | None],
) -> list[Conflict]:
    """Return the conflicts among these workspaces and with their bases. No index, ref or file is changed."""
    sides: defaultdict[Repository, list[_Side]] = defaultdict(list)
    tips = cache(bases.tips)
    for workspace, head, status in zip(workspaces, heads, statuses, strict=True):
        git_dir = workspace.repository.git_dir
        if head and (fork := patches.fork_point(git_dir, tips(git_dir, workspace.base), head)):
            sides[workspace.repository].append(_Side(fork, head, workspace, status))
    return [
        conflict for repository, each in sides.items() for conflict in _conflicts_in(home, repository, each)
    ]


def has_changes(home: Home, workspace: Workspace) -> bool:
    """Whether a workspace has commits of its own or uncommitted changes.

    If it has neither, it has no conflicts, and no other workspace needs to be looked at.
    """
    git_dir = workspace.repository.git_dir
    head = lookups.head(git_dir, workspace.id)
    if head and patches.fork_point(git_dir, bases.tips(git_dir, workspace.base), head) != head:
        return True
    return any(status and status.lines for status in statuses_of(home, [workspace], [head]))


def _conflicts_in(home: Home, repository: Repository, sides: list[_Side]) -> Iterator[Conflict]:
    current, memo = cache(bases.current), _Memo(home, repository)
    # Each workspace's base, as far as it has moved since that workspace forked from it.
    moved = {
        side: _Side(side.fork, base.commit)
        for side in sides
        if side.workspace and (base := current(repository.git_dir, side.workspace.base))
    }
    changes = _changes(repository, memo, [*sides, *moved.values()])
    pairs = [
        (side, base) for side, base in moved.items() if _overlapping_pairs([changes[side], changes[base]])
    ]
    pairs += [
        (sides[one], sides[other]) for one, other in _overlapping_pairs([changes[side] for side in sides])
    ]
    results = _conflicting_files(repository, memo, pairs)
    memo.save()

    with_base: dict[_Side, list[str]] = {}
    for (one, other), found in zip(pairs, results, strict=True):
        assert one.workspace
        if found is None:
            continue
        if other.workspace is None:
            with_base[one] = found
            yield Conflict([one.workspace.task], found, bases.short(one.workspace.base))
            continue
        # The workspace that forked later includes newer commits of the base. A conflict with those commits is
        # reported against the base, not against that workspace.
        inherited = {
            path
            for older, later in ((one, other), (other, one))
            if one.fork != other.fork
            for path in set(with_base.get(older, ())).difference(line[1:] for line in changes[later])
        }
        if not found or set(found) - inherited:
            yield Conflict(
                [one.workspace.task, other.workspace.task], [f for f in found if f not in inherited]
            )


def _changes(repository: Repository, memo: "_Memo", sides: Sequence[_Side]) -> dict[_Side, list[str]]:
    """Return each side's changed paths, each prefixed with A (added), D (deleted) or M (any other change).

    A rename counts as an addition and a deletion.
    """
    spans = {f"{side.head} {side.fork}": (side.fork, side.head) for side in sides if side.head != side.fork}
    unknown = {key: span for key, span in spans.items() if not memo.has(key)}
    memo.used.update(zip(unknown, trees.changes(repository, list(unknown.values())), strict=True))
    letters = {"?": "A", "A": "A", "D": "D"}
    return {
        side: memo.used.get(f"{side.head} {side.fork}", [])
        + [letters.get(line[:2].strip()[-1], "M") + line[3:].rstrip("/") for line in side.lines]
        for side in sides
    }


def _overlapping_pairs(changes: Sequence[Iterable[str]]) -> list[tuple[int, int]]:
    """Return the pairs of indexes into `changes` whose paths overlap, and so could conflict.

    Besides the same path, that covers a file and a folder of one name, and a new file in a renamed folder.
    """
    touching: defaultdict[str, set[int]] = defaultdict(set)
    adding: defaultdict[str, set[int]] = defaultdict(set)
    deleting: defaultdict[str, set[int]] = defaultdict(set)
    for place, lines in enumerate(changes):
        for line in lines:
            touching[line[1:]].add(place)
            folders = {"A": adding, "D": deleting}.get(line[0])
            folder = line[1:]
            while (
                folders is not None and (folder := posixpath.dirname(folder)) and place not in folders[folder]
            ):
                folders[folder].add(place)
    groups = {(frozenset(places), frozenset(places)) for places in touching.values() if len(places) > 1}
    groups |= {
        (frozenset(places), frozenset(touching.get(folder, set()) | deleting.get(folder, set())))
        for folder, places in adding.items()
    }
    found = (pair for ones, others in groups for pair in itertools.product(ones, others))
    return sorted({(min(pair), max(pair)) for pair in found if pair[0] != pair[1]})


def _conflicting_files(
    repository: Repository, memo: "_Memo", pairs: list[tuple[_Side, _Side]]
) -> list[list[str] | None]:
    """Return, for each pair, the files in which it conflicts, or None if it merges cleanly."""
    keys = [_merge_key(repository, memo, one, other) for one, other in pairs]
    unknown = {key: pair for key, pair in zip(keys, pairs, strict=True) if not memo.has(key)}
    if unknown:
        needed = list({side for pair in unknown.values() for side in pair})
        small = sum(side.uncommitted_bytes for side in needed) < _SMALL
        with merge_tree.scratch_objects(Git().of(repository), repository.git_dir, small=small) as scratch_git:
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                commits = dict(
                    zip(needed, pool.map(lambda side: _as_commit(scratch_git, side), needed), strict=True)
                )
            found = merge_tree.conflicts(
                scratch_git, [(commits[one], commits[other]) for one, other in unknown.values()]
            )
        memo.used.update(zip(unknown, found, strict=True))
    return [memo.used[key] for key in keys]


def _merge_key(repository: Repository, memo: "_Memo", one: _Side, other: _Side) -> str:
    """Name what a merge depends on. Where possible that leaves out the files that only one side has changed."""
    whole = f"{one.key} with {other.key}"
    if one.lines or other.lines:
        return whole
    name = f"key of {whole}"
    if not memo.has(name):
        contested = trees.contested(repository.git_dir, one.head, other.head)
        memo.used[name] = (
            whole if contested is None else hashlib.sha256(ascii(contested).encode()).hexdigest()
        )
    return str(memo.used[name])


def _as_commit(scratch_git: Git, side: _Side) -> str:
    """Return a scratch commit that includes a side's uncommitted changes, or else the side's head."""
    if side.workspace and side.status and side.lines:
        # Its agent may be deleting a file, or the workspace may be going down, at this very moment.
        with suppress(Refusal, OSError):
            git = (
                Git()
                .at(side.workspace.path)
                .setting(GIT_OBJECT_DIRECTORY=scratch_git.environ["GIT_OBJECT_DIRECTORY"])
            )
            return merge_tree.commit(
                git, merge_tree.snapshot(git, side.workspace.admin, side.status.paths), side.head
            )
    return side.head


class _Memo:
    """Results cached from the last run. A key names all that its result depends on, so none can be stale."""

    def __init__(self, home: Home, repository: Repository) -> None:
        name = hashlib.sha256(os.fsencode(repository.git_dir)).hexdigest()[:16]
        self._path = Path(home.run, f"conflicts-{name}.json")
        self.used: dict[str, Any] = {}
        try:
            self._known = json.loads(self._path.read_bytes())
        except (OSError, ValueError):
            self._known = {}

    def has(self, key: str) -> bool:
        if key in self._known:
            self.used[key] = self._known[key]
        return key in self.used

    def save(self) -> None:
        if self.used.keys() != self._known.keys():
            with suppress(OSError):
                files.publish(self._path, json.dumps(self.used).encode())
