"""Turning the issues' dependencies into parents and links, and into holds where there is no equivalent.

The rule for holds is that nothing may be ready here, now or later, that Beads would not offer.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from commission.core.model.enums import LinkType
from commission.core.transfer.beads import break_cycles
from commission.core.transfer.beads.break_cycles import BLOCKS, PARENT
from commission.core.transfer.beads.issues import CLOSED, NOT_WORK, STATUSES, Issue
from commission.core.transfer.beads.problems import Findings

CONDITIONS = ("waits-for", "conditional-blocks")

_SUPPORTED_LINK_TYPES = frozenset(map(str, LinkType))
_SPELLINGS = {
    "relates-to": "related",
    "related-to": "related",
    "duplicate-of": "duplicates",
    "parent": PARENT,
}
# Beads counts a blocker as failed if its close reason contains one of these words. A `conditional-blocks`
# link waits for its target to fail.
_FAILURE_WORDS = (
    "failed", "rejected", "wontfix", "won't fix", "cancel", "abandoned", "blocked", "error", "timeout",
    "aborted",
)  # fmt: skip


@dataclass(slots=True, eq=False)
class Edge:
    issue: Issue
    target: str
    kind: str
    raw: dict[str, Any]
    dropped: bool = False


@dataclass
class Present:
    """The tasks and links that the store has before the import."""

    # By task id, whether the task is finished.
    finished: dict[str, bool] = field(default_factory=dict)
    parents: dict[str, str] = field(default_factory=dict)
    # By task and target, the link's type.
    links: dict[tuple[str, str], str] = field(default_factory=dict)
    # Links that someone has removed here, and that the import must not add again.
    unlinked: set[tuple[str, str]] = field(default_factory=set)
    # The tasks whose own fields the import leaves alone.
    settled: set[str] = field(default_factory=set)


@cache
def link_type(spelling: str) -> str:
    plain = spelling.strip().lower().replace("_", "-").replace(" ", "-")
    return _SPELLINGS.get(plain, plain)


def connect(issues: Mapping[str, Issue], present: Present, findings: Findings, now: int) -> list[Edge]:
    """Give each issue its parent and its holds, and return the links that are to be added."""
    graph = _Graph(issues, present, findings, now)
    edges = [edge for issue in issues.values() if issue.raw.get("dependencies") for edge in graph.sort(issue)]
    graph.break_loops(edges)
    graph.hold_all()
    return [edge for edge in edges if not edge.dropped and edge.kind != PARENT]


class _Graph:
    def __init__(self, issues: Mapping[str, Issue], present: Present, findings: Findings, now: int) -> None:
        self._issues, self._present, self._findings, self._now = issues, present, findings, now
        # These three record the links as Beads has them, whether or not they can be stored here.
        self._children: defaultdict[str, list[Issue]] = defaultdict(list)
        self._parents: defaultdict[str, list[str]] = defaultdict(list)
        self._waits: defaultdict[str, list[Edge]] = defaultdict(list)
        # Links that cannot be stored because they close a cycle, or are a second parent or second link.
        self._dropped_links: list[Edge] = []

    def sort(self, issue: Issue) -> list[Edge]:
        """Classify an issue's dependencies, and return those that could be stored.

        Those that have no equivalent here are kept in the task's metadata.
        """
        edges = [
            Edge(issue, raw["depends_on_id"], link_type(raw["type"]), raw)
            for raw in issue.raw["dependencies"]
        ]
        if edges[1:]:
            # The first link wins. So prefer the blocking one of two links to a task, and an unfinished parent
            # to a finished one.
            edges.sort(
                key=lambda edge: (edge.kind != BLOCKS, edge.kind == PARENT and not self._open(edge.target))
            )
        storable: list[Edge] = []
        taken: dict[str, str] = {}
        for edge in edges:
            target, kind = edge.target, edge.kind
            pair = issue.id, target
            if target not in self._issues and target not in self._present.finished:
                self._keep_in_metadata(edge, "missing_target", target)
            elif kind == PARENT:
                if target not in self._parents[issue.id]:
                    self._parents[issue.id].append(target)
                    self._children[target].append(issue)
                    storable += self._as_parent(edge)
            elif kind not in _SUPPORTED_LINK_TYPES:
                self._keep_in_metadata(edge, "link_type", edge.raw["type"])
                self._waits[issue.id] += [edge] if kind in CONDITIONS else []
            elif kind == BLOCKS and target in self._issues and self._issues[target].status == "pinned":
                self._keep_in_metadata(edge, "pinned_target", target)
            else:
                self._waits[issue.id] += [edge] if kind == BLOCKS else []
                existing_type = taken.get(target) or self._present.links.get(pair)
                if target == issue.id or existing_type not in (None, kind):
                    self._drop_link(edge, "loop" if target == issue.id else "second_link")
                elif not existing_type and pair not in self._present.unlinked:
                    taken[target] = kind
                    storable.append(edge)
        return storable

    def _as_parent(self, edge: Edge) -> list[Edge]:
        issue = edge.issue
        if issue.parent is not None:
            self._drop_link(edge, "second_parent")
            return []
        issue.parent = edge.target
        new = issue.id not in self._present.settled and self._present.parents.get(issue.id) != edge.target
        return [edge] if new else []

    def break_loops(self, edges: list[Edge]) -> None:
        replaced = {edge.issue.id for edge in edges if edge.kind == PARENT}
        fixed = [
            (task, above, PARENT) for task, above in self._present.parents.items() if task not in replaced
        ]
        fixed += [(task, target, kind) for (task, target), kind in self._present.links.items()]
        waits = {
            (edge.issue.id, edge.target, edge.kind): edge for edge in edges if edge.kind in (BLOCKS, PARENT)
        }
        # A file that commission exported says which of its links were stored. Those get priority over the
        # rest, so that the graph comes back the same.
        unstored = [link for link, edge in waits.items() if _was_kept(edge)]
        first = [link for link, edge in waits.items() if not _was_kept(edge)]
        cut = break_cycles.needed(fixed, first)
        if unstored:
            gone = set(cut)
            cut += break_cycles.needed([*fixed, *(link for link in first if link not in gone)], unstored)
        for link in cut:
            edge = waits[link]
            edge.dropped = True
            if edge.kind == PARENT:
                edge.issue.parent = None
            self._drop_link(edge, "loop")

    def _drop_link(self, edge: Edge, why: str) -> None:
        """Keep a link in metadata only, and remember it in case a hold has to replace it."""
        self._keep_in_metadata(edge, why, edge.target)
        self._dropped_links.append(edge)

    def _keep_in_metadata(self, edge: Edge, kind: str, subject: str) -> None:
        """Keep a link in its task's metadata, with a note of the given kind for the import's report."""
        edge.issue.kept.setdefault("dependencies", []).append(edge.raw)
        self._findings.note(kind, f"{subject!a:.200}", edge.issue.line, edge.issue.id)

    def hold_all(self) -> None:
        """Add the holds that each issue's own state calls for, and those that replace unstored links."""
        for issue in self._issues.values():
            if issue.closed_at is None:
                self._hold_for_itself(issue)
        for edge in self._dropped_links:
            issue, target = edge.issue, edge.target
            if issue.closed_at is not None or not self._open(target):
                continue
            if edge.kind == BLOCKS:
                self._hold(issue, f"in Beads it waits on {target}, which it cannot do here", only=False)
            elif edge.kind == PARENT:
                if target in self._issues:
                    self._hold(
                        self._issues[target], f"in Beads it is a parent of {issue.id}, which is unfinished"
                    )
                if self._blocked_or_deferred(target):
                    self._hold(issue, f"in Beads its parent {target} is blocked or deferred", only=False)

    def _hold_for_itself(self, issue: Issue) -> None:
        raw, status = issue.raw, issue.status
        if issue.defer_until and issue.defer_until > self._now:
            self._hold(issue, "deferred in Beads", only=False, until=issue.defer_until)
        if status != "open":
            said = status.replace("_", " ") if status in STATUSES else f"its status is {raw['status']!r}"
            self._hold(issue, f"{said} in Beads", only=status != "deferred" or issue.defer_until is not None)
        for flag in ("pinned", "ephemeral", "wisp"):
            if raw.get(flag) and status != flag:
                self._hold(issue, f"{'a wisp' if flag == 'wisp' else flag} in Beads")
        if raw.get("is_template"):
            self._hold(issue, "a template in Beads")
        if issue.kind in NOT_WORK:
            self._hold(issue, f"the type {issue.kind} is not work")
        for edge in self._waits.get(issue.id, ()):
            if edge.kind in CONDITIONS and self._unmet(edge):
                self._hold(issue, f"its {edge.kind} link to {edge.target} is unmet")
                # In Beads the unmet condition blocks the issue, and therefore its children too.
                for child in self._children.get(issue.id, ()):
                    self._hold(child, f"its parent's {edge.kind} link to {edge.target} is unmet", only=False)

    def _unmet(self, edge: Edge) -> bool:
        """Whether a blocking or conditional link still keeps its issue waiting, by Beads' rules."""
        target = self._issues.get(edge.target)
        if edge.kind == "waits-for":
            # This link waits on its target's children. A target that has none may still get some while it is
            # open.
            children = self._children.get(edge.target, ())
            closed = [child.status in CLOSED for child in children]
            met = any(closed) if "any-children" in str(edge.raw.get("metadata")) else all(closed)
            return not met if children else self._open(edge.target)
        if edge.kind == BLOCKS or self._open(edge.target) or target is None:
            return self._open(edge.target)
        return not any(word in target.raw.get("close_reason", "").lower() for word in _FAILURE_WORDS)

    def _blocked_or_deferred(self, task: str) -> bool:
        """Whether a task, or an unfinished ancestor by any of its Beads parents, is blocked or deferred."""
        line, seen = [task], {task}
        for each in line:
            issue = self._issues.get(each)
            if issue and (False in issue.holds or any(map(self._unmet, self._waits.get(each, ())))):
                return True
            above = [
                parent for parent in self._parents.get(each, ()) if parent not in seen and self._open(parent)
            ]
            seen.update(above)
            line += above
        return False

    def _open(self, task: str) -> bool:
        if task in self._present.settled or task not in self._issues:
            return not self._present.finished.get(task, True)
        return self._issues[task].closed_at is None

    def _hold(self, issue: Issue, reason: str, *, only: bool = True, until: int | None = None) -> None:
        exported = issue.ours is not None and issue.ours["at"] == issue.updated_at
        if issue.closed_at is not None or exported or issue.id in self._present.settled:
            return
        self._findings.note("hold", reason, issue.line, issue.id)
        if only in issue.holds:
            # Merge the two holds. Only a deferral has an end, and any other hold outlasts it.
            reason, until = f"{issue.holds[only][0]}; {reason}"[:2000], None
        issue.holds[only] = reason, until


def _was_kept(edge: Edge) -> bool:
    """Whether commission exported this link from the task's metadata, and not from the graph."""
    return bool(edge.issue.ours and edge.target in edge.issue.ours.get("unstored", ()))
