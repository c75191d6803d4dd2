"""Comparing commits by reading their trees, with no other process.

libgit2's own diff visits every file. These functions enter only the folders that differ.
"""

import os
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from commission.workspace.git import lookups
from commission.workspace.git.command import Git
from commission.workspace.state.records import Repository

# An entry of a tree is its mode, a space, its name, a NUL and its object's id.
_ENTRY = re.compile(rb"[^\0]++\0.{20}", re.DOTALL)
_ID_LENGTH = 20
_FOLDER, _FILE = b"40000 ", b"100"
# A branch that is longer than this is not followed back to its fork.
_MOST_COMMITS = 200


class _Unreadable(Exception):
    """libgit2 is not loaded, or cannot read an object."""


def changes(repository: Repository, spans: Sequence[tuple[str, str]]) -> list[list[str]]:
    """Return the paths that differ between each old and new commit, in no order.

    Each is prefixed with A (added), D (deleted) or M (any other change). A rename is an addition and a deletion.
    """
    git_dir = repository.git_dir
    try:
        return [
            list(_differences(git_dir, b"", _root(git_dir, old), _root(git_dir, new))) for old, new in spans
        ]
    except _Unreadable:
        return _changes_by_git(repository, spans)


def contested(git_dir: str, ours: str, theirs: str) -> list[bytes] | None:
    """Return the three versions of each file that both commits have edited since they parted.

    Those alone decide how a merge of the two conflicts. Return None if more may count, as when one side has added,
    deleted or moved what the other has touched too, and also if libgit2 cannot tell.
    """
    try:
        tips = [_root(git_dir, commit) for commit in (ours, theirs)]
        base = lookups.merge_base(git_dir, ours, theirs)
        # Only two histories that both hold a merge can have a second merge base.
        if not base or not any(_descends_in_a_line(git_dir, tip, base) for tip in (ours, theirs)):
            return None
        return _edited_by_both(git_dir, b"", _root(git_dir, base), *tips)
    except _Unreadable:
        return None


def _differences(git_dir: str, folder: bytes, old: bytes, new: bytes) -> Iterator[str]:
    for name, (before, after) in _differing(git_dir, old, new).items():
        was_folder, is_folder = before.startswith(_FOLDER), after.startswith(_FOLDER)
        if was_folder or is_folder:
            below = before[-_ID_LENGTH:] if was_folder else b"", after[-_ID_LENGTH:] if is_folder else b""
            yield from _differences(git_dir, folder + name + b"/", *below)
        was_file, is_file = before and not was_folder, after and not is_folder
        if was_file and is_file:
            yield "M" + os.fsdecode(folder + name)
        elif was_file or is_file:
            yield ("D" if was_file else "A") + os.fsdecode(folder + name)


def _edited_by_both(
    git_dir: str, folder: bytes, base: bytes, ours: bytes, theirs: bytes
) -> list[bytes] | None:
    by_us, by_them = _differing(git_dir, base, ours), _differing(git_dir, base, theirs)
    found = []
    for name in sorted(by_us.keys() & by_them.keys()):
        versions = (*by_us[name], by_them[name][1])
        if all(entry.startswith(_FILE) for entry in versions):
            found += [folder, *versions]
        elif all(entry.startswith(_FOLDER) for entry in versions):
            below = _edited_by_both(git_dir, folder + name + b"/", *(each[-_ID_LENGTH:] for each in versions))
            if below is None:
                return None
            found += below
        else:
            return None
    return found


def _descends_in_a_line(git_dir: str, commit: str, ancestor: str) -> bool:
    for _ in range(_MOST_COMMITS):
        if commit == ancestor:
            return True
        parents = _commit(git_dir, commit)[1:]
        if len(parents) != 1:
            break
        commit = parents[0]
    return False


@lru_cache(2048)
def _differing(git_dir: str, old: bytes, new: bytes) -> dict[bytes, tuple[bytes, bytes]]:
    """Return the old and the new entry of each name at which two trees differ. What is missing is empty."""
    before, after = _entries(git_dir, old), _entries(git_dir, new)
    found = {_name(entry): (entry, b"") for entry in before - after}
    for entry in after - before:
        name = _name(entry)
        found[name] = (found[name][0] if name in found else b"", entry)
    return found


def _name(entry: bytes) -> bytes:
    return entry[entry.index(b" ") + 1 : -_ID_LENGTH - 1]


@lru_cache(256)
def _entries(git_dir: str, tree: bytes) -> frozenset[bytes]:
    return frozenset(_ENTRY.findall(_content(git_dir, tree.hex())) if tree else ())


def _root(git_dir: str, commit: str) -> bytes:
    return bytes.fromhex(_commit(git_dir, commit)[0])


@lru_cache(512)
def _commit(git_dir: str, commit: str) -> tuple[str, ...]:
    """Return a commit's tree, followed by its parents."""
    lines = _content(git_dir, commit).partition(b"\nauthor ")[0]
    return tuple(lines.decode().split()[1::2])


def _content(git_dir: str, name: str) -> bytes:
    content = lookups.content(git_dir, name) if len(name) == 2 * _ID_LENGTH else None
    if content is None:
        raise _Unreadable
    return content


def _changes_by_git(repository: Repository, spans: Sequence[tuple[str, str]]) -> list[list[str]]:
    options = ("--stdin", "--always", "-r", "-z", "--name-status", "--no-renames")
    feed = "".join(f"{new} {old}\n" for old, new in spans).encode()
    words = iter(os.fsdecode(Git().of(repository).run("diff-tree", *options, feed=feed)).split("\0")[:-1])
    found: list[list[str]] = []
    for word in words:
        if len(word) > 1:
            found.append([])
        else:
            found[-1].append(word.replace("T", "M") + next(words))
    return found
