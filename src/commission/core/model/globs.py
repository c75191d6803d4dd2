"""Whether the globs of tasks' `touches` overlap.

A glob is reduced to the text before its first wildcard and the extension that it ends in. Two overlap when the
one's text starts with the other's, and their extensions could agree. That errs only towards an overlap, and it
needs no comparison of pairs.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache

_ANY = ""
# Stands for "whatever the extension" among what is taken.
_ALL = "*"


def overlap(globs: Sequence[str], others: Sequence[str]) -> bool:
    return bool(globs and others) and assign([others, globs]) != [0, 0]


def assign(touches: Sequence[Sequence[str]]) -> list[int]:
    """For each set of globs in turn, the first batch that holds none that it overlaps."""
    reduced = {glob: _reduce(glob) for globs in touches for glob in globs}
    stems = {stem for stem, _, _ in reduced.values()}
    lengths = sorted({len(stem) for stem in stems})
    starts = cache(lambda stem: [stem[:n] for n in lengths if n <= len(stem) and stem[:n] in stems])
    # A plain name that looks like a file's is a folder's after all if another glob reaches into it.
    folders = {start for stem, _, wild in reduced.values() for start in starts(stem) if wild or start != stem}
    claims = {
        glob: (stem, extension if wild or stem not in folders else _ANY)
        for glob, (stem, extension, wild) in reduced.items()
    }
    # The batches, as bits, that hold a glob with exactly this stem, or with one that starts with it.
    exactly: defaultdict[tuple[str, str], int] = defaultdict(int)
    within: defaultdict[tuple[str, str], int] = defaultdict(int)
    numbers = []
    for globs in touches:
        each, taken = [claims[glob] for glob in globs], 0
        for stem, extension in each:
            for kind in (extension, _ANY) if extension else (_ALL,):
                taken |= within[stem, kind]
                for start in starts(stem):
                    taken |= exactly[start, kind]
        free = ~taken & (taken + 1)
        for stem, extension in each:
            for kind in (extension, _ALL):
                exactly[stem, kind] |= free
                for start in starts(stem):
                    within[start, kind] |= free
        numbers.append(free.bit_length() - 1)
    return numbers


def _reduce(glob: str) -> tuple[str, str, bool]:
    path = posixpath.normpath("/" + glob.lower()).lstrip("/")
    extension = None if glob.endswith("/") else re.search(r"[^/.]\.([a-z][a-z0-9]+|[ch])$", path)
    wild = re.search(r"[*?\[{\\]", path)
    # A plain path covers what is below it, but not a longer name beside it.
    stem = path[: wild.start()] if wild else path and f"{path}/"
    return stem, extension[1] if extension else _ANY, bool(wild)
