"""Where a done task's work has got to: built, merged, and live where the project deploys."""

import re
from collections.abc import Sequence

from commission.core.graph import versions
from commission.core.history import events
from commission.core.model import validation
from commission.core.model.context import Context
from commission.core.model.enums import EventType, Stage
from commission.core.model.records import Task
from commission.core.query import reads
from commission.core.query.projects import get_project
from commission.db import Value
from commission.refusal import command

# SQL for the number at the end of a pull request's URL. The index `tasks_by_pull_request` is on this
# expression.
_NUMBER = "substr({0}, length(rtrim({0}, '0123456789')) + 1)"
# Two hashes match if either is a prefix of the other. The range on the first seven digits, which every stored
# hash has, lets SQLite use an index.
_SAME_COMMIT = """{0} >= substr(:commit, 1, 7) AND {0} < substr(:commit, 1, 7) || 'g'
    AND (:commit GLOB {0} || '*' OR {0} GLOB :commit || '*')"""
_SAME_PULL_REQUEST = f"""pull_request IS NOT NULL AND {_NUMBER.format("pull_request")} = {_NUMBER.format(":pr")}
    AND (pull_request = :pr OR pull_request NOT GLOB 'http*' OR :pr NOT GLOB 'http*')"""


def built(ctx: Context, commit: str | None, pull_request: str | None) -> dict[str, Value]:
    """The column values that start a delivery at the stage `built`. Empty without a commit or pull request."""
    if not commit and not pull_request:
        return {}
    return {
        "stage": Stage.BUILT,
        "delivery_commit": _commit(commit) if commit else None,
        "pull_request": _pull_request(pull_request) if pull_request else None,
        "built_at": ctx.now(),
    }


def report_delivery(
    ctx: Context,
    stage: Stage,
    *,
    commits: Sequence[str] = (),
    pull_requests: Sequence[str] = (),
    merge_commit: str | None = None,
) -> list[Task]:
    """Move forward the done tasks that carry one of these commits or pull requests. Returns those that moved."""
    stage = validation.word("the stage", Stage, stage)
    if stage is Stage.BUILT or not (commits or pull_requests):
        message = "a delivery is reported as merged or live, with a commit or a pull request"
        raise validation.invalid(message, hint=command("delivery report", "--help"))
    validation.count("commits", commits, validation.LINKS)
    validation.count("pull requests", pull_requests, validation.LINKS)
    merge_commit = merge_commit and _commit(merge_commit)
    with ctx.write():
        if stage is Stage.LIVE and ctx.scope is not None and not ctx.project().deploys:
            message = "this project does not deploy, so its work is delivered once it is merged"
            raise validation.invalid(message, hint=command("policy set", "--deploys"))
        # The unary + disables the project's index. With that index, SQLite would scan the project's whole
        # history.
        source = f"tasks t WHERE +{reads.in_scope(ctx)} AND "
        found: list[Task] = []
        for commit in map(_commit, commits):
            for column in ("delivery_commit", "merge_commit"):
                found += reads.select(ctx, source + _SAME_COMMIT.format(column), commit=commit)
        for pull_request in map(_pull_request, pull_requests):
            found += reads.select(ctx, source + _SAME_PULL_REQUEST, pr=pull_request)
        tasks = {task.id: task for task in found}.values()
        return reads.show_all(ctx, [task.id for task in tasks if advance(ctx, task, stage, merge_commit)])


def advance(ctx: Context, task: Task, stage: Stage, merge_commit: str | None) -> bool:
    """Move a task's delivery forward to `stage`, inside the caller's transaction. Returns whether it moved.

    The task must have a delivery. A delivery never moves back, and goes live only in a project that deploys.
    """
    assert task.delivery
    stages = list(Stage)
    if stages.index(task.delivery.stage) >= stages.index(stage):
        return False
    if stage is Stage.LIVE and not get_project(ctx, task.id).deploys:
        return False
    row: dict[str, Value] = {"stage": stage, f"{stage}_at": ctx.now()}
    versions.advance(ctx, task, revised=False, merge_commit=task.delivery.merge_commit or merge_commit, **row)
    events.record(
        ctx, task.id, EventType.DELIVERY, old=task.delivery.stage, new=stage, merge_commit=merge_commit
    )
    return True


def _commit(value: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{7,64}", commit := value.strip().lower()):
        raise validation.invalid(f"{value[:80]!r} is not a commit: give 7 to 64 of its hexadecimal digits")
    return commit


def _pull_request(value: str) -> str:
    """Normalise a reference to a pull request, which is either its number or its URL."""
    number = re.fullmatch(r"[#!]?([0-9]{1,12})", value.strip())
    return str(int(number[1])) if number else validation.url(value).removesuffix("/")
