"""A gate is a named list of the kinds of evidence that a task needs in order to be done."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from commission.core.history import events
from commission.core.model import validation
from commission.core.model.context import Context
from commission.core.model.enums import EventType
from commission.core.model.records import Project, Task
from commission.core.query import reads
from commission.refusal import Code, Refusal, command, task_command


@dataclass(frozen=True)
class Gate:
    name: str
    kinds: list[str]
    # Whether the write that returned this record changed the gate.
    changed: bool = False


def list_gates(ctx: Context) -> list[Gate]:
    """The gates of the caller's project."""
    rows = ctx.store.rows(f"SELECT name, kinds FROM gates t WHERE {reads.in_scope(ctx)}")
    return [Gate(name, json.loads(kinds)) for name, kinds in rows]


def set_gate(ctx: Context, name: str, kinds: Sequence[str]) -> Gate:
    """Define a gate, or change what it asks for."""
    validation.count("kinds of evidence", kinds)
    wanted = list(dict.fromkeys(validation.identifier("the kind of evidence", kind) for kind in kinds))
    if not wanted:
        raise validation.invalid(
            "a gate needs at least one kind of evidence", hint=command("gate set", "--help")
        )
    with ctx.write():
        project = ctx.project()
        changed = ctx.store.change(
            "INSERT INTO gates VALUES (:project, :name, :kinds)"
            " ON CONFLICT DO UPDATE SET kinds = :kinds WHERE kinds <> :kinds",
            project=project.key,
            name=validation.identifier("the gate", name),
            kinds=json.dumps(wanted),
        )
        if changed:
            events.record(ctx, project, EventType.CONFIGURED, gate=name, kinds=wanted)
    return Gate(name, wanted, bool(changed))


def remove_gate(ctx: Context, name: str) -> Gate:
    """Remove a gate that no unfinished task has to pass."""
    with ctx.write():
        project = ctx.project()
        gate = named(ctx, project, name)
        sql = "SELECT id FROM tasks WHERE project = :project AND gate = :name AND closed_at IS NULL"
        if user := ctx.store.row(sql, project=project.key, name=name):
            raise validation.invalid(
                f"{user[0]} still has to pass the gate {name}", hint=task_command("show", user[0])
            )
        sql = "DELETE FROM gates WHERE project = :project AND name = :name"
        ctx.store.change(sql, project=project.key, name=name)
        events.record(ctx, project, EventType.CONFIGURED, gate=name, kinds=[])
    return Gate(name, gate.kinds, changed=True)


def named(ctx: Context, project: Project, name: str) -> Gate:
    sql = "SELECT kinds FROM gates WHERE project = :project AND name = :name"
    if row := ctx.store.row(sql, project=project.key, name=validation.identifier("the gate", name)):
        return Gate(name, json.loads(row[0]))
    message = f"there is no gate {name}. Define it with the kinds of evidence that it asks for"
    raise Refusal(Code.NOT_FOUND, message, hint=command("gate set", name, "test", "commit"))


def kinds_for(ctx: Context, task: Task) -> list[str]:
    """The kinds of evidence that the task's gate asks for."""
    sql = """SELECT value FROM tasks t JOIN gates g ON g.project = t.project AND g.name = t.gate, json_each(kinds)
        WHERE t.id = :id"""
    return [kind for (kind,) in ctx.store.rows(sql, id=task.id)] if task.gate else []
