"""Where the graph's boxes and arrows go. Work flows from left to right: blockers first, and parents last."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter
from statistics import fmean

from commission.core.model.records import Task

WIDTH, HEIGHT = 184, 78
_ACROSS, _DOWN, _MARGIN = WIDTH + 48, HEIGHT + 18, 4


@dataclass(frozen=True)
class Box:
    task: Task
    x: int
    y: int


@dataclass(frozen=True)
class Arrow:
    path: str
    kind: str


@dataclass(frozen=True)
class Picture:
    boxes: list[Box]
    arrows: list[Arrow]
    width: int
    height: int


def arrange(tasks: Sequence[Task]) -> Picture:
    by_id = {task.id: task for task in tasks}
    edges = [(first, task.id, "blocks") for task in tasks for first in task.after if first in by_id]
    # A child that blocks a sibling needs no arrow to their parent: it is connected through that sibling.
    implied = {first for first, then, _ in edges if by_id[first].parent == by_id[then].parent}
    children = (task for task in tasks if task.id not in implied)
    edges += [(task.id, task.parent, "part") for task in children if task.parent and task.parent in by_id]
    before: dict[str, list[str]] = {task: [] for task in by_id}
    for first, then, _ in edges:
        before[then].append(first)
    column: dict[str, int] = {}
    for task in TopologicalSorter(before).static_order():
        column[task] = max((column[first] + 1 for first in before[task]), default=0)

    row: dict[str, int] = {}
    for group in _groups(list(by_id), [edge[:2] for edge in edges]):
        top = max(row.values(), default=-1) + 1
        for place in sorted({column[task] for task in group}):
            # Put each task level with the tasks that it waits on, or in the first free row below.
            here = [task for task in group if column[task] == place]
            wished = {task: fmean([row[first] for first in before[task]] or [top]) for task in here}
            free = top
            for task in sorted(here, key=wished.__getitem__):
                row[task] = max(free, int(wished[task]))
                free = row[task] + 1
    boxes = {
        id_: Box(task, _MARGIN + column[id_] * _ACROSS, _MARGIN + row[id_] * _DOWN)
        for id_, task in by_id.items()
    }
    return Picture(
        list(boxes.values()),
        [Arrow(_curve(boxes[first], boxes[then]), kind) for first, then, kind in edges],
        max((box.x for box in boxes.values()), default=0) + WIDTH + _MARGIN,
        max((box.y for box in boxes.values()), default=0) + HEIGHT + _MARGIN,
    )


def _groups(tasks: list[str], edges: list[tuple[str, str]]) -> list[list[str]]:
    """Split the tasks into connected groups, each in depth-first order."""
    adjacent = defaultdict(list)
    for one, other in edges:
        adjacent[one].append(other)
        adjacent[other].append(one)
    groups, seen = [], set()
    for start in tasks:
        group, pending = [], [start]
        while pending:
            if (task := pending.pop()) not in seen:
                seen.add(task)
                group.append(task)
                pending += reversed(adjacent[task])
        groups += [group] if group else []
    return groups


def _curve(start: Box, end: Box) -> str:
    x1, y1, x2, y2 = start.x + WIDTH, start.y + HEIGHT // 2, end.x - 2, end.y + HEIGHT // 2
    gap = _ACROSS - WIDTH
    if x2 - x1 <= gap:
        return f"M{x1} {y1}C{x1 + gap // 2} {y1} {x2 - gap // 2} {y2} {x2} {y2}"
    # An arrow that skips a column runs below its row, so that it does not seem to come from a box on the way.
    lane, bend = start.y + (HEIGHT + _DOWN) // 2, gap // 2
    return (
        f"M{x1} {y1}C{x1 + bend} {y1} {x1 + bend} {lane} {x1 + gap} {lane}H{x2 - gap}"
        f"C{x2 - bend} {lane} {x2 - bend} {y2} {x2} {y2}"
    )
