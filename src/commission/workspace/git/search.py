"""Searching what a repository holds, without putting what is searched for into a command line."""

import os
from collections.abc import Callable, Iterable

from commission.refusal import Code, Refusal, command
from commission.workspace.git.command import Git


def is_in_tree(git: Git, commit: str, value: bytes) -> bool:
    """Whether each line of `value` is in one file of `commit`."""
    lines = b"".join(line + b"\n" for line in value.splitlines() if line)
    return (
        git.attempt("grep", "--quiet", "--all-match", "--fixed-strings", "-f", "-", commit, feed=lines)[0]
        == 0
    )


def in_new_objects(
    git: Git, old: str, new: str, find: Callable[[bytes], Iterable[bytes]], longest: int
) -> dict[bytes, list[str]]:
    """Search every commit, folder and file that `new` has in its history and `old` lacks.

    `find` returns what it finds in some bytes, each `longest` at most. The result says, for each of those, where
    it is. Objects are searched as they stream by, so their size does not matter.
    """
    listed = git.run("rev-list", "--objects", f"{old}..{new}").splitlines()
    paths = {name: os.fsdecode(path) for name, _, path in (line.partition(b" ") for line in listed)}
    found: dict[bytes, list[str]] = {}

    def search(name: bytes, kind: bytes, data: bytes) -> None:
        for value in find(data):
            # A path could hold the value itself, but only that of a folder in which the value was found.
            places = {b"commit": f"the message of {name[:10].decode()}", b"tree": "the name of a file"}
            found.setdefault(value, []).append(places.get(kind) or paths[name])

    code, err = read_objects(git, paths, search, overlap=longest)
    if code != 0:
        message = f"the commits up to {new[:10]} cannot be read: {err.decode(errors='replace').strip()}"
        raise Refusal(Code.GIT_FAILED, message, hint=command("doctor"))
    return found


def read_objects(
    git: Git, names: Iterable[bytes], piece: Callable[[bytes, bytes, bytes], None], *, overlap: int
) -> tuple[int | None, bytes]:
    """Call `piece` with the name, the kind and each part of these objects. Return git's exit code and errors."""
    feed = b"".join(name + b"\n" for name in names)
    return git.stream("cat-file", "--batch", feed=feed, sink=_BatchReader(piece, overlap=overlap).read)


class _BatchReader:
    """Splits the output of `git cat-file --batch` into pieces of objects, which overlap by `overlap` bytes."""

    def __init__(self, piece: Callable[[bytes, bytes, bytes], None], *, overlap: int) -> None:
        self._piece, self._overlap = piece, overlap
        self._name = self._kind = b""
        # The end of the last piece, or the start of a header. And how much of the object is still to come.
        self._carried, self._left = b"", 0

    def read(self, data: bytes) -> None:
        start = 0
        while start < len(data):
            if self._left:
                end = min(len(data), start + self._left)
                piece, self._left = self._carried + data[start:end], self._left - (end - start)
                self._piece(self._name, self._kind, piece)
                self._carried, start = piece[-self._overlap :] if self._left else b"", end
            elif (end := data.find(b"\n", start)) < 0:
                self._carried, start = self._carried + data[start:], len(data)
            else:
                self._name, self._kind, *size = (self._carried + data[start:end]).split()
                # A newline follows each object. One that is missing has no size.
                self._carried, self._left, start = b"", sum(int(each) + 1 for each in size), end + 1
