"""What `down` kept: listing it, bringing it back, and deleting it for good."""

import math
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from urllib.parse import unquote

from commission.core.model import refusals
from commission.core.model.records import Project, Task
from commission.orchestrator.context import drafts, slugs
from commission.orchestrator.context.session import Session
from commission.orchestrator.context.storage import repository_of
from commission.orchestrator.inspect import workspace_views
from commission.orchestrator.lifecycle import recycling, up
from commission.orchestrator.lifecycle.request import Request
from commission.refusal import Code, Refusal, command
from commission.workspace.git.command import Git
from commission.workspace.job import log_path
from commission.workspace.output import logfile
from commission.workspace.provision import kept
from commission.workspace.provision.kept import Kept
from commission.workspace.state.records import Repository


@dataclass(frozen=True)
class KeptView:
    task: str
    name: str
    at: datetime
    path: str
    files: list[str]
    restored: bool


def listing(session: Session) -> list[KeptView]:
    return [_view(session, each) for each in _in_scope(session)]


def restore(session: Session, task_id: str | None, name: str | None = None) -> workspace_views.View:
    """Bring a workspace back as it was at `down`. By default, use the latest kept work not yet restored."""
    task = session.tasks.show(session.here.task_id(task_id))
    _await_sweeps(session, session.tasks.project_of(task.id))
    choices = [each for each in _of(session, task) if name in (None, each.name)]
    if not choices:
        which = "" if name is None else f" under the name {name}"
        raise Refusal(
            Code.NOT_FOUND, f"nothing is kept of {task.id}{which}", hint=command("ws list", "--kept")
        )
    waiting = [each for each in choices if not each.restored(session.home)]
    chosen = (waiting or choices)[-1]
    view = up.up(session, Request(task.id, restore=chosen, even_unclaimed=True))
    chosen.mark_restored(session.home)
    for other in waiting[:-1]:
        session.reporter.note(f"an earlier {other.name} is kept too; --from chooses it")
    return view


def purge(
    session: Session, task_ids: Sequence[str], *, everything: bool = False, older_than: float | None = None
) -> list[KeptView]:
    """Delete what is kept of some tasks, and their logs unless they have a workspace. Their branches stay.

    Without ids, `everything` or `older_than` means all tasks of the project, and those that the store has lost.
    """
    if everything and task_ids:
        raise Refusal(
            Code.USAGE, "name tasks, or give --all, but not both", hint=command("ws purge", "--help")
        )
    before = math.inf if older_than is None else time.time() - older_than
    if task_ids or not (everything or older_than is not None):
        named: Sequence[str | None] = task_ids or [None]
        tasks = [
            session.tasks.authorize(session.here.task_id(each), "purge") for each in dict.fromkeys(named)
        ]
        _await_sweeps(session, *{session.tasks.project_of(task.id) for task in tasks})
        wanted = {slugs.of(task.id, task.created_at) for task in tasks}
        found = [each for each in kept.every(session.home) if each.workspace.slug in wanted]
        logged = [task.id for task in tasks]
    else:
        refusals.require_human(session.actor, "purge in bulk", command("ws list", "--kept"))
        _await_sweeps(session, *session.tasks.all_projects())
        found = _in_scope(session)
        logged = [task for task in _tasks_with_logs(session) if _is_in_scope(session, task)]
    found = [each for each in found if each.at < before]
    logs = {task: log_path(session.home, task) for task in logged if not session.state.for_task(task)}
    logs = {
        task: path for task, path in logs.items() if os.path.exists(path) and os.path.getmtime(path) < before
    }

    names: dict[str, list[str]] = {task: [] for task in logs}
    for each in found:
        names.setdefault(each.workspace.task, []).append(each.name)
    for task in session.tasks.lease_states(list(names)):
        session.tasks.record_purge(task, names[task])
    purged = [_view(session, each) for each in found]
    kept.discard(session.home, *found)
    _delete_refs(session, found)
    for path in logs.values():
        logfile.remove_all(path)
    return purged


def _delete_refs(session: Session, purged: list[Kept]) -> None:
    commands: dict[Repository, list[str]] = {}
    known = session.tasks.lease_states([each.workspace.task for each in purged])
    for each in (each for each in purged if each.unsaved):
        task, repository = each.workspace.task, each.workspace.repository
        # The repository may have moved since.
        if task in known and not os.path.isdir(repository.git_dir):
            repository = repository_of(session.tasks.project_of(task))
        commands.setdefault(repository, []).append(f"delete {each.ref}\n")
    for repository, lines in commands.items():
        if os.path.isdir(repository.git_dir):
            Git().of(repository).run("update-ref", "--stdin", feed="".join(lines).encode())


def _await_sweeps(session: Session, *projects: Project) -> None:
    for project in projects:
        # If the repository is gone or its config is broken, `down` has not run there either.
        with suppress(Refusal):
            recycling.await_all(session, repository_of(project))
            kept.await_sweeps(drafts.new(session, project).path)


def _in_scope(session: Session) -> list[Kept]:
    return [each for each in kept.every(session.home) if _is_in_scope(session, each.workspace.task, each)]


def _is_in_scope(session: Session, task: str, work: Kept | None = None) -> bool:
    """Whether a task is of the caller's project, or the caller is in none."""
    location = session.here.location
    if location is None or (work and work.workspace.repository.git_dir == location.git_dir):
        return True
    # A task is unknown if the store was deleted or put back to an earlier copy.
    is_known = task in session.tasks.lease_states([task])
    return is_known and session.tasks.project_of(task).git_dir == location.git_dir


def _tasks_with_logs(session: Session) -> list[str]:
    names = os.listdir(os.path.dirname(log_path(session.home, "any")))
    tasks = (unquote(name.removesuffix(".log")) for name in names if name.endswith(".log"))
    return list(session.tasks.lease_states(list(tasks)))


def _of(session: Session, task: Task) -> list[Kept]:
    slug = slugs.of(task.id, task.created_at)
    return [each for each in kept.every(session.home) if each.workspace.slug == slug]


def _view(session: Session, each: Kept) -> KeptView:
    home = session.home
    at = datetime.fromtimestamp(each.at, UTC)
    files = each.listed(home, "paths")
    return KeptView(each.workspace.task, each.name, at, str(each.folder(home)), files, each.restored(home))
