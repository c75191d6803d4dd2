"""A repository's known secrets, and keeping them out of the text that callers give to the store."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from commission.orchestrator.context.configs import Configs
from commission.orchestrator.context.storage import Storage
from commission.refusal import Code, Refusal, command
from commission.workspace.config import known_secrets
from commission.workspace.config.known_secrets import KnownSecrets
from commission.workspace.state.records import Repository, Workspace, state_path


def known(
    storage: Storage, configs: Configs, repository: Repository, task: str | None, kept: Iterable[str] = ()
) -> KnownSecrets:
    """The secrets of the caller's environment, of the main checkout's env files, and of the task's own.

    `kept` names more folders with env files: those in which `down` has kept something of the task.
    """
    config = None
    # A broken config is no reason to let a secret through, nor to refuse a note.
    with suppress(Refusal):
        config = configs.if_present(repository)
    env = config.workspace.env if config else None
    names = {file.path for file in (env and env.files) or ()}
    folders, harmless = [repository.root, *kept], []
    for each in _workspaces(storage, repository) if config or _includes_files(repository) else ():
        names.update(each.env_files, each.secret_files)
    if own := _workspace_of(storage, task):
        folders.append(own.path)
        harmless = [own.id, own.task, own.slug, own.path, own.branch]
    return known_secrets.load(folders, names, os.environ, env.public if env else (), harmless)


def texts_in(value: object) -> Iterator[bytes]:
    """Yield all the text in a write's arguments, however deep it lies."""
    waiting = [value]
    while waiting:
        match waiting.pop():
            case str(text):
                yield text.encode(errors="replace")
            case bytes(raw):
                yield raw
            case Mapping() as mapping:
                waiting += [*mapping.keys(), *mapping.values()]
            case list() | tuple() as items:
                waiting += items


def require_untracked(repository: Repository, known: KnownSecrets, found: set[bytes]) -> None:
    """Refuse the secrets that were found in a text, unless the repository's own files hold them too."""
    from commission.workspace.git import search
    from commission.workspace.git.command import Git

    git = Git().of(repository)
    if names := sorted({known.names[form] for form in found if not search.is_in_tree(git, "HEAD", form)}):
        raise Refusal(
            Code.SECRET,
            f"the text holds the value of {', '.join(names)}, and nothing was stored. Name the variable instead."
            " If it is no secret, list it under workspace.env.public in the config",
            missing=names,
            hint=command("--help"),
        )


def _includes_files(repository: Repository) -> bool:
    return os.path.exists(f"{repository.root}/.worktreeinclude")


def _workspaces(storage: Storage, repository: Repository) -> list[Workspace]:
    records = storage.state.all().values() if os.path.exists(state_path(storage.home)) else ()
    return [each for each in records if each.repository == repository]


def _workspace_of(storage: Storage, task: str | None) -> Workspace | None:
    """The task's workspace. The state file is parsed, which loads pydantic, only if it may have one."""
    with suppress(OSError):
        if (
            task
            and f'"task":{json.dumps(task, ensure_ascii=False)}' in Path(state_path(storage.home)).read_text()
        ):
            return storage.state.for_task(task)
    return None
