"""What `down` kept: listing it, bringing it back, and deleting it for good."""

import os
from dataclasses import dataclass
from datetime import UTC, datetime

from commission.core.model.records import Task
from commission.orchestrator.context import task_branch
from commission.orchestrator.context.session import Session
from commission.orchestrator.context.storage import repository_of
from commission.orchestrator.inspect import workspace_views
from commission.orchestrator.lifecycle import up
from commission.orchestrator.lifecycle.request import Request
from commission.refusal import Code, Refusal, command
from commission.workspace.git.command import Git
from commission.workspace.job import log_path
from commission.workspace.output import logfile
from commission.workspace.provision import kept
from commission.workspace.provision.kept import Kept


@dataclass(frozen=True)
class KeptView:
    task: str
    name: str
    at: datetime
    path: str
    files: list[str]
    restored: bool


def listing(session: Session) -> list[KeptView]:
    project = session.tasks.registered_project()

    def in_scope(each: Kept) -> bool:
        return session.here.location is None or session.tasks.project_of(each.workspace.task) == project

    known = kept.every(session.home)
    # A task is unknown if the store was deleted or put back to an earlier copy.
    return [_view(session, each) for each in known if not _exists(session, each) or in_scope(each)]


def restore(session: Session, task_id: str | None, name: str | None = None) -> workspace_views.View:
    """Bring a workspace back as it was at `down`. By default, use the latest kept work not yet restored."""
    task = session.tasks.show(session.here.task_id(task_id))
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


def purge(session: Session, task_id: str | None) -> list[KeptView]:
    """Delete all that is kept of a task, and its logs unless it has a workspace. Its branch stays."""
    task = session.tasks.authorize(session.here.task_id(task_id), "purge")
    repository = repository_of(session.tasks.project_of(task.id))
    purged, found = [], _of(session, task)
    if found or (os.path.exists(log_path(session.home, task.id)) and not session.state.for_task(task.id)):
        session.tasks.record_purge(task.id, [each.name for each in found])
    for each in found:
        purged.append(_view(session, each))
        kept.discard(session.home, each)
        if os.path.isdir(repository.git_dir):
            Git().of(repository).run("update-ref", "-d", each.ref)
    if not session.state.for_task(task.id):
        logfile.remove_all(log_path(session.home, task.id))
    return purged


def _of(session: Session, task: Task) -> list[Kept]:
    slug = task_branch.slug(task.id, task.created_at)
    return [each for each in kept.every(session.home) if each.workspace.slug == slug]


def _exists(session: Session, each: Kept) -> bool:
    return each.workspace.task in session.tasks.lease_states([each.workspace.task])


def _view(session: Session, each: Kept) -> KeptView:
    home = session.home
    at = datetime.fromtimestamp(each.at, UTC)
    files = each.listed(home, "paths")
    return KeptView(each.workspace.task, each.name, at, str(each.folder(home)), files, each.restored(home))
