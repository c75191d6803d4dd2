"""What git says of the main checkout's files: which match some patterns, are untracked, and are ignored.

Paths start with "./", so that git reads none as a pathspec's magic.
"""

import os
import tempfile
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from commission.workspace.git import lookups
from commission.workspace.git.command import Git
from commission_providers.include_walk import stamp

# git compares each entry with each pathspec, so for more files than this it is given their folders.
_MOST_PATHSPECS = 100
_CHECK_IGNORE = ("check-ignore", "--no-index", "--stdin", "-z")

# Earlier answers about paths, and the stamps of the files that they depend on.
Memo = dict[str, Any]


def matching(git: Git, patterns: str, paths: Collection[str], *, ignore_case: bool) -> list[str]:
    """Return the files that match patterns in gitignore syntax. An empty repository has no other rules."""
    if not paths:
        return []
    with tempfile.TemporaryDirectory() as scratch:
        for name in ("objects", "refs"):
            Path(scratch, ".git", name).mkdir(parents=True)
        Path(scratch, ".git/HEAD").write_text("ref: refs/heads/main\n")
        Path(scratch, ".git/patterns").write_text(patterns, "utf-8", "surrogateescape")
        settings = ("-c", "core.excludesFile=.git/patterns", "-c", f"core.ignoreCase={ignore_case}")
        empty = git.at(scratch).setting(GIT_DIR=".git", GIT_WORK_TREE=".", GIT_FLUSH="0")
        return empty.paths(*settings, *_CHECK_IGNORE, feed=paths, accept=(0, 1))


def untracked(git: Git, git_dir: str, paths: list[str], memo: Memo) -> list[str]:
    """Return the files that the index lacks, and that lie in no submodule."""
    # In a bare clone the main checkout is a linked worktree, which has an index of its own.
    location = None if git_dir == f"{git.folder}/.git" else lookups.locate(git.folder)
    index = f"{location.admin if location else git_dir}/index"
    answers = _still_valid(memo, paths, {index: stamp(index, follow=True)})
    if unknown := {path for path in paths if path not in answers}:
        # Given paths that all lie in one submodule's folder, git would overlook the submodule. `.git` lies in none.
        places = (".git", *_covering(unknown))
        listed = git.paths("--literal-pathspecs", "ls-files", "-zt", "--cached", "--others", "--", *places)
        # A file that git does not list may be gone for only a moment, so it gets no answer.
        answers |= {path: line[0] == "?" for line in listed if (path := f"./{line[2:]}") in unknown}
    return [path for path in paths if answers.get(path)]


def ignored(git: Git, git_dir: str, paths: list[str], memo: Memo) -> list[str]:
    """Return the files that git ignores.

    The repository's own rules overrule the user's, so what they ignore stays ignored until they change.
    About any other file git is asked each time.
    """
    exclude = f"{git_dir}/info/exclude"
    rules = {f"{folder}/.gitignore" for folder in _folders_above(paths)}
    stamps = {name: stamp(f"{git.folder}/{name}") for name in rules}
    answers = _still_valid(memo, paths, stamps | {exclude: stamp(exclude, follow=True)})
    found = set(answers)
    if unknown := [path for path in paths if path not in answers]:
        words = iter(git.paths(*_CHECK_IGNORE, "--verbose", feed=unknown, accept=(0, 1)))
        for source, _line, pattern, path in zip(words, words, words, words, strict=True):
            if not pattern.startswith("!"):
                found.add(path)
                if f"./{source}" in rules or os.path.join(git.folder, source) == exclude:
                    answers[path] = True
    return [path for path in paths if path in found]


def _still_valid(memo: Memo, paths: list[str], stamps: dict[str, int | None]) -> dict[str, bool]:
    """Drop the answers of `memo` that may be outdated, and return the rest, to which new ones can be added."""
    is_valid = memo.get("stamps") == stamps and None not in stamps.values()
    known = memo["answers"] if is_valid else {}
    answers = {path: known[path] for path in paths if path in known}
    memo.update(stamps=stamps, answers=answers)
    return answers


def _covering(paths: set[str]) -> set[str]:
    """Return few enough files and folders to give to git, which together hold all these paths."""
    depth = max(path.count("/") for path in paths)
    while len(paths) > _MOST_PATHSPECS:
        paths = {"/".join(path.split("/")[:depth]) for path in paths}
        depth -= 1
    return paths


def _folders_above(paths: Iterable[str]) -> set[str]:
    found = set()
    for path in paths:
        while (path := path.rpartition("/")[0]) and path not in found:
            found.add(path)
    return found
