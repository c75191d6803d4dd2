"""What a branch's changes must not hold, and which protected paths they touch. Only commits are read."""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from commission.workspace.git.command import Git

_GITLINK, _SYMLINK = "160000", "120000"
_USUAL_MARKER_SIZE = 7
_MARKER = re.compile(rb"(<{7,}|>{7,})(?: (.*?))?\r?")
# What git writes after a marker when it has no branch's name to give.
_GITS_OWN_LABEL = re.compile(rb"(parent of )?[0-9a-f]{7,}\b.*|Updated upstream|Stashed changes|ours|theirs")
_FENCE = re.compile(rb" *(```|~~~)")
_MARKDOWN = (".md", ".mdx", ".markdown")


@dataclass(frozen=True)
class ChangedPath:
    path: str
    # Git's modes and object ids. The mode is 000000 where the path does not exist.
    mode: str
    old_mode: str
    old_id: str
    id: str


def changed_paths(git: Git, old: str, new: str, *options: str) -> list[ChangedPath]:
    """The paths that differ between two commits. Unless `options` ask for it, no rename is looked for."""
    words = iter(git.paths("diff-tree", "-r", "-z", "--ignore-submodules=none", *options, old, new))
    found = []
    for header in words:
        old_mode, mode, old_id, new_id, letter = header.removeprefix(":").split()
        paths = [next(words) for _ in range(2 if letter[0] in "RC" else 1)]
        found.append(ChangedPath(paths[-1], mode, old_mode, old_id, new_id))
    return found


def matching(git: Git, old: str, new: str, globs: Iterable[str]) -> list[str]:
    """The changed paths that match one of these globs, which are read as lines of a `.gitignore`, in any case."""
    pathspecs = []
    for glob in globs:
        name = glob.removeprefix("./").strip("/")
        anchored = name if "/" in glob.rstrip("/") else f"**/{name}"
        pathspecs += [f":(top,glob,icase){anchored}", f":(top,glob,icase){anchored}/**"]
    options = ("-r", "-z", "--name-only", "--ignore-submodules=none")
    return git.paths("diff-tree", *options, old, new, "--", *pathspecs) if pathspecs else []


def stray_gitlinks(git: Git, changed: Sequence[ChangedPath], tip: str) -> list[str]:
    """The nested repositories that the changes leave in `tip` without a submodule that says where to get them."""
    gitlinks = [each.path for each in changed if each.mode == _GITLINK]
    if any(each.path == ".gitmodules" for each in changed):
        entries = git.paths("ls-tree", "-r", "-z", "--full-tree", tip)
        gitlinks = [entry.partition("\t")[2] for entry in entries if entry.startswith(_GITLINK)]
    if not gitlinks:
        return []
    _, listing, _ = git.attempt("config", "-z", "--blob", f"{tip}:.gitmodules", "--list")
    settings = dict(line.partition("\n")[::2] for line in os.fsdecode(listing).split("\0"))
    declared = {
        path.rstrip("/")
        for key, path in settings.items()
        if key.endswith(".path") and settings.get(key.removesuffix("path") + "url")
    }
    return [path for path in gitlinks if path not in declared]


def link_targets(git: Git, changed: Sequence[ChangedPath]) -> dict[str, str]:
    """Map each symbolic link that the changes add or alter to what it points at."""
    return {each.path: git.text("cat-file", "blob", each.id) for each in changed if each.mode == _SYMLINK}


def with_conflict_markers(git: Git, fork: str, tip: str, *, attributes_of: str) -> list[str]:
    """The files to which the changes add conflict markers that git may have left.

    Lines that only look like markers pass: those in a new block of code in Markdown, those in a new file with
    labels that git would not have written here, and those of another length than the file's `conflict-marker-size`
    in the commit `attributes_of`.
    """
    found = []
    for change in changed_paths(git, fork, tip, "-M", "--text", "-G^(<<<<<<<|>>>>>>>)"):
        is_new = not int(change.old_mode)
        markers = list(_markers(change.path, _added_runs(git, change)))
        size = _marker_size(git, attributes_of, change.path) if markers else 0
        labels = [label for length, label in markers if length == size]
        if any(not is_new or _is_gits_label(git, label) for label in labels):
            found.append(change.path)
    return found


def _added_runs(git: Git, change: ChangedPath) -> list[list[bytes]]:
    """Each run of lines that the change adds to its file."""
    if not int(change.mode) or _GITLINK in (change.mode, change.old_mode):
        return []
    if not int(change.old_mode):
        return [git.run("cat-file", "blob", change.id).split(b"\n")]
    plain = ("--no-ext-diff", "--no-textconv", "--no-color", "--text", "-U0", "--inter-hunk-context=0")
    hunks = re.split(rb"(?m)^@@ .*$", git.run("diff", *plain, change.old_id, change.id))[1:]
    return [re.findall(rb"(?m)^\+(.*)$", hunk) for hunk in hunks]


def _markers(path: str, runs: list[list[bytes]]) -> Iterator[tuple[int, bytes]]:
    """Yield the length and the label of each line that looks like a marker."""
    for lines in runs:
        in_block = False
        for line in lines:
            if path.lower().endswith(_MARKDOWN) and _FENCE.match(line):
                in_block = not in_block
            elif (marker := _MARKER.fullmatch(line)) and marker[2] and not in_block:
                yield len(marker[1]), marker[2]


def _is_gits_label(git: Git, label: bytes) -> bool:
    if label == b"HEAD":
        return False  # Every example starts with this one, so the other marker's label has to tell.
    if _GITS_OWN_LABEL.fullmatch(label):
        return True
    return not git.run("cat-file", "--batch-check", feed=label.partition(b":")[0] + b"\n").endswith(
        b" missing\n"
    )


def _marker_size(git: Git, commit: str, path: str) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        aside = git.setting(GIT_INDEX_FILE=f"{scratch}/index")
        aside.run("-c", "core.splitIndex=false", "read-tree", commit)
        size = aside.paths("check-attr", "-z", "--cached", "conflict-marker-size", "--", path)[-1]
    return int(size) if size.isdecimal() else _USUAL_MARKER_SIZE
