"""Keeping git's hooks, which all worktrees share, from leading into one workspace.

A tool such as `pre-commit install` writes the path of the workspace's virtualenv into a shared hook. Every other
checkout would then run that workspace's code, and could not commit once it is gone. So such a hook is moved to
a folder that only the workspace uses, and the shared one is put back.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from commission.workspace.contract import Result
from commission.workspace.git import worktree_config
from commission.workspace.job import Job
from commission.workspace.state import files
from commission.workspace.state.records import FOLDER_PREFIX, Repository

_LONGEST_SCRIPT = 1 << 16
_SETTING = "core.hooksPath"


def save(job: Job) -> Result:
    """Keep a copy of each shared hook that leads into no workspace."""
    repository = job.workspace.repository
    folder = Path(repository.git_dir, "commission", "hooks")
    shared, saved = _hooks_in(Path(repository.git_dir, "hooks")), _hooks_in(folder)
    if shared != saved:
        with repository.lock():
            folder.mkdir(exist_ok=True)
            shared = _hooks_in(Path(repository.git_dir, "hooks"))
            for name in saved.keys() - shared.keys():
                (folder / name).unlink(missing_ok=True)
            for name, content in shared.items():
                if content != saved.get(name) and not _leads_into_any(repository, content):
                    _replace(Path(repository.git_dir, "hooks", name), folder / name)
    return Result(quiet=True)


def put_back(job: Job) -> None:
    """Make each shared hook that leads into the workspace the workspace's own, and put the saved one in its place."""
    workspace, repository = job.workspace, job.workspace.repository
    shared, own = Path(repository.git_dir, "hooks"), Path(workspace.admin, "commission-hooks")
    mark = f"/{workspace.id}".encode()
    if not any(mark in content for content in _hooks_in(shared).values()):
        return
    with repository.lock():
        present = _hooks_in(shared)
        for name in (name for name, content in present.items() if mark in content):
            if os.path.isdir(workspace.admin):
                own.mkdir(exist_ok=True)
                _replace(shared / name, own / name)
            _replace(repository.own("hooks") / name, shared / name)
            # pre-commit moves aside a hook that it finds, and runs it from there.
            legacy = f"{name}.legacy"
            if own.is_dir() and legacy in present and not os.path.lexists(repository.own("hooks") / legacy):
                _replace(shared / legacy, own / legacy)
                (shared / legacy).unlink()
    if own.is_dir():
        for name in set(os.listdir(shared)) - set(os.listdir(own)):
            (own / name).symlink_to(f"../../../hooks/{name}")
        _use(job, own.name)


@contextmanager
def guarded(job: Job) -> Iterator[None]:
    """Run a command that may install git's hooks. It sees the shared ones: some tools refuse to install elsewhere."""
    link = Path(job.workspace.admin, worktree_config.HOOKS_LINK)
    own = os.readlink(link) if link.is_symlink() else None
    if own:
        _use(job, None)
    save(job)
    before = _shared_setting(job)
    try:
        yield
    finally:
        if own:
            _use(job, own)
        put_back(job)
        if (after := _shared_setting(job)) and after != before and _is_only_in_workspace(job, after):
            with job.workspace.repository.lock():
                job.main_git.run(
                    "config", "--local", *((_SETTING, before) if before else ("--unset-all", _SETTING))
                )
            _use(job, str(job.workspace.folder / after))


def _shared_setting(job: Job) -> str | None:
    config = Path(job.workspace.repository.git_dir, "config")
    if b"hookspath" not in config.read_bytes().lower():
        return None
    return job.main_git.maybe("config", "--file", str(config), _SETTING)


def _is_only_in_workspace(job: Job, folder: str) -> bool:
    in_workspace, in_main = job.workspace.folder / folder, Path(job.workspace.repository.root, folder)
    return job.workspace.contains(os.path.realpath(in_workspace)) and (
        in_main == in_workspace or not in_main.exists()
    )


def _use(job: Job, folder: str | None) -> None:
    """Have git take the workspace's hooks from this folder, or with None from the shared one."""
    link = Path(job.workspace.admin, worktree_config.HOOKS_LINK)
    link.unlink(missing_ok=True)
    if folder:
        link.symlink_to(folder)
    worktree_config.update(job.main_git, job.workspace)


def _leads_into_any(repository: Repository, content: bytes) -> bool:
    admins = Path(repository.git_dir).glob(f"worktrees/{FOLDER_PREFIX}*")
    return any(f"/{admin.name}".encode() in content for admin in admins)


def _hooks_in(folder: Path) -> dict[str, bytes]:
    """Each hook's text, or its target if it is a symlink."""
    found = {}
    for name in os.listdir(folder) if folder.is_dir() else ():
        try:
            if name.endswith(".sample"):
                continue
            if (folder / name).is_symlink():
                found[name] = os.readlink(os.fsencode(folder / name))
            elif (folder / name).is_file():
                with (folder / name).open("rb") as file:
                    found[name] = file.read(_LONGEST_SCRIPT)
        except OSError:
            continue  # Some tool is replacing it.
    return found


def _replace(source: Path, target: Path) -> None:
    """Make `target` a copy of `source`, or remove it if there is no source."""
    target.unlink(missing_ok=True)
    if os.path.lexists(source):
        files.copy(source, target)
