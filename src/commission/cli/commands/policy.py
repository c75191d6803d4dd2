"""A project's gates, custom fields, policy and deliveries."""

from collections.abc import Sequence
from typing import Annotated

import typer

from commission.cli.commands import tasks
from commission.cli.options.common import JsonFlag, Key, Limit, context, given, option, show, write
from commission.cli.output import task_text, terminal
from commission.cli.output.terminal import Cell
from commission.core.model.enums import FieldType, Order, Stage
from commission.core.query import field_values
from commission.core.settings import custom_fields, gates, policy
from commission.core.workflow import delivery

gate_app = typer.Typer(help="Named lists of the evidence that a task needs.", no_args_is_help=True)
field_app = typer.Typer(help="The project's custom fields.", no_args_is_help=True)
policy_app = typer.Typer(help="The order of work, and which of it needs a person.", no_args_is_help=True)
delivery_app = typer.Typer(help="Where finished work has got to: built, merged, live.", no_args_is_help=True)

app = typer.Typer()
for _name, _group in (
    ("gate", gate_app),
    ("field", field_app),
    ("policy", policy_app),
    ("delivery", delivery_app),
):
    app.add_typer(_group, name=_name, rich_help_panel="The project's rules")

Name = Annotated[str, typer.Argument(metavar="NAME", help="The gate.")]
FieldKey = Annotated[str, typer.Argument(metavar="KEY", help="What --field calls it.")]
_RULE = "all, type:T, priority:N or label:L. Repeatable; replaces the rules, and none clears them."


@gate_app.command("set")
def set_gate(
    name: Name,
    kinds: Annotated[list[str], typer.Argument(metavar="KIND...", help="Such as test and commit.")],
    key: Key = None,
    as_json: JsonFlag = False,
) -> None:
    """Define a gate, or change the kinds of evidence that it asks for."""
    gate = write(key, gates.set_gate, name, kinds)
    _say_if_unchanged(gate.changed)
    show(gate, as_json, lambda _: _gates([gate]))


@gate_app.command("list")
def list_gates(as_json: JsonFlag = False) -> None:
    """List the gates."""
    show(gates.list_gates(context()), as_json, _gates)


@gate_app.command("remove")
def remove_gate(name: Name, key: Key = None, as_json: JsonFlag = False) -> None:
    """Remove a gate that no unfinished task has to pass."""
    show(
        write(key, gates.remove_gate, name),
        as_json,
        lambda _: terminal.line(terminal.OUT, f"Removed {name}."),
    )


@field_app.command()
def define(
    field: FieldKey,
    kind: Annotated[
        FieldType, typer.Argument(metavar="TYPE", help="text, number, boolean, choice or choices.")
    ],
    options: Annotated[
        list[str] | None, option("--option", metavar="TEXT", help="A choice. Repeatable.")
    ] = None,
    name: Annotated[str | None, option(metavar="TEXT", help="What people call it.")] = None,
    key: Key = None,
    as_json: JsonFlag = False,
) -> None:
    """Define a custom field. Its key, type and options never change."""
    defined = write(key, custom_fields.define_field, field, kind, name=name, options=options or [])
    show(defined, as_json, lambda _: _fields([defined]))


@field_app.command("list")
def list_fields(as_json: JsonFlag = False) -> None:
    """List the custom fields."""
    show(field_values.list_fields(context()), as_json, _fields)


@field_app.command()
def retire(field: FieldKey, key: Key = None, as_json: JsonFlag = False) -> None:
    """Let a field take no new value, for good. Tasks keep those that they have."""
    retired = write(key, custom_fields.retire_field, field)
    _say_if_unchanged(retired.changed)
    show(retired, as_json, lambda _: _fields([retired]))


@policy_app.command("show")
def show_policy(as_json: JsonFlag = False) -> None:
    """Show the project's policy."""
    show(policy.policy(context()), as_json, _policy)


@policy_app.command("set")
def set_policy(
    order: Annotated[Order | None, option(help="Which ready task comes first.")] = None,
    human_only: Annotated[
        list[str] | None, option(metavar="RULE", help=f"No agent may take: {_RULE}")
    ] = None,
    needs_approval: Annotated[
        list[str] | None, option(metavar="RULE", help=f"To be approved: {_RULE}")
    ] = None,
    deploys: Annotated[bool | None, option(help="Whether merged work goes live by a deploy.")] = None,
    key: Key = None,
    as_json: JsonFlag = False,
) -> None:
    """Change the project's policy. Only a person can."""
    rules = given(human_only=human_only, needs_approval=needs_approval)
    rules = {effect: [rule for rule in listed if rule != "none"] for effect, listed in rules.items()}
    changed = write(key, policy.set_policy, order=order, deploys=deploys, **rules)
    _say_if_unchanged(changed.changed)
    show(changed, as_json, _policy)


@delivery_app.command()
def report(
    stage: Annotated[Stage, typer.Argument(metavar="merged|live", help="Where the work has got to.")],
    commits: Annotated[
        list[str] | None, option("--commit", metavar="SHA", help="Its commit. Repeatable.")
    ] = None,
    prs: Annotated[
        list[str] | None, option("--pr", metavar="URL|N", help="Its pull request. Repeatable.")
    ] = None,
    merge_commit: Annotated[
        str | None, option(metavar="SHA", help="The commit that it was merged as.")
    ] = None,
    key: Key = None,
    as_json: JsonFlag = False,
) -> None:
    """Move forward the done tasks that carry these commits or pull requests."""
    signal = given(commits=commits, pull_requests=prs, merge_commit=merge_commit)
    moved = write(key, delivery.report_delivery, stage, **signal)
    if not moved:
        terminal.say(f"Nothing changed: no done task that carries those has yet to be {stage}.")
    show(moved, as_json, lambda _: task_text.task_table(moved, None))


@delivery_app.command("list")
def list_deliveries(
    stage: Annotated[list[Stage] | None, option(help="At this stage. Repeatable.")] = None,
    limit: Limit = None,
    cursor: tasks.Cursor = None,
    as_json: JsonFlag = False,
) -> None:
    """List the done tasks that have a delivery, latest first."""
    tasks.show_page({"stage": stage or list(Stage)}, limit, cursor, as_json, "No deliveries.")


def _say_if_unchanged(changed: bool) -> None:
    if not changed:
        terminal.say("Nothing changed: it is like that already.")


def _gates(listed: Sequence[gates.Gate]) -> None:
    rows: list[list[Cell]] = [[(gate.name, "bold"), " ".join(gate.kinds)] for gate in listed]
    terminal.table(["GATE", "EVIDENCE"], rows, "No gates. Define one: commission gate set NAME KIND...")


def _fields(listed: Sequence[field_values.Field]) -> None:
    rows: list[list[Cell]] = [
        [
            (each.key, "bold"),
            each.name,
            each.type + (", retired" if each.retired_at else ""),
            ", ".join(each.options),
        ]
        for each in listed
    ]
    terminal.table(["KEY", "NAME", "TYPE", "OPTIONS"], rows, "No custom fields.")


def _policy(shown: policy.Policy) -> None:
    facts = {
        "order": shown.order,
        "human only": " ".join(shown.human_only) or "none",
        "needs approval": " ".join(shown.needs_approval) or "none",
        "deploys": "yes" if shown.deploys else "no",
    }
    terminal.lines(terminal.OUT, [[(f"{name:<16}", "dim"), fact] for name, fact in facts.items()])
