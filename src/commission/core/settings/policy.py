"""A project's execution policy: the order of its frontier, and which work needs a person."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from commission.core.history import events
from commission.core.model import refusals, validation
from commission.core.model.context import Context
from commission.core.model.enums import EventType, Order, TaskType
from commission.core.query import lists
from commission.refusal import command


@dataclass(frozen=True)
class Policy:
    order: Order
    # Lists of rules, each `all`, `type:T`, `priority:N` or `label:L`. A task has to match only one rule of a
    # list.
    human_only: list[str]
    needs_approval: list[str]
    # Whether merged work goes live by a deploy.
    deploys: bool
    # Whether the write that returned this record changed the policy.
    changed: bool = False


def policy(ctx: Context) -> Policy:
    """The policy of the caller's project."""
    named: dict[str, list[str]] = {"human_only": [], "needs_approval": []}
    for effect, attribute, value in ctx.store.rows(
        "SELECT effect, attribute, value FROM rules WHERE project = :project", project=ctx.scope
    ):
        named[effect].append(f"{attribute}:{value}" if value else attribute)
    deploys = ctx.store.row("SELECT 1 FROM projects WHERE key = :project AND deploys", project=ctx.scope)
    return Policy(lists.order(ctx), named["human_only"], named["needs_approval"], bool(deploys))


def set_policy(
    ctx: Context,
    *,
    order: Order | None = None,
    human_only: Sequence[str] | None = None,
    needs_approval: Sequence[str] | None = None,
    deploys: bool | None = None,
) -> Policy:
    """Replace the parts of the policy that are given. Only a person can."""
    refusals.require_human(ctx.actor, "change the project's policy", command("policy show"))
    with ctx.write():
        project = ctx.project()
        before = policy(ctx)
        ctx.store.change(
            "UPDATE projects SET selection = coalesce(:order, selection), deploys = coalesce(:deploys, deploys)"
            " WHERE key = :project",
            order=order and validation.word("the order", Order, order),
            deploys=deploys,
            project=project.key,
        )
        for effect, given in (("human_only", human_only), ("needs_approval", needs_approval)):
            if given is not None:
                _replace_rules(ctx, project.key, effect, given)
        after = policy(ctx)
        if changes := {name: value for name, value in vars(after).items() if value != vars(before)[name]}:
            events.record(ctx, project, EventType.CONFIGURED, policy=changes)
        return replace(after, changed=bool(changes))


def _replace_rules(ctx: Context, project: int, effect: str, given: Sequence[str]) -> None:
    validation.count("rules", given)
    sql = "DELETE FROM rules WHERE project = :project AND effect = :effect"
    ctx.store.change(sql, project=project, effect=effect)
    for attribute, value in map(_parse, given):
        sql = "INSERT OR IGNORE INTO rules VALUES (:project, :effect, :attribute, :value)"
        ctx.store.change(sql, project=project, effect=effect, attribute=attribute, value=value)


def _parse(rule: str) -> tuple[str, str]:
    match rule.strip().partition(":"):
        case "all", "", "":
            return "all", ""
        case "type", _, kind:
            return "type", validation.word("the type", TaskType, kind)
        case "priority", _, ("0" | "1" | "2" | "3" | "4") as priority:
            return "priority", priority
        case "label", _, label:
            return "label", validation.filled("a label", label, validation.NAME)
    message = f"{rule[:80]!r} is not a rule: write all, type:bug, priority:0 or label:security"
    raise validation.invalid(message, hint=command("policy set", "--help"))
