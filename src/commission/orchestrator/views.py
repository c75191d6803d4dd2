"""Workspaces as callers see them."""

import hashlib
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache

from commission import core
from commission.core import Claim, Status, Task
from commission.orchestrator.session import Session
from commission.refusal import Code, Refusal, command
from commission.workspace import bases, environment, logfile, lookups, processes, services, statuses
from commission.workspace.conflicts import Conflict, find_conflicts, has_changes
from commission.workspace.job import log_path
from commission.workspace.records import Phase, Repository, Workspace
from commission.workspace.services import ServiceView


@dataclass(frozen=True)
class AgentView:
    pid: int


@dataclass(frozen=True)
class View:
    task: str
    title: str
    status: Status
    claim: Claim | None
    path: str
    branch: str
    base: str
    ports: dict[str, int]
    warm: bool
    env_files: tuple[str, ...]
    env_keys: tuple[str, ...]
    agent: AgentView | None
    services: list[ServiceView]


@dataclass(frozen=True)
class Listed(View):
    # None where git cannot tell.
    changed: int | None
    ahead: int | None
    behind: int | None
    conflicts: list[Conflict]


def slug(task: Task) -> str:
    """Lower-case letters and digits only, which suits SQL and host names alike. Unique across stores."""
    letters = re.sub(r"[^a-z0-9]", "", task.id.lower())[-32:]
    digest = hashlib.sha256(f"{task.id} {task.created_at.isoformat()}".encode()).hexdigest()
    return f"{'' if letters[:1].isalpha() else 't'}{letters}x{digest[:6]}"


def find(session: Session, task_id: str | None) -> Workspace:
    """The task's workspace, with the claim that is live now. Its own hooks may ask while it comes up."""
    task = core.show(session, session.task_id(task_id))
    workspace = session.state.for_task(task.id)
    if workspace is None:
        raise no_workspace(task)
    return replace(workspace, claim=task.claim.id, actor=task.claim.actor) if task.claim else workspace


def standing(session: Session, task_id: str | None) -> Workspace:
    """The same, if it is ready."""
    workspace = find(session, task_id)
    if workspace.phase is not Phase.READY:
        raise no_workspace(core.show(session, workspace.task))
    return workspace


def usable(session: Session, task_id: str | None) -> Workspace:
    workspace = find(session, task_id)
    if workspace.phase is Phase.READY:
        require_intact(workspace)
    return workspace


def require_intact(workspace: Workspace) -> None:
    if workspace.intact:
        return
    if not os.path.isdir(workspace.repository.git_dir):
        raise repository_gone(workspace.repository)
    if workspace.deleted:
        what, words = "was deleted; its commits are on its branch", ["up", workspace.task]
    else:
        what, words = "is out of reach, or git no longer knows it", ["down", workspace.task, "--force"]
    raise Refusal(Code.DAMAGED, f"{workspace.path} {what}", hint=command("workspace", *words))


def repository_gone(repository: Repository) -> Refusal:
    message = f"the repository {repository.root} is gone. If it has moved, run the hint in its new place"
    return Refusal(Code.NO_REPOSITORY, message, hint=command("doctor", "--fix"))


def no_workspace(task: Task) -> Refusal:
    hint = command("workspace", "list") if task.status.finished else command("workspace", "up", task.id)
    return Refusal(Code.NO_WORKSPACE, f"{task.id} has no workspace", hint=hint)


def view(session: Session, workspace: Workspace, tree: processes.Tree | None = None) -> View:
    task = core.show(session, workspace.task)
    process = workspace.agent and workspace.agent.process
    return View(
        task=task.id,
        title=task.title,
        status=task.status,
        claim=task.claim,
        path=workspace.path,
        branch=workspace.branch,
        base=bases.short(workspace.base),
        ports=workspace.ports,
        warm=workspace.warm,
        env_files=workspace.env_files,
        env_keys=workspace.env_keys,
        agent=AgentView(process.pid) if process and process.alive else None,
        services=services.describe(workspace, tree or processes.Tree()),
    )


