"""Turning the fields of a write into validated column values for a task's row."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from commission.core.model import validation
from commission.core.model.context import Context
from commission.core.model.enums import TaskType
from commission.core.model.records import Criterion, Project, Task
from commission.core.query import reads
from commission.db import Value
from commission.refusal import task_command

# The columns that an approval covers: changing one makes the approval stale.
# The other columns say when, and by whom, the task is to be done.
CONTENT = frozenset(
    {"title", "description", "acceptance", "notes", "design", "type", "criteria", "gate", "touches", "fields"}
)
# The columns that are stored as JSON.
DOCUMENTS = frozenset({"criteria", "touches", "fields", "metadata"})


def of(
    ctx: Context, project: Project, given: Mapping[str, Any], task: Task | None = None
) -> dict[str, Value]:
    """Validate the given fields, and return the values of the columns that they set.

    `task` is the current state of the task being edited, or None for a new task.
    """
    columns: dict[str, Value] = {}
    if "title" in given:
        columns["title"] = validation.filled("the title", given["title"], validation.TITLE)
    for name in given.keys() & {"description", "acceptance", "notes", "design"}:
        columns[name] = validation.text(f"the {name}", given[name])
    for name in given.keys() & {"owner_only", "human_only", "needs_approval"}:
        columns[name] = int(bool(given[name]))
    if "type" in given:
        columns["type"] = validation.word("the type", TaskType, given["type"])
    if "priority" in given:
        columns["priority"] = _whole_number("the priority", given["priority"], 4)
    if "estimate_minutes" in given:
        minutes = given["estimate_minutes"]
        columns["estimate_minutes"] = minutes and _whole_number(
            "the estimate in minutes", minutes, validation.ESTIMATE
        )
    if "owner" in given:
        columns["owner"] = validation.optional("the owner", given["owner"], validation.NAME)
    if columns.get("owner_only", task and task.owner_only) and not columns.get("owner", task and task.owner):
        raise validation.invalid("a task that only its owner may take needs an owner")
    if "parent" in given:
        columns["parent"] = None if given["parent"] is None else reads.key_of(ctx, given["parent"])
    if "gate" in given:
        from commission.core.settings import gates

        columns["gate"] = gates.named(ctx, project, given["gate"]).name if given["gate"] else None
    if given.keys() & {"criteria", "check", "uncheck", "remove_criteria"}:
        columns["criteria"] = _criteria(given, task)
    if given.keys() & {"touches", "remove_touches"}:
        columns["touches"] = _touches(given, task.touches if task else ())
    if "metadata" in given:
        metadata = merged(task.metadata if task else {}, given["metadata"])
        columns["metadata"] = validation.document("the metadata", metadata)
    if given.get("fields"):
        from commission.core.query import field_values

        present = task.fields if task else {}
        values = merged(present, field_values.as_values(ctx, project, given["fields"], present))
        columns["fields"] = validation.document("the custom fields", values)
    return columns


def merged(present: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Merge `changes` into a copy of `present`. A change whose value is None removes its key."""
    return {key: value for key, value in {**present, **changes}.items() if changes.get(key, 0) is not None}


def _whole_number(field: str, number: int, most: int) -> int:
    if number not in range(most + 1):
        raise validation.invalid(f"{field} runs from 0 to {most:,}, and {number!r} was given")
    return int(number)


def _criteria(given: Mapping[str, Any], task: Task | None) -> str:
    criteria = dict(enumerate(task.criteria if task else ()))
    for name in ("check", "uncheck", "remove_criteria"):
        for number in dict.fromkeys(given.get(name, ())):
            if task and number not in criteria:
                has = f"has criteria 0 to {len(task.criteria) - 1}" if task.criteria else "has no criteria"
                raise validation.invalid(
                    f"there is no criterion {number}: {task.id} {has}", hint=task_command("show", task.id)
                )
            if name == "remove_criteria":
                del criteria[number]
            else:
                criteria[number] = Criterion(criteria[number].text, name == "check")
    validation.count("criteria", given.get("criteria", ()))
    checked = {each.text: each.checked for each in criteria.values()}
    for text in given.get("criteria", ()):
        checked.setdefault(validation.filled("a criterion", text, validation.LINE), False)
    validation.count("criteria", checked)
    return json.dumps([{"text": text, "checked": state} for text, state in checked.items()])


def _touches(given: Mapping[str, Any], present: Sequence[str]) -> str:
    def globs(name: str) -> list[str]:
        validation.count(name, given.get(name, ()))
        return [validation.filled("a glob", glob, validation.TITLE) for glob in given.get(name, ())]

    removed = globs("remove_touches")
    touches = list(dict.fromkeys([*(glob for glob in present if glob not in removed), *globs("touches")]))
    validation.count("touches", touches)
    return json.dumps(touches)
