"""Changing tasks that exist."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from commission.core.graph import attachments, columns, cycles, links, queue_rows, search_index, versions
from commission.core.history import events
from commission.core.model import refusals, validation
from commission.core.model.context import Context
from commission.core.model.enums import EventType, LinkType
from commission.core.model.git_facts import NO_FACTS, NO_NEEDS, GitFacts, GitNeeds, needs_git
from commission.core.model.inputs import Edit, NewEvidence, NewLink, OtherEdit, Work
from commission.core.model.records import Change, Task
from commission.core.query import branch_owners, permissions, reads
from commission.core.query.projects import get_project
from commission.core.workflow import authorization, objections, rewrites, transitions
from commission.db import Value

# An edit that has only these keys sets none of the task's own fields.
_NOTE_KEYS = {"id", "comment", "work", "helper"}
# A change to one of these makes the task's entry in the search index out of date.
_SEARCHED = columns.CONTENT | {"labels", "remove_labels"}


def about_edits(ctx: Context, edits: Sequence[OtherEdit]) -> GitNeeds:
    """What these edits need from git. Only new evidence and a move to `done` need anything."""
    needs = NO_NEEDS
    for each in edits:
        if each.get("evidence") and reads.find_key(ctx, each["id"]):
            needs |= branch_owners.about_work(ctx, each["id"])
        if "move" in each:
            needs |= transitions.about_moves(ctx, {each["id"]: each["move"]["to"]})
    return needs


def _about_edit(
    ctx: Context, task: str, *, others: Sequence[OtherEdit] = (), **changes: Unpack[Edit]
) -> GitNeeds:
    return about_edits(ctx, _combined(task, changes, others))


@needs_git(_about_edit)
def edit(
    ctx: Context, git: GitFacts, task: str, *, others: Sequence[OtherEdit] = (), **changes: Unpack[Edit]
) -> Change:
    """Change a task, and with it up to 500 others: all of them, or none."""
    combined = _combined(task, changes, others)
    with ctx.write():
        changed = edit_all(ctx, git, combined)
        return Change(reads.show(ctx, task), bool(changed))


def note(
    ctx: Context, task: str, text: str, *, helper: str | None = None, work: Work | None = None
) -> Change:
    """Add a comment. The task's version stays, unless the holder's helper or work details change with it."""
    changes = Edit(comment=text, work=work or {})
    if helper is not None:
        changes["helper"] = helper
    return edit.run(ctx, NO_FACTS, task, **changes)


def check(ctx: Context, task: str, numbers: Sequence[int], *, checked: bool = True) -> Change:
    """Tick criteria, which are numbered from 0, or take the ticks back."""
    return (
        edit.run(ctx, NO_FACTS, task, check=list(numbers))
        if checked
        else edit.run(ctx, NO_FACTS, task, uncheck=list(numbers))
    )


@needs_git(branch_owners.about_work)
def attach(ctx: Context, git: GitFacts, task: str, evidence: Sequence[NewEvidence]) -> Change:
    """Attach evidence, such as a test run or a commit."""
    return edit.run(ctx, git, task, evidence=list(evidence))


def add_link(ctx: Context, task: str, target: str, kind: LinkType = LinkType.BLOCKS) -> Change:
    """Link a task to another. By default it then waits on that one."""
    return edit.run(ctx, NO_FACTS, task, links=[NewLink(type=kind, task=target)])


def remove_link(ctx: Context, task: str, target: str) -> Change:
    """Remove a task's link to another, whatever its type."""
    return edit.run(ctx, NO_FACTS, task, unlink=[target])


def edit_all(ctx: Context, git: GitFacts, edits: Sequence[OtherEdit]) -> list[str]:
    """Make the edits inside the caller's transaction, and return the ids of the tasks that changed."""
    # Check every `if_version` first: it is the version that the caller read, and an earlier edit may raise
    # it.
    for each in edits:
        validation.known(each, OtherEdit)
        if each.get("if_version") is not None:
            versions.require(reads.show(ctx, each["id"]), each["if_version"])
    return list(dict.fromkeys(each["id"] for each in edits if _edit(ctx, git, each)))


