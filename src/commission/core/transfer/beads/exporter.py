"""Exporting the task graph in Beads' format, so that nobody is locked in."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from datetime import datetime
from typing import Any

from commission.core.graph import attachments
from commission.core.model.context import Context
from commission.core.model.enums import Status
from commission.core.model.records import Task, microseconds, moment
from commission.core.query import reads
from commission.core.query.projects import get_project
from commission.core.query.readiness import LIVE_HOLD
from commission.core.settings import gates
from commission.core.transfer.beads import break_cycles, extras, graph, loading
from commission.core.transfer.beads.issues import KEPT, NOT_WORK, TEXTS
from commission.core.workflow import questions

_PAGE = 1000
_CAUSES_OF_HOLDS = ("status", "defer_until", "pinned", "ephemeral", "wisp", "is_template")


def export_beads(ctx: Context) -> Iterator[str]:
    """Yield the lines of an `issues.jsonl` that imports again to the same graph.

    A read transaction stays open until the iterator is exhausted.
    """
    with ctx.store.read():
        sql = f"SELECT key FROM tasks t WHERE {reads.in_scope(ctx)} AND NOT scratch ORDER BY key"
        keys = [key for (key,) in ctx.store.rows(sql)]
        for start in range(0, len(keys), _PAGE):
            page = keys[start : start + _PAGE]
            tasks = reads.select(
                ctx, "json_each(:keys) j CROSS JOIN tasks t ON t.key = j.value", keys=json.dumps(page)
            )
            yield from (_line(_issue(ctx, key, task)) for key, task in zip(page, tasks, strict=True))
        for memory in loading.memories_of(ctx, ctx.scope):
            yield _line({"_type": "memory", **memory})


def _line(entry: dict[str, Any]) -> str:
    given = {
        name: value for name, value in entry.items() if value is not None and value not in ("", [], {}, ())
    }
    return json.dumps(given, default=_time, separators=(",", ":")) + "\n"


def _time(value: datetime) -> str:
    return value.isoformat().replace("+00:00", "Z")


def _issue(ctx: Context, key: int, task: Task) -> dict[str, Any]:
    metadata = dict(task.metadata)
    kept = dict(metadata.pop(KEPT)) if isinstance(metadata.get(KEPT), dict) else {}
    holds = _holds(ctx, key, task)
    metadata = {**metadata, extras.KEY: _extras(ctx, key, task, holds)}
    links = [(break_cycles.PARENT, task.parent)] if task.parent else []
    links += [(break_cycles.BLOCKS, blocker) for blocker in task.after] + [
        (link.type, link.task) for link in task.links
    ]
    written = [
        {"issue_id": task.id, "depends_on_id": target, "type": kind, "created_at": task.created_at}
        for kind, target in links
    ]
    unstored = [each for each in kept.get("dependencies", []) if _type_and_target(each) not in links]
    if unstored:
        metadata[extras.KEY]["unstored"] = [each["depends_on_id"] for each in unstored]
    comments = enumerate(attachments.comments_of(ctx, key), 1)
    causes = {name: kept.pop(name, None) for name in _CAUSES_OF_HOLDS}
    issue = {
        **kept,
        "id": task.id,
        "title": task.title,
        **{theirs: getattr(task, ours) for theirs, ours in TEXTS.items()},
        "priority": task.priority,
        "issue_type": kept.get("issue_type", task.type) if task.type == "task" else task.type,
        "assignee": task.owner,
        "estimated_minutes": task.estimate_minutes,
        "created_at": task.created_at,
        "created_by": task.filed_by,
        "updated_at": task.updated_at,
        "labels": task.labels,
        "dependencies": written + unstored,
        "comments": [{"id": number, "issue_id": task.id, **vars(each)} for number, each in comments],
        "metadata": metadata,
    }
    if "metadata" in kept:
        metadata[extras.KEY].setdefault("record", {})["metadata"] = kept["metadata"]
    return issue | _state(task, holds, causes, kept)


def _type_and_target(link: dict[str, Any]) -> tuple[str, str]:
    """The normalised type and the target of a Beads dependency."""
    return graph.link_type(link["type"]), link["depends_on_id"]


def _state(
    task: Task, holds: list[extras.Held], causes: dict[str, Any], kept: dict[str, Any]
) -> dict[str, Any]:
    """The issue's status and related fields, chosen so that Beads does not offer a task that is not ready."""
    if task.status is Status.CANCELLED and "original_type" in kept:
        deleted = {
            "deleted_at": task.closed_at,
            "deleted_by": task.closed_by,
            "delete_reason": task.close_reason,
        }
        return {"status": "tombstone", **deleted}
    if task.status.finished:
        return {"status": "closed", "closed_at": task.closed_at, "close_reason": task.close_reason}
    if task.claim or task.status is Status.REVIEW:
        return {"status": "in_progress"}
    explained = any(causes.values()) or kept.get("issue_type") in NOT_WORK
    if task.hold and task.hold.actor == loading.SOURCE and explained:
        return causes | {"status": causes["status"] or "open"}
    ends = [hold["until"] for hold in holds]
    if None in ends:
        return {"status": "blocked" if all(hold["only"] for hold in holds) else "deferred"}
    return {"status": "open", "defer_until": moment(max(filter(None, ends))) if ends else None}


def _holds(ctx: Context, key: int, task: Task) -> list[extras.Held]:
    """The holds to export for a task.

    Claims and unanswered questions cannot be imported, so they are exported as a hold on the task alone.
    """
    if task.status.finished:
        return []
    rows = ctx.store.rows(
        f"SELECT alone, reason, until FROM holds h WHERE task = :key AND {LIVE_HOLD}", key=key, now=ctx.now()
    )
    holds = {
        bool(only): extras.Held(reason=reason, until=until, only=bool(only)) for only, reason, until in rows
    }
    waits = [f"asked: {each.text[:500]}" for each in questions.questions_of(ctx, key) if each.answer is None]
    waits += [f"claimed by {task.claim.actor}"] if task.claim and task.status is Status.IN_PROGRESS else []
    if waits:
        reasons = [holds[True]["reason"], *waits] if True in holds else waits
        holds[True] = extras.Held(reason="; ".join(reasons), until=None, only=True)
    return list(holds.values())


def _extras(ctx: Context, key: int, task: Task, holds: list[extras.Held]) -> dict[str, Any]:
    gate = task.gate and not task.status.finished and gates.named(ctx, get_project(ctx, task.id), task.gate)
    record: dict[str, list[Any]] = {
        "evidence": attachments.evidence_of(ctx, key),
        "urls": attachments.urls_of(ctx, key),
        "questions": questions.questions_of(ctx, key),
    }
    earlier = task.metadata.get(extras.KEY)
    merged_record = (earlier if isinstance(earlier, dict) else {}) | {
        **{name: list(map(asdict, items)) for name, items in record.items() if items},
        **({"delivery": asdict(task.delivery)} if task.delivery else {}),
        **{name: value for name in ("fields", "replaced_by", "close_link") if (value := getattr(task, name))},
    }
    found = {
        "at": microseconds(task.updated_at),
        "status": task.status if task.status not in (Status.OPEN, Status.DONE) else None,
        "resolution": task.resolution,
        "closed_by": task.closed_by,
        "holds": holds,
        "criteria": list(map(asdict, task.criteria)),
        "touches": task.touches,
        "gate": {"name": gate.name, "kinds": gate.kinds} if isinstance(gate, gates.Gate) else None,
        **{flag: getattr(task, flag) for flag in ("owner_only", "human_only", "needs_approval")},
        "record": merged_record,
    }
    return {name: value for name, value in found.items() if value or name == "at"}
