"""Whether the globs of tasks' `touches` overlap.

A glob is reduced to its stem, which is the text before its first wildcard, and the extension that it ends in.
Two globs overlap when one stem starts with the other and their extensions could agree. This may report an
overlap where there is none but never misses one, and it avoids comparing every pair of globs.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache

# The extension of a glob that names none, and so can match a file with any.
_ANY = ""
# In `assign`, every glob is also recorded under this key, so that it can be found whatever its extension.
_ALL = "*"


def overlap(globs: Sequence[str], others: Sequence[str]) -> bool:
    return bool(globs and others) and assign([others, globs]) != [0, 0]


def assign(touches: Sequence[Sequence[str]]) -> list[int]:
    """Give each set of globs in turn the number of the first batch in which it overlaps no earlier set."""
    reduced = {glob: _reduce(glob) for globs in touches for glob in globs}
    stems = {stem for stem, _, _ in reduced.values()}
    lengths = sorted({len(stem) for stem in stems})
    starts = cache(lambda stem: [stem[:n] for n in lengths if n <= len(stem) and stem[:n] in stems])
    # A plain path that looks like a file name is a folder after all if another glob reaches into it.
    folders = {start for stem, _, wild in reduced.values() for start in starts(stem) if wild or start != stem}
    patterns = {
        glob: (stem, extension if wild or stem not in folders else _ANY)
        for glob, (stem, extension, wild) in reduced.items()
    }
    # Bit masks of batches, by stem and extension. `exactly` has the batches that contain a glob with this
    # very stem, and `within` those that contain a glob whose stem starts with it.
    exactly: defaultdict[tuple[str, str], int] = defaultdict(int)
    within: defaultdict[tuple[str, str], int] = defaultdict(int)
    numbers = []
    for globs in touches:
        each, taken = [patterns[glob] for glob in globs], 0
        for stem, extension in each:
            for kind in (extension, _ANY) if extension else (_ALL,):
                taken |= within[stem, kind]
                for start in starts(stem):
                    taken |= exactly[start, kind]
        # The lowest bit that is not set in `taken`.
        free = ~taken & (taken + 1)
        for stem, extension in each:
            for kind in (extension, _ALL):
                exactly[stem, kind] |= free
                for start in starts(stem):
                    within[start, kind] |= free
        numbers.append(free.bit_length() - 1)
    return numbers


def _reduce(glob: str) -> tuple[str, str, bool]:
    """A glob's stem, its extension, and whether it has a wildcard."""
    path = posixpath.normpath("/" + glob.lower()).lstrip("/")
    extension = None if glob.endswith("/") else re.search(r"[^/.]\.([a-z][a-z0-9]+|[ch])$", path)
    wild = re.search(r"[*?\[{\\]", path)
    # The trailing slash makes `src` cover `src/a.py`, but not `src2`.
    stem = path[: wild.start()] if wild else path and f"{path}/"
    return stem, extension[1] if extension else _ANY, bool(wild)
