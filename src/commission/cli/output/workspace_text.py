"""Workspaces, as people read them."""

import os
import shlex
import time
from collections.abc import Sequence

from commission.cli.output import task_text, terminal
from commission.cli.output.terminal import OUT, Cell
from commission.core.model.shipping import QueueState
from commission.orchestrator.agents.multiplexing import Window
from commission.orchestrator.inspect import workspace_views
from commission.orchestrator.inspect.queue_view import Queued
from commission.orchestrator.inspect.task_diff import WholeDiff
from commission.orchestrator.lifecycle.down import Removed
from commission.orchestrator.lifecycle.kept_work import KeptView
from commission.orchestrator.shipping.land import Landed
from commission.orchestrator.shipping.submit import Submitted
from commission.orchestrator.shipping.sync import Synced
from commission.refusal import task_command
from commission.text import durations
from commission.workspace.git.conflicts import Conflict


def ready(view: workspace_views.View, started: float) -> None:
    agent = f", with its agent as pid {view.agent.pid}" if view.agent else ""
    terminal.say((view.task, "bold"), f" is ready in {durations.spell(time.monotonic() - started)}{agent}")
    path(view)


def window(opened: Window) -> None:
    terminal.say((opened.task, "bold"), " runs in a window of its own. To see it:")
    terminal.line(OUT, opened.attach)


def path(view: workspace_views.View) -> None:
    if os.isatty(OUT):
        terminal.line(OUT, view.path)
    else:
        terminal.write(OUT, view.path + "\n")


def removed(gone: Removed) -> None:
    if gone.path is None:
        terminal.say(f"Nothing changed: {gone.task} is finished and has no workspace.")
        return
    for name in gone.kept[:20]:
        terminal.say(("  kept ", "dim"), name)
    if gone.kept_in:
        terminal.say(
            f"Kept in {gone.kept_in}. To bring it back: ",
            (task_command("workspace restore", gone.task), "bold"),
        )
    branch = (
        f"the branch {gone.branch} stays" if gone.branch_kept else "its branch had nothing new and is gone"
    )
    terminal.line(OUT, (gone.task, "bold"), f" is down; {branch}")


def exports(variables: dict[str, str | None]) -> None:
    lines = (
        f"# {name} is in an env file\n" if value is None else f"export {name}={shlex.quote(value)}\n"
        for name, value in variables.items()
    )
    terminal.write(OUT, "".join(lines))


def _workspace_table(listed: Sequence[workspace_views.Listed]) -> None:
    rows: list[list[Cell]] = [
        [
            (each.task, "bold"),
            task_text.status(each.status),
            ("?" if each.changed is None else str(each.changed), "yellow" if each.changed else "dim"),
            "?" if each.ahead is None else f"+{each.ahead} -{each.behind}",
            " ".join(f"{name}:{port}" for name, port in each.ports.items()),
            (str(each.agent.pid), "green") if each.agent else ("-", "dim"),
            task_text.holder(each.claim) or ("-", "dim"),
            each.title,
        ]
        for each in listed
    ]
    header = ["TASK", "STATUS", "CHANGED", "COMMITS", "PORTS", "AGENT", "HELD BY", "TITLE"]
    terminal.table(header, rows, "No workspaces. Make one: commission workspace up --new TITLE")


def overview(listed: Sequence[workspace_views.Listed], kept: Sequence[KeptView]) -> None:
    _workspace_table(listed)
    if clashes := [one for each in listed for one in each.conflicts if one.tasks[0] == each.task]:
        terminal.line(OUT)
        conflicts(clashes)
    rows: list[list[Cell]] = [
        [
            (each.task, "bold"),
            one.name,
            ("running", "green") if one.pid else ("restarting", "yellow") if one.running else ("dead", "red"),
            f"{one.cpu:.0f}%",
            f"{one.memory / 1e6:.0f} MB",
            one.url or "",
        ]
        for each in listed
        for one in each.services
    ]
    if rows:
        terminal.line(OUT)
        terminal.table(["TASK", "SERVICE", "STATE", "CPU", "MEMORY", "URL"], rows)
    if kept:
        terminal.line(OUT)
        kept_table(kept)


