"""Keeping git's hooks, which all worktrees share, from leading into one workspace.

A tool such as `pre-commit install` writes the path of the workspace's virtualenv into a shared hook. Every other
checkout would then run that workspace's code, and could not commit once it is gone. So such a hook is moved to
a folder that only the workspace uses, and the shared one is put back.
"""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from commission.workspace.contract import Result
from commission.workspace.git import worktree_config
from commission.workspace.job import Job
from commission.workspace.state import files
from commission.workspace.state.records import FOLDER_PREFIX, Repository

_LONGEST_SCRIPT = 1 << 16
_SETTING = "core.hooksPath"
# In the admin folder: the workspace's own hooks, and a mark that it runs a command which may install some.
_OWN, _RUNNING = "commission-hooks", "commission-may-install"
_EVENTS = """applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit prepare-commit-msg commit-msg
    post-commit pre-rebase post-checkout post-merge pre-push post-rewrite pre-auto-gc reference-transaction"""
_WORKSPACE_IN_PATH = re.compile(rf"/({FOLDER_PREFIX}[0-9a-f]{{8}})/".encode())
# Seconds after which an installer is taken to have finished with a hook's file.
_SETTLED = 0.2
_MOST_WAITS = 10


def save(job: Job) -> None:
    """Keep a copy of each shared hook that leads into no workspace, and put back one whose workspace is gone."""
    repository = job.workspace.repository
    folder, copies = Path(repository.git_dir, "hooks"), Path(repository.git_dir, "commission", "hooks")
    if _hooks_in(folder) == _hooks_in(copies):
        return
    _await_installers(job)
    with repository.lock():
        copies.mkdir(exist_ok=True)
        shared, saved = _hooks_in(folder), _hooks_in(copies)
        for name in saved.keys() - shared.keys():
            (copies / name).unlink()
        leads_to = {name: found[1] for name in shared if (found := _WORKSPACE_IN_PATH.search(shared[name]))}
        for name, content in shared.items():
            if (
                content != saved.get(name)
                and name.removesuffix(".legacy") not in leads_to
                and name not in leads_to
            ):
                _replace(folder / name, copies / name)
        for name, workspace_id in leads_to.items():
            if not Path(repository.git_dir, "worktrees", os.fsdecode(workspace_id)).is_dir():
                _put_back(repository, name)


def _await_installers(job: Job) -> None:
    """Wait, if another workspace runs a command, until no shared hook may be half written."""
    git_dir = Path(job.workspace.repository.git_dir)
    for _ in range(_MOST_WAITS):
        if not any(git_dir.glob(f"worktrees/*/{_RUNNING}")):
            return
        signatures = map(files.signature, (git_dir / "hooks", *git_dir.glob("hooks/*")))
        age = time.time() - max((each[-1] for each in signatures if each), default=0) / 1e9
        if age >= _SETTLED:
            return
        time.sleep(_SETTLED - max(age, 0))


def prepare(job: Job) -> Result:
    save(job)
    if (setting := _shared_setting(job)) != job.recall("hooks-path"):
        job.remember("hooks-path", setting)
    return Result(quiet=True)


def undo(job: Job) -> None:
    """Put back what an agent has changed."""
    _take_out(job)
    _put_back_setting(job, job.recall("hooks-path"))


@contextmanager
def guarded(job: Job) -> Iterator[None]:
    """Run a command that may install git's hooks. It sees the shared ones: some tools refuse to install elsewhere."""
    workspace, on_tick = job.workspace, job.on_tick
    link = Path(workspace.admin, worktree_config.HOOKS_LINK)
    in_use = os.readlink(link) if link.is_symlink() else None
    if in_use:
        _use(job, None)
    save(job)
    before, started = _shared_setting(job), time.time()
    config, running = Path(workspace.repository.git_dir, "config"), Path(workspace.admin, _RUNNING)
    checked = files.signature(config)

    def tick() -> None:
        nonlocal checked, in_use
        # The command may go on for minutes, and people commit in the main checkout meanwhile.
        _take_out(job, min_age=_SETTLED)
        now = files.signature(config)
        if now != checked and now and time.time() - now[-1] / 1e9 >= _SETTLED:
            checked, in_use = now, _put_back_setting(job, before) or in_use
        if on_tick:
            on_tick()

    job.on_tick = tick
    running.touch()
    try:
        yield
    finally:
        job.on_tick = on_tick
        running.unlink(missing_ok=True)
        # Another workspace's installer may be writing the very hook that is about to be taken out.
        _await_installers(job)
        _take_out(job)
        _copy_overwritten(job, started)
        own = Path(workspace.admin, _OWN)
        if own.is_dir():
            # A link that leads nowhere is no hook to git, until someone adds the shared one.
            for name in {*_EVENTS.split(), *os.listdir(f"{workspace.repository.git_dir}/hooks")} - {
                *os.listdir(own)
            }:
                (own / name).symlink_to(f"../../../hooks/{name}")
        if folder := _put_back_setting(job, before) or in_use or (_OWN if own.is_dir() else None):
            _use(job, folder)