def _combined(task: str, changes: Edit, others: Sequence[OtherEdit]) -> list[OtherEdit]:
    validation.known(changes, Edit)
    validation.count("other tasks", others, validation.OTHERS)
    return [OtherEdit(id=task, **changes), *others]


def _edit(ctx: Context, git: GitFacts, changes: OtherEdit) -> bool:
    """Apply one edit to its task, and return whether anything changed."""
    task = reads.show(ctx, changes["id"])
    authorization.require_current(ctx, task)
    key = reads.key_of(ctx, task.id)
    if task.on_hold and changes.get("parent", task.parent) != task.parent and not ctx.actor.human:
        objections.require_no_hold(ctx, task.id, "be given another parent", only_by_people=True)
    new, old = ({}, {}) if changes.keys() <= _NOTE_KEYS else _new_columns(ctx, task, key, changes)
    done = {
        "unlink": links.remove(ctx, task.id, changes.get("unlink", ())),
        "links": links.add(ctx, task.id, links.wanted(changes)),
        "remove_labels": attachments.remove_labels(ctx, key, changes.get("remove_labels", ())),
        "labels": attachments.add_labels(ctx, key, changes.get("labels", ())),
        "remove_urls": attachments.remove_urls(ctx, key, changes.get("remove_urls", ())),
        "urls": attachments.add_urls(ctx, key, changes.get("urls", ())),
        **authorization.record_work(ctx, task, changes),
    }
    differences = {name: value for name, value in done.items() if value != []}
    differences |= _decoded({**new, "parent": changes.get("parent")} if "parent" in new else new)
    evidence = attachments.add_evidence(ctx, git, task.id, changes.get("evidence", ()))
    if differences or evidence:
        queue_rows.require_not_merging(ctx, [task.id])
        if new.keys() & rewrites.TEXTS:
            rewrites.record(ctx, task)
        versions.advance(ctx, task, revised=evidence or bool(new.keys() & columns.CONTENT), **new)
        if "links" in differences or "parent" in differences:
            cycles.require_none(ctx, [key])
        permissions.require_not_loosened(ctx, task, reads.show(ctx, task.id))
    if differences:
        was = _decoded({**old, "parent": task.parent} if "parent" in old else old)
        events.record(ctx, task.id, EventType.EDITED, new=differences, old=was or None)
    if "comment" in changes:
        attachments.add_comment(ctx, task.id, changes["comment"])
    if "comment" in changes or differences.keys() & _SEARCHED:
        search_index.update(ctx, [key])
    moved = "move" in changes and transitions.transition.run(ctx, git, task.id, **changes["move"]).changed
    return bool(differences) or evidence or moved or "comment" in changes


def _new_columns(
    ctx: Context, task: Task, key: int, changes: OtherEdit
) -> tuple[dict[str, Value], dict[str, Value]]:
    """The new values and the old values of the columns that an edit would change."""
    project = get_project(ctx, task.id)
    if (parent := changes.get("parent")) not in (None, task.parent):
        assert parent is not None
        if parent == task.id:
            raise cycles.refusal([parent])
        if not task.status.finished:
            refusals.require_unfinished(reads.show(ctx, parent), "take a child")
        reads.key_beside(ctx, task.id, parent)
    wanted = columns.of(ctx, project, changes, task)
    stored = ctx.store.row(f"SELECT {', '.join([*wanted, 'key'])} FROM tasks WHERE key = :key", key=key)
    old = {name: value for name, value in zip(wanted, stored, strict=False) if value != wanted[name]}
    return {name: wanted[name] for name in old}, old


def _decoded(values: Mapping[str, Any]) -> dict[str, Any]:
    """Decode the JSON columns among these values, for the event log."""
    return {name: json.loads(value) if name in columns.DOCUMENTS else value for name, value in values.items()}
