"""Matching file names against shell patterns. The sweeper loads this, so it stays light."""

import fnmatch
import re
from collections.abc import Callable, Iterable


def matcher(patterns: Iterable[str]) -> Callable[[str], bool]:
    """Return a test of whether a name fits one of the patterns.

    Most are plain names or endings. To compile those would take longer than `down` spends on all the matching.
    """
    names, endings, others = set(), [], []
    for pattern in patterns:
        if not set(pattern.removeprefix("*")).isdisjoint("*?["):
            others.append(fnmatch.translate(pattern))
        elif pattern.startswith("*"):
            endings.append(pattern[1:])
        else:
            names.add(pattern)
    suffixes, expression = tuple(endings), "|".join(others) or "(?!)"
    return lambda name: name in names or name.endswith(suffixes) or bool(re.match(expression, name))
