"""`init` and `trust`."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from commission.core.model import refusals
from commission.orchestrator.context.session import Session
from commission.refusal import Code, Refusal, command
from commission.workspace.config import config_edits, detect, trust
from commission.workspace.config.proposal import Gap
from commission.workspace.git import places
from commission.workspace.state.records import CONFIG_FILE


@dataclass(frozen=True)
class Initialised:
    project: str
    prefix: str
    config: str
    written: bool
    # What the config lacked, in the shape of its `workspace` section. Unless `written`, it still does.
    proposed: dict[str, Any]
    # The same, as a line for each command and env file.
    summary: list[str]
    not_found: list[Gap]


def init(session: Session, prefix: str | None = None, *, add: bool = False) -> Initialised:
    """Register the project, and write a config unless it has one. With `add`, add to one what it lacks.

    That is not the default, because the user may have taken a hook out, and a new command stops `up` until it is
    trusted.
    """
    repository = session.repository()
    path = Path(repository.root, CONFIG_FILE)
    if repository.bare:
        raise Refusal(
            Code.INVALID,
            f"a bare repository has no checkout to write to: commit {CONFIG_FILE} to its default branch",
            hint=shlex.join(["git", "-C", repository.git_dir, "worktree", "list"]),
        )
    config = session.configs.of(repository)
    fresh = not path.exists()
    # Detect before registering, so that nothing is registered if git cannot list the repository's files.
    proposal = detect.propose(repository, config.workspace)
    proposed = proposal.section()
    if prefix is None:
        project = session.tasks.own_project()
    else:
        _adopt(session, prefix)
        project = session.tasks.set_prefix(prefix)
    written = fresh or (add and bool(proposed))
    if fresh:
        named = {"project": project.name} | ({} if prefix is None else {"prefix": prefix})
        config_edits.add(path, {**named, "workspace": {"ports": config.workspace.ports, **proposed}})
    elif written:
        config_edits.add(path, {"workspace": proposed})
    session.configs.forget()
    return Initialised(
        project.name, project.prefix, str(path), written, proposed, proposal.lines(), proposal.gaps
    )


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
