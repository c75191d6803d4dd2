"""Which values a repository's tracked files hold. The answers are remembered, and follow the base as it moves."""

import hashlib
import json
import os
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from ahocorasick_rs import BytesAhoCorasick

from commission.workspace.git import search
from commission.workspace.git.command import Git
from commission.workspace.state import files

# A value that only a file beyond these limits holds counts as not tracked, and so stays masked.
_MOST_FILES, _LARGEST_FILE = 20_000, 256 << 10
_MOST_REMEMBERED = 2_000
_LIKELY_PLACE = re.compile(r"env|compose|config|settings|readme", re.IGNORECASE)


def among(git_dir: str, commit: str, values: Collection[bytes], memory: Path) -> set[bytes]:
    """Return those of the values that a file of the commit holds. `memory` is a private file for the answers."""
    git = Git().setting(GIT_DIR=git_dir, GIT_NO_LAZY_FETCH="1")
    digests = {value: hashlib.sha256(value).hexdigest() for value in values}
    known_commit, places = _recall(memory)
    if known_commit != commit or not places.keys() >= set(digests.values()):
        changed = _changed(git, known_commit, commit) if places else None
        if changed is None or len(places) > _MOST_REMEMBERED:
            places = {}
        elif changed:
            # An answer stands if the file that has the value is as it was. If no file had it, one that has changed may.
            absent = [value for value, digest in digests.items() if places.get(digest) == ""]
            places = {digest: path for digest, path in places.items() if path and path not in changed}
            places |= {digests[value]: path for value, path in _search(git, changed, absent).items()}
        if unknown := [value for value, digest in digests.items() if digest not in places]:
            places |= {
                digests[value]: path for value, path in _search(git, _files(git, commit), unknown).items()
            }
        with suppress(OSError):
            files.publish(memory, json.dumps([commit, places]).encode())
    return {value for value, digest in digests.items() if places[digest]}


def _recall(memory: Path) -> tuple[str, dict[str, str]]:
    """The commit that was last searched, and for each value's digest a file of it that has the value, or ""."""
    try:
        commit, places = json.loads(memory.read_bytes())
    except (OSError, ValueError):
        return "", {}
    return commit, places


def _files(git: Git, commit: str) -> dict[str, str]:
    listing = git.paths("ls-tree", "-r", "-z", commit, accept=(0, 128))
    return {path: head.split()[2] for head, path in (line.split("\t", 1) for line in listing)}


def _changed(git: Git, old: str, new: str) -> dict[str, str] | None:
    """The paths that differ between two commits, each with its new object. None if the old commit is gone."""
    if old == new:
        return {}
    code, listing, _ = git.attempt("diff-tree", "-r", "-z", "--no-renames", old, new)
    fields = os.fsdecode(listing).split("\0")
    return (
        None
        if code
        else {path: head.split()[3] for head, path in zip(fields[::2], fields[1::2], strict=False)}
    )


def _search(git: Git, objects: Mapping[str, str], values: list[bytes]) -> dict[bytes, str]:
    """Map each value to one of these files that holds it, or to ""."""
    places = dict.fromkeys(values, "")
    if not values:
        return places
    likeliest = sorted(objects, key=lambda path: (not _LIKELY_PLACE.search(path), path.count("/")))
    paths = {objects[path].encode(): path for path in likeliest[:_MOST_FILES]}
    _, answers, _ = git.attempt("cat-file", "--batch-check", feed=b"".join(name + b"\n" for name in paths))
    described = (line.split() for line in answers.splitlines())
    small = [words[0] for words in described if words[1] == b"blob" and int(words[2]) <= _LARGEST_FILE]
    automaton = BytesAhoCorasick(values)

    def look(name: bytes, _kind: bytes, data: bytes) -> None:
        for index, _, _ in automaton.find_matches_as_indexes(data, overlapping=True):
            places[values[index]] = places[values[index]] or paths[name]

    search.read_objects(git, small, look, overlap=max(map(len, values)))
    return places