def kept_table(kept: Sequence[KeptView]) -> None:
    rows: list[list[Cell]] = [
        [(each.task, "bold"), each.name, "yes" if each.restored else "no", " ".join(each.files[:20])]
        for each in kept
    ]
    terminal.table(["TASK", "KEPT AS", "RESTORED", "FILES"], rows, "Nothing is kept.")


def purged(kept: Sequence[KeptView]) -> None:
    for each in kept:
        terminal.line(OUT, "Deleted ", each.name)
    if not kept:
        terminal.say("Nothing was kept.")


def service(view: workspace_views.View, name: str, changed: bool) -> None:
    running = next((each for each in view.services if each.name == name), None)
    state = "is stopped" if running is None else f"runs at {running.url}" if running.url else "runs"
    terminal.line(OUT, (name, "bold"), f" {state}", "" if changed else " already")


def conflicts(found: Sequence[Conflict]) -> None:
    rows: list[list[Cell]] = [
        [(each.tasks[0], "bold"), (each.other_than(each.tasks[0]), "red"), " ".join(each.files[:20])]
        for each in found
    ]
    terminal.table(
        ["TASK", "CONFLICTS WITH", "IN"], rows, "No workspace conflicts with another, or with its base."
    )


def landed(results: Sequence[Landed]) -> None:
    for each in results:
        if each.error:
            terminal.say((each.task, "bold"), " has not landed:")
            terminal.refusal(each.error.refusal())
        elif not each.changed:
            terminal.say(f"Nothing changed: {each.task} has landed already.")
        elif each.commit:
            terminal.line(OUT, (each.task, "bold"), f" landed on {each.base} as {each.commit[:10]}")
        else:
            terminal.line(OUT, (each.task, "bold"), f" is in the queue for {each.base}")


def queue(listed: Sequence[Queued]) -> None:
    rows: list[list[Cell]] = [
        [
            str(each.position),
            (each.task, "bold"),
            (each.state, "red" if each.state is QueueState.BASE_RED else ""),
            each.base,
            task_text.local(each.since),
            each.requested_by,
            each.title,
        ]
        for each in listed
    ]
    terminal.table(
        ["#", "TASK", "STATE", "BASE", "SINCE", "ASKED BY", "TITLE"], rows, "Nothing waits to land."
    )


def submitted(result: Submitted) -> None:
    terminal.say(
        (result.task, "bold"),
        f" is submitted at {result.commit[:10]}, and is {task_text.status(result.status)[0]}",
    )
    if result.url:
        terminal.line(OUT, result.url)


def synced(results: Sequence[Synced]) -> None:
    if not results:
        terminal.say("Nothing changed: no task's branch has been merged.")
    for each in results:
        outcome = f", but {each.problem}" if each.problem else ", and is done"
        terminal.line(OUT, (each.task, "bold"), f" was merged as {each.commit[:10]}{outcome}")
        if each.hint:
            terminal.line(OUT, ("  hint: ", "cyan"), each.hint)


def patch(diff: WholeDiff) -> None:
    if not diff.files:
        terminal.say(f"{diff.task} has changed nothing.")
    elif os.isatty(OUT):
        styles = {"+": "green", "-": "red", "@": "cyan", "d": "bold", "#": "yellow"}
        lines = diff.patch.removesuffix("\n").split("\n")
        terminal.lines(
            OUT, ([(line.removesuffix("\r").expandtabs(), styles.get(line[:1], ""))] for line in lines)
        )
    else:
        terminal.write(OUT, diff.patch.encode(errors="surrogateescape"))


def changed_files(diff: WholeDiff) -> None:
    uncommitted = set(diff.uncommitted)
    rows: list[list[Cell]] = [
        [
            ("binary" if each.added is None else f"+{each.added}", "green"),
            ("" if each.removed is None else f"-{each.removed}", "red"),
            (f"{each.renamed_from} -> {each.path}" if each.renamed_from else each.path)
            + (" (has uncommitted changes)" if each.path in uncommitted else ""),
        ]
        for each in diff.files
    ]
    terminal.table(["ADDED", "REMOVED", "FILE"], rows, f"{diff.task} has changed nothing.")