def in_scope(session: Session, workspace: Workspace) -> bool:
    return session.location is None or workspace.repository.git_dir == session.location.git_dir


def listing(session: Session) -> list[Listed]:
    """The workspaces of the caller's project, or outside a repository all of them. Oldest first."""
    workspaces, heads, found = _surveyed(session, lambda each: in_scope(session, each))
    clashes = _conflicts(session, workspaces, heads, found)
    current, distance = cache(bases.current), cache(lookups.ahead_behind)
    tree = processes.Tree()
    rows = []
    for workspace, head, status in zip(workspaces, heads, found, strict=True):
        git_dir = workspace.repository.git_dir
        base = current(git_dir, workspace.base)
        ahead, behind = distance(git_dir, head, base.commit) if head and base else (None, None)
        rows.append(
            Listed(
                **vars(view(session, workspace, tree)),
                changed=len(status.lines) if status else None,
                ahead=ahead,
                behind=behind,
                conflicts=[each for each in clashes if workspace.task in each.tasks],
            )
        )
    return rows


def conflicts(session: Session, of: Workspace | None = None) -> list[Conflict]:
    """The conflicts among the workspaces that `listing` has, or those of one."""
    if of and not has_changes(session.home, of):
        return []
    surveyed = _surveyed(
        session, lambda each: each.repository == of.repository if of else in_scope(session, each)
    )
    return [each for each in _conflicts(session, *surveyed) if of is None or of.task in each.tasks]


def _surveyed(
    session: Session, wanted: Callable[[Workspace], bool]
) -> tuple[list[Workspace], list[str | None], list[statuses.Status | None]]:
    ready = (each for each in session.state.all().values() if each.phase is Phase.READY and wanted(each))
    workspaces = sorted(ready, key=lambda each: each.since)
    heads = [lookups.head(each.repository.git_dir, each.id) for each in workspaces]
    return workspaces, heads, statuses.of(session.home, workspaces, heads)


def _conflicts(
    session: Session,
    workspaces: list[Workspace],
    heads: list[str | None],
    found: list[statuses.Status | None],
) -> list[Conflict]:
    standings = core.standings(session, [each.task for each in workspaces])
    dropped = {task for task, each in standings.items() if each.status is Status.CANCELLED}
    live = [None if each.task in dropped else head for each, head in zip(workspaces, heads, strict=True)]
    return find_conflicts(session.home, workspaces, live, found)


def variables(session: Session, task_id: str | None) -> dict[str, str | None]:
    """Commission's own variables, and the names of the env files' with no value."""
    workspace = find(session, task_id)
    ours = environment.own_variables(session.home, workspace)
    ours |= {
        name: value
        for name, value in environment.plugin_variables(workspace).items()
        if name not in workspace.env_keys
    }
    return {**ours, **dict.fromkeys(name for name in workspace.env_keys if name not in ours)}


def log(
    session: Session, task_id: str | None, service: str | None = None, *, follow: bool = False
) -> Iterator[bytes]:
    """The masked output of the task's hooks, agents and services, or of one service. It outlasts `down`."""
    task = core.show(session, session.task_id(task_id))
    path = log_path(session.home, task.id)

    def growing() -> bool:
        workspace = session.state.for_task(task.id) if follow else None
        if workspace is None:
            return False
        if service is not None:
            return service in workspace.services and workspace.services[service].running
        return workspace.in_flux or bool(workspace.agent and workspace.agent.alive)

    if service is None:
        yield from logfile.read(path, growing)
    for name, each in logfile.of_services(path).items():
        if service is None and not follow:
            yield f"==> service {name} <==\n".encode()
            yield from logfile.read(each)
    if service is not None:
        workspace = session.state.for_task(task.id)
        if service not in {*logfile.of_services(path), *(workspace.services if workspace else ())}:
            hint = command("workspace", "logs", task.id)
            raise Refusal(Code.NOT_FOUND, f"{task.id} has no log of a service {service!r}", hint=hint)
        yield from logfile.read(log_path(session.home, task.id, service), growing)
