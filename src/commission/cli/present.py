"""Workspaces, as people read them."""

import os
import shlex
import time
from collections.abc import Sequence

from commission import durations
from commission.cli import render, terminal
from commission.cli.terminal import OUT, Cell
from commission.orchestrator import views
from commission.orchestrator.down import Removed
from commission.orchestrator.keepsakes import KeptView
from commission.refusal import command


def ready(view: views.View, started: float) -> None:
    agent = f", with its agent as pid {view.agent.pid}" if view.agent else ""
    terminal.say((view.task, "bold"), f" is ready in {durations.spell(time.monotonic() - started)}{agent}")
    path(view)


def path(view: views.View) -> None:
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
            (command("workspace", "restore", gone.task), "bold"),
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


def _workspace_table(listed: Sequence[views.Listed]) -> None:
    rows: list[list[Cell]] = [
        [
            (each.task, "bold"),
            render.status(each.status),
            ("?" if each.changed is None else str(each.changed), "yellow" if each.changed else "dim"),
            "?" if each.ahead is None else f"+{each.ahead} -{each.behind}",
            " ".join(f"{name}:{port}" for name, port in each.ports.items()),
            (str(each.agent.pid), "green") if each.agent else ("-", "dim"),
            render.holder(each.claim) or ("-", "dim"),
            each.title,
        ]
        for each in listed
    ]
    header = ["TASK", "STATUS", "CHANGED", "COMMITS", "PORTS", "AGENT", "HELD BY", "TITLE"]
    terminal.table(header, rows, "No workspaces. Make one: commission workspace up --new TITLE")


def overview(listed: Sequence[views.Listed], kept: Sequence[KeptView]) -> None:
    _workspace_table(listed)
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


def service(view: views.View, name: str, changed: bool) -> None:
    running = next((each for each in view.services if each.name == name), None)
    state = "is stopped" if running is None else f"runs at {running.url}" if running.url else "runs"
    terminal.line(OUT, (name, "bold"), f" {state}", "" if changed else " already")
