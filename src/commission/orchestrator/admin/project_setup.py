"""`init` and `trust`."""

import json
import os
import shlex
from dataclasses import dataclass
from pathlib import Path

from commission.core.model import refusals
from commission.orchestrator.context.session import Session
from commission.refusal import Code, Refusal, command
from commission.workspace.config import detect, trust
from commission.workspace.git import places
from commission.workspace.state.records import CONFIG_FILE


@dataclass(frozen=True)
class Initialised:
    project: str
    prefix: str
    config: str
    written: bool


def init(session: Session, prefix: str | None = None) -> Initialised:
    """Register the project, and write a config unless it has one."""
    repository = session.repository()
    path = Path(repository.root, CONFIG_FILE)
    if repository.bare:
        raise Refusal(
            Code.INVALID,
            f"a bare repository has no checkout to write to: commit {CONFIG_FILE} to its default branch",
            hint=shlex.join(["git", "-C", repository.git_dir, "worktree", "list"]),
        )
    session.configs.of(repository)
    fresh = not path.exists()
    # Detect before registering, so that nothing is registered if git cannot list the repository's files.
    proposed = detect.workspace_section(repository) if fresh else None
    if prefix is None:
        project = session.tasks.own_project()
    else:
        _adopt(session, prefix)
        project = session.tasks.set_prefix(prefix)
    if fresh:
        named = {"project": project.name} | ({} if prefix is None else {"prefix": prefix})
        path.write_text(json.dumps({**named, "workspace": proposed}, indent=2) + "\n")
        session.configs.forget()
    return Initialised(project.name, project.prefix, str(path), fresh)


def _adopt(session: Session, prefix: str) -> None:
    """Attach the project with this prefix to the current repository, if the project's own repository is gone.

    That happens when a backup is restored on another machine. A repository that already has a project adopts
    none.
    """
    repository = session.repository()
    for project in () if session.tasks.registered_project() else session.tasks.all_projects():
        if project.prefix == prefix and not os.path.isdir(project.git_dir):
            session.tasks.move_project(project, repository.git_dir, repository.root)
            places.mark_place(repository.git_dir)
            session.reporter.note(
                f"the tasks of {project.root}, which is not here, now belong to this repository"
            )


def untrusted(session: Session) -> list[str]:
    """Return the commands in the repository's config that no person has trusted yet."""
    repository = session.repository()
    return trust.untrusted(session.home, repository, trust.commands(session.configs.of(repository)))


def require_person(session: Session) -> None:
    refusals.require_human(session.actor, "trust a config", command("trust"))


def grant(session: Session) -> list[str]:
    """Trust the commands that the config had when this session first read it."""
    require_person(session)
    repository = session.repository()
    lines = trust.commands(session.configs.of(repository))
    trust.grant(session.home, repository, lines)
    return lines
