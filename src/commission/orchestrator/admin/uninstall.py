"""`uninstall`: remove all that commission has put on this machine, except the store and kept work."""

import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from commission.core.model import refusals
from commission.home import Home
from commission.host import daemon_control
from commission.orchestrator.agents import agent_hooks
from commission.orchestrator.context.session import Session
from commission.orchestrator.context.storage import repository_of
from commission.orchestrator.lifecycle import down, pool, recycling, spares
from commission.orchestrator.supervision import fleet_registry, recovery
from commission.refusal import Code, Refusal, command, task_command
from commission.text.wording import listed
from commission.workspace.git import worktree_config
from commission.workspace.provision import hook_output, kept
from commission.workspace.state import trash, used_trees
from commission.workspace.state.records import Phase, Workspace


@dataclass(frozen=True)
class Removal:
    dry_run: bool
    removed: list[str]
    stays: list[str]


def uninstall(session: Session, *, dry_run: bool = False) -> Removal:
    if not dry_run:
        refusals.require_human(session.actor, "uninstall commission", command("uninstall", "--dry-run"))
    records = list(session.state.all().values())
    workspaces = [each for each in records if each.task]
    if fleets := fleet_registry.living(session.home):
        message = f"a fleet runs, as pid {fleets[0].pid}"
        raise Refusal(Code.AGENT_RUNNING, message, hint=command("fleet", "--stop"))
    _require_saved(session, workspaces)
    removed = [f"the daemon, pid {pid}" for pid in daemon_control.identity(session.home)[:1] if pid]
    removed += [f"the workspace of {each.task}: {each.path}" for each in workspaces]
    removed += [f"{each.label}: {each.path}" for each in records if not each.task]
    removed += [f"commission's hooks in {path}" for path in agent_hooks.installed(session)]
    if not dry_run:
        agent_hooks.remove_all(session)
        _remove(session, workspaces)
    stays = [f"the store: {session.home.db}", "every branch that has commits of its own"]
    stays += [
        f"kept work of {each.workspace.task}: {each.folder(session.home)}"
        for each in kept.every(session.home)
    ]
    return Removal(dry_run, removed, stays)


def _require_saved(session: Session, workspaces: list[Workspace]) -> None:
    obstacles = {}
    for each in workspaces:
        if each.phase is not Phase.READY or (each.agent and each.agent.alive):
            obstacles[each.task] = "something is at work in it"
        elif unsaved := hook_output.find_work(session.job(each)).unsaved:
            obstacles[each.task] = listed(unsaved, 1)
    if obstacles:
        raise Refusal(
            Code.UNSAVED_WORK,
            "some workspaces hold work that is not saved. Commit it, or have it set aside",
            missing=[f"{task}: {reason}" for task, reason in obstacles.items()],
            hint=task_command("workspace down", next(iter(obstacles)), force=True),
        )


def _remove(session: Session, workspaces: list[Workspace]) -> None:
    for each in workspaces:
        down.down(session, each.task)
    daemon_control.stop(session.home)
    trash_folders = {trash.beside(each.path) for each in (*workspaces, *session.state.all().values())}
    for project in session.tasks.all_projects():
        # A refill that was under way ends with the daemon. Taking the pool's lock waits for that.
        with pool.lock(session, project):
            recovery.recover(session)
            recycling.await_all(session, repository_of(project))
            for spare in spares.at_rest(session):
                spares.drop(session, spare.id)
        if os.path.isdir(project.git_dir):
            worktree_config.withdraw(repository_of(project))
    trash.empty(*trash_folders, patience=600)
    _remove_worktree_folders(session.home)


def _remove_worktree_folders(home: Home) -> None:
    """Remove the folders that held worktrees. One that is not empty stays, since it may hold someone's work."""
    folders = [Path(folder) for folder in home.worktree_folders()]
    for project in (project for folder in folders for project in folder.glob("*/")):
        trash.empty(project / ".trash", patience=600)
        with suppress(OSError):
            (project / used_trees.FOLDER).rmdir()
        with suppress(OSError):
            if set(os.listdir(project)) <= {".gitignore", ".trash"}:
                shutil.rmtree(project)
    # A folder that is not beside the store lies in one that all stores share.
    for folder in (*folders, *(folder.parent for folder in folders[:-1])):
        with suppress(OSError):
            folder.rmdir()