def _take_out(job: Job, min_age: float = 0.0) -> None:
    """Make each shared hook that leads into the workspace the workspace's own, and put the saved one in its place."""
    workspace, repository = job.workspace, job.workspace.repository
    shared, own = Path(repository.git_dir, "hooks"), Path(workspace.admin, _OWN)
    mark = f"/{workspace.id}".encode()
    if not any(mark in content for content in _hooks_in(shared).values()):
        return
    with repository.lock():
        present = _hooks_in(shared)
        for name in (name for name, content in present.items() if mark in content):
            if min_age and time.time() - (shared / name).lstat().st_ctime < min_age:
                continue
            if os.path.isdir(workspace.admin):
                own.mkdir(exist_ok=True)
                _replace(shared / name, own / name)
                if (shared / name).is_symlink():
                    # A relative link would lead elsewhere from the other folder.
                    (own / name).unlink()
                    (own / name).symlink_to(os.path.normpath(shared.resolve() / os.readlink(shared / name)))
            _put_back(repository, name, own if own.is_dir() else None)


def _put_back(repository: Repository, name: str, own: Path | None = None) -> None:
    """Put the saved hook in a shared one's place. What the installer has moved aside goes to the folder `own`."""
    shared, copies = Path(repository.git_dir, "hooks"), repository.own("hooks")
    _replace(copies / name, shared / name)
    # pre-commit moves aside a hook that it finds, and runs it from there.
    legacy = f"{name}.legacy"
    if own and os.path.lexists(shared / legacy) and not os.path.lexists(copies / legacy):
        _replace(shared / legacy, own / legacy)
        (shared / legacy).unlink()


def _copy_overwritten(job: Job, since: float) -> None:
    """Give the workspace the hooks that others have installed since that time, which may have overwritten its own."""
    workspace, git_dir = job.workspace, Path(job.workspace.repository.git_dir)
    own = Path(workspace.admin, _OWN)
    others = [each for each in git_dir.glob(f"worktrees/{FOLDER_PREFIX}*/{_OWN}") if each != own]
    for folder in (git_dir / "hooks", *others):
        for name, content in _hooks_in(folder).items():
            theirs = _WORKSPACE_IN_PATH.search(content)
            if not theirs or _WORKSPACE_IN_PATH.search(_hooks_in(own).get(name, b"")):
                continue
            with suppress(FileNotFoundError):
                if (folder / name).lstat().st_ctime >= since - _SETTLED:
                    ours = content.replace(theirs[0], f"/{workspace.id}/".encode())
                    own.mkdir(exist_ok=True)
                    (own / name).unlink(missing_ok=True)
                    if (folder / name).is_symlink():
                        (own / name).symlink_to(os.path.normpath(folder.resolve() / os.fsdecode(ours)))
                    else:
                        (own / name).write_bytes(ours)
                        (own / name).chmod(0o755)


def _put_back_setting(job: Job, before: str | None) -> str | None:
    """Put back `core.hooksPath` if it now names a folder that only the workspace has. Return that folder."""
    after = _shared_setting(job)
    if not after or after == before or not _is_only_in_workspace(job, after):
        return None
    with job.workspace.repository.lock():
        job.main_git.run("config", "--local", *((_SETTING, before) if before else ("--unset-all", _SETTING)))
    return str(job.workspace.folder / after)


def _shared_setting(job: Job) -> str | None:
    config = Path(job.workspace.repository.git_dir, "config")
    if not config.exists() or b"hookspath" not in config.read_bytes().lower():
        return None
    return job.main_git.maybe("config", "--file", str(config), _SETTING)


def _is_only_in_workspace(job: Job, folder: str) -> bool:
    in_workspace, in_main = job.workspace.folder / folder, Path(job.workspace.repository.root, folder)
    return job.workspace.contains(os.path.realpath(in_workspace)) and (
        in_main == in_workspace or (in_workspace.exists() and not in_main.exists())
    )


def _use(job: Job, folder: str | None) -> None:
    """Have git take the workspace's hooks from this folder, or with None from the shared one."""
    link = Path(job.workspace.admin, worktree_config.HOOKS_LINK)
    link.unlink(missing_ok=True)
    if folder:
        link.symlink_to(folder)
    worktree_config.update(job.main_git, job.workspace)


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
    if os.path.lexists(source):
        aside = target.with_name(f".{os.urandom(4).hex()}.sample")
        files.copy(source, aside)
        aside.replace(target)
    else:
        target.unlink(missing_ok=True)
