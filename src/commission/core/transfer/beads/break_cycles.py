"""Choosing which links to drop so that no tasks wait on each other in a loop.

`core.graph.cycles` explains the wait graph and its moments.
"""

from collections import defaultdict
from collections.abc import Iterator

from commission.core.model.enums import LinkType

PARENT, BLOCKS = "parent-child", LinkType.BLOCKS.value

# A task's id, its target's id, and the link's type.
Link = tuple[str, str, str]
# A task's id, and True for its finish or False for its start.
_Moment = tuple[str, bool]
# An edge: the moment that it leads to, and the link that made it if that link may be dropped.
_Step = tuple[_Moment, Link | None]

_MOST_PASSES = 8


def needed(fixed: list[Link], offered: list[Link]) -> list[Link]:
    """The `offered` links that must be dropped to break every cycle. The `fixed` links must have no cycle."""
    for _ in range(_MOST_PASSES):
        cut = _one_of_each_loop(fixed, offered)
        if len(cut) in (0, len(offered)):
            break
        # A later cut can make an earlier one needless, so try the dropped links again with the others fixed.
        fixed = [*fixed, *(link for link in offered if link not in cut)]
        offered = [link for link in offered if link in cut]
    return [link for link in offered if link in cut]


def _one_of_each_loop(fixed: list[Link], offered: list[Link]) -> set[Link]:
    """Search the wait graph depth first, and return one offered link from each cycle that is found."""
    awaited: defaultdict[_Moment, list[_Step]] = defaultdict(list)
    for links in (fixed, offered):
        for link in links:
            (task, target, kind), removable = link, link if links is offered else None
            if kind in (BLOCKS, PARENT):
                awaited[task, False].append(((target, kind == BLOCKS), removable))
            if kind == PARENT:
                awaited[target, True].append(((task, True), removable))

    def onward(moment: _Moment) -> Iterator[_Step]:
        own = [((moment[0], False), None)] if moment[1] else []
        return iter([*own, *awaited.get(moment, ())])

    cut: set[Link] = set()
    cleared: set[_Moment] = set()
    for root in awaited:
        path: list[tuple[_Moment, Link | None, Iterator[_Step]]] = [(root, None, onward(root))]
        depths = {root: 0}
        while path and root not in cleared:
            for moment, taken in path[-1][2]:
                if moment in cleared or taken in cut:
                    continue
                path.append((moment, taken, onward(moment)))
                if moment not in depths:
                    depths[moment] = len(path) - 1
                    break
                # This moment is on the path already, so the path from there on is a cycle. Cut its last
                # offered blocking link, or else its last offered parent link.
                places = range(len(path) - 1, depths[moment], -1)
                at, link = next(
                    (at, on)
                    for kind in (BLOCKS, PARENT)
                    for at in places
                    if (on := path[at][1]) and on[2] == kind
                )
                cut.add(link)
                for unwound, _, _ in path[at:-1]:
                    del depths[unwound]
                del path[at:]
                break
            else:
                cleared.add(done := path.pop()[0])
                del depths[done]
    return cut
