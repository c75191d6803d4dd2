"""Workspaces as callers see them."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from commission import daemon_socket
from commission.core.model.enums import Status
from commission.core.model.records import Claim
from commission.orchestrator.context import lookup
from commission.orchestrator.context.session import Session
from commission.refusal import Refusal
from commission.workspace import plugins, processes
from commission.workspace.config import environment
from commission.workspace.git import bases, lookups, status_cache
from commission.workspace.git.conflicts import Conflict, find_conflicts, has_changes
from commission.workspace.provision import hook_output, services
from commission.workspace.provision.services import ServiceView
from commission.workspace.state import journal
from commission.workspace.state.records import Phase, Workspace

# From this many workspaces on, loading libgit2 is faster than running git: each takes three lookups or more.
_WORTH_LIBGIT2 = 6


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
    # The counts of changed files, and of commits ahead of and behind the base. Each is None if git cannot
    # tell.
    changed: int | None
    ahead: int | None
    behind: int | None
    conflicts: list[Conflict]


def view(session: Session, workspace: Workspace, tree: processes.Tree | None = None) -> View:
    task = session.tasks.show(workspace.task)
    process = workspace.agent and workspace.agent.process
    return View(
        task=task.id,
        title=task.title,
        status=task.status,
        claim=task.claim,
        path=workspace.path,
        branch=session.current(workspace).branch,
        base=bases.short(workspace.base),
        ports=workspace.ports,
        warm=workspace.warm,
        env_files=workspace.env_files,
        env_keys=workspace.env_keys,
        agent=AgentView(process.pid) if process and process.alive else None,
        services=services.describe(workspace, tree or processes.Tree()),
    )


def in_scope(session: Session, workspace: Workspace) -> bool:
    """Whether the workspace belongs to the caller's repository. Outside a repository, every workspace counts."""
    return session.here.location is None or workspace.repository.git_dir == session.here.location.git_dir


def listing(session: Session) -> list[Listed]:
    """List the workspaces of the caller's project, oldest first. Outside a repository, list those of all."""
    workspaces, heads, found = _with_git_state(session, lambda each: in_scope(session, each))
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
                changed=_count_changes(session, workspace, status.paths) if status else None,
                ahead=ahead,
                behind=behind,
                conflicts=[each for each in clashes if workspace.task in each.tasks],
            )
        )
    return rows


def _count_changes(session: Session, workspace: Workspace, paths: list[str]) -> int:
    # A broken config must not stop a list.
    with suppress(Refusal):
        return len(paths and hook_output.without(session.job(workspace), paths))
    return len(paths)


def conflicts(session: Session, of: Workspace | None = None) -> list[Conflict]:
    """List the conflicts among the caller's workspaces, or with `of` only those of that workspace."""
    if of and not has_changes(session.home, of):
        return []
    with_state = _with_git_state(
        session, lambda each: each.repository == of.repository if of else in_scope(session, each)
    )
    return [each for each in _conflicts(session, *with_state) if of is None or of.task in each.tasks]


def _with_git_state(
    session: Session, wanted: Callable[[Workspace], bool]
) -> tuple[list[Workspace], list[str | None], list[status_cache.WorktreeStatus | None]]:
    """Return the wanted workspaces that are ready, oldest first, and the HEAD and git status of each."""
    ready = (each for each in session.state.all().values() if each.phase is Phase.READY and wanted(each))
    workspaces = sorted(ready, key=lambda each: each.since)
    if len(workspaces) >= _WORTH_LIBGIT2:
        lookups.use_libgit2()
    heads = [lookups.head(each.repository.git_dir, each.id) for each in workspaces]
    found = status_cache.of(session.home, workspaces, heads)
    daemon_socket.notify(session.home, (journal.LISTED,))
    return workspaces, heads, found


def _conflicts(
    session: Session,
    workspaces: list[Workspace],
    heads: list[str | None],
    found: list[status_cache.WorktreeStatus | None],
) -> list[Conflict]:
    states = session.tasks.lease_states([each.task for each in workspaces])
    dropped = {task for task, each in states.items() if each.status is Status.CANCELLED}
    live = [None if each.task in dropped else head for each, head in zip(workspaces, heads, strict=True)]
    return find_conflicts(session.home, workspaces, live, found)


def variables(session: Session, task_id: str | None) -> dict[str, str | None]:
    """Return commission's and plugins' variables for a workspace. Those from env files have None for a value."""
    workspace = lookup.find(session, task_id)
    ours = environment.own_variables(session.home, workspace)
    ours |= {
        name: value
        for name, value in environment.plugin_variables(plugins.installed().variables, workspace).items()
        if name not in workspace.env_keys
    }
    return {**ours, **dict.fromkeys(name for name in workspace.env_keys if name not in ours)}
