"""`doctor`: find what is wrong on this machine, and repair what can be repaired."""

import os
import re
import shlex
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from commission import daemon_socket
from commission.host import daemon_control, system
from commission.orchestrator.context import drafts
from commission.orchestrator.context.session import Session
from commission.orchestrator.lifecycle import down, pool_size, spares
from commission.orchestrator.supervision import daemon, leases, recovery
from commission.refusal import Refusal, command, task_command
from commission.workspace import plugins, runner
from commission.workspace.git.command import Git
from commission.workspace.provision import chain, kept
from commission.workspace.state import journal, trash, used_trees
from commission.workspace.state.records import FOLDER_PREFIX, Phase, Workspace

_OLDEST_GIT = (2, 39)
_LOW_DISK = 100 << 20
_FIX = command("doctor", "--fix")


@dataclass(frozen=True)
class Diagnosis:
    check: str
    # ok, problem or fixed
    status: str
    message: str
    hint: str | None = None


@dataclass(frozen=True)
class Checkup:
    ok: bool
    findings: list[Diagnosis]


@dataclass(frozen=True)
class _Problem:
    message: str
    hint: str = _FIX
    repair: Callable[[], object] | None = None


# A check yields a `_Problem` for each thing that is wrong, and a string for each thing that is fine.
_Check = Iterator[_Problem | str]


def examine(session: Session, *, fix: bool = False) -> Checkup:
    checks = (_git, _disk, _store, _state, _repositories, _workspaces, _pool, _agents, _leftovers)
    findings = []
    for check in (*checks, _kept, _config, _plugins, _watches, _daemon):
        name = check.__name__.lstrip("_")
        try:
            findings += [_outcome(name, each, fix) for each in list(check(session))]
        except Refusal as refusal:
            findings.append(Diagnosis(name, "problem", refusal.message, refusal.hint))
        except OSError as error:
            findings.append(Diagnosis(name, "problem", str(error)))
    return Checkup(all(each.status != "problem" for each in findings), findings)


def _outcome(check: str, found: _Problem | str, fix: bool) -> Diagnosis:
    if isinstance(found, str):
        return Diagnosis(check, "ok", found)
    if fix and found.repair:
        try:
            found.repair()
        except Refusal as refusal:
            return Diagnosis(check, "problem", f"{found.message}: {refusal.message}", refusal.hint)
        return Diagnosis(check, "fixed", found.message)
    return Diagnosis(check, "problem", found.message, found.hint)


def _git(_session: Session) -> _Check:
    version = Git().text("--version")
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST_GIT:
        yield _Problem(
            f"{version} is too old: install {_OLDEST_GIT[0]}.{_OLDEST_GIT[1]} or later", "git --version"
        )
    else:
        yield version


def _disk(session: Session) -> _Check:
    folder = next(each for each in Path(session.home.db).parents if each.exists())
    free = shutil.disk_usage(folder).free
    message = f"{_size(free)} free for {session.home.folder}"
    yield _Problem(f"only {message}", shlex.join(["df", "-h", str(folder)])) if free < _LOW_DISK else message


def _store(session: Session) -> _Check:
    if damage := session.tasks.store_damage():
        yield _Problem(
            f"{session.home.db} is damaged: {damage}", shlex.join(["ls", "-l", session.home.folder])
        )
    else:
        yield f"{session.home.db} is whole"


def _state(session: Session) -> _Check:
    state = session.state
    records = state.all()
    damaged = Path(state.path + ".damaged")
    if damaged.exists():
        yield _Problem(f"{state.path} was damaged, and has been rebuilt from git", repair=damaged.unlink)
    orphans = {each.id: each for each in state.orphans()}
    for each in orphans.values():
        message = f"{each.path} is of a {each.task} that an earlier store had"
        if each.folder.exists():
            hint = shlex.join(["git", "-C", each.repository.root, "worktree", "remove", each.path])
            yield _Problem(f"{message}. It may hold work, so it is yours to remove", hint)
        else:
            yield _Problem(f"{message}, and is gone", repair=partial(_forget, session, each))
    for lost in state.mirrored().values():
        if lost.id not in records and lost.id not in orphans and lost.id not in state.all():
            yield _Problem(f"{state.path} lacks {lost.path}", repair=partial(state.readmit, lost.id))
    yield f"{len(records)} records in {state.path}"


def _forget(session: Session, orphan: Workspace) -> None:
    Path(orphan.admin, "commission.json").unlink(missing_ok=True)
    session.state.forget_orphan(orphan.id)


def _repositories(session: Session) -> _Check:
    used = {each.repository.git_dir for each in session.state.all().values() if each.task}
    for project in session.tasks.all_projects():
        if project.git_dir in used and not os.path.isdir(project.git_dir):
            message = f"{project.root} is gone. If it has moved, run any command in its new place"
            yield _Problem(message, command("workspace list"))


def _workspaces(session: Session) -> _Check:
    records = list(session.state.all().values())
    for each in records:
        name = each.label
        if recovery.abandoned(session, each):
            yield _Problem(f"{name} was left half done", repair=partial(recovery.clear_up, session, each.id))
        elif each.phase is Phase.SPARE and not each.intact:
            yield _Problem(
                f"the spare {each.path} is not whole", repair=partial(spares.drop, session, each.id)
            )
        elif each.phase is Phase.READY and each.deleted:
            repair = partial(down.down, session, each.task, force=True)
            yield _Problem(f"the folder of {name} was deleted: {each.path}", repair=repair)
        elif each.phase is Phase.READY and not each.intact and os.path.isdir(each.repository.git_dir):
            hint = task_command("workspace down", each.task, force=True)
            yield _Problem(f"{each.path} is out of reach, or git no longer knows it", hint)
    folders = [each.path for each in records if each.task]
    yield f"workspaces: {len(folders)}, using {_size(_disk_use(*folders))}"


def _pool(session: Session) -> _Check:
    untaken = [each for each in session.state.all().values() if not each.task and not each.claim]
    if verifiers := [each.path for each in untaken if each.verifier]:
        yield f"verifiers: {len(verifiers)}, using {_size(_disk_use(*verifiers))}"
    pooled = [each for each in untaken if not each.verifier]
    if not pooled:
        yield "spares: 0"
    for project in sorted({each.project for each in pooled}):
        own = [each for each in pooled if each.project == project]
        size = _size(_disk_use(*(each.path for each in own), *map(used_trees.path_for, own)))
        recycled = sum(each.recycled for each in own)
        yield f"spares of {project}: {len(own)} ({recycled} recycled), using {size}"
        if pool_size.is_disk_short(own[0], margin=pool_size.GROWTH_MARGIN):
            yield f"the disk is short, so the pool of {project} does not grow"


def _agents(session: Session) -> _Check:
    for each in leases.to_reap(session):
        repair = partial(leases.reap, session, each.id)
        yield _Problem(f"the agent of {each.task} has ended or lost its task", repair=repair)


def _leftovers(session: Session) -> _Check:
    records = session.state.all().values()
    own_parents = [parent for folder in session.home.worktree_folders() for parent in Path(folder).glob("*")]
    parents = {*own_parents, *(each.folder.parent for each in records)}
    for folder in (*parents, Path(session.home.path("kept"))):
        if any((trash_folder := folder / ".trash").glob("*")):
            yield _Problem(
                f"{trash_folder} is not empty yet", repair=partial(trash.empty, trash_folder, patience=600)
            )
    for used in (each for parent in own_parents for each in used_trees.listed(parent)):
        if not any(used.name in (each.id, each.successor) for each in session.state.all().values()):
            yield _Problem(
                f"no record knows the used tree {used}", repair=partial(used_trees.discard_at, used)
            )
    for folder in (each for parent in own_parents for each in parent.glob(f"{FOLDER_PREFIX}*")):
        is_orphan = any(each.id == folder.name for each in session.state.orphans())
        if folder.name not in session.state.all() and not is_orphan and folder.exists():
            message = f"no record knows {folder}. It may hold work, so it is yours to delete"
            yield _Problem(message, shlex.join(["ls", "-A", str(folder)]))


def _kept(session: Session) -> _Check:
    for each in kept.every(session.home):
        size = _size(_disk_use(str(each.folder(session.home))))
        yield f"{each.workspace.task} has {size} kept as {each.name}"


def _config(session: Session) -> _Check:
    if session.here.location:
        repository = session.repository()
        session.configs.trusted(repository)
        if project := session.tasks.registered_project():
            chain.plan(session.job(drafts.new(session, project)))
        yield f"{repository.root} is ready for workspaces"


def _plugins(_session: Session) -> _Check:
    installed = plugins.installed()
    for name, problem in installed.broken.items():
        yield _Problem(f"the plugin {name} does not load: {problem}", "pip list")
    yield f"providers: {', '.join(each.name for each in installed.providers)}"


def _watches(session: Session) -> _Check:
    if (limit := system.watch_limit()) is None:
        return
    folders = sum(1 for each in session.state.all().values() if each.task for _ in os.walk(each.path))
    budget = journal.watch_budget()
    message = f"{folders:,} folders to watch; the daemon uses up to {budget:,} of {limit:,} watches"
    if folders > budget and budget < journal.MOST_WATCHES:
        hint = f"sudo sysctl fs.inotify.max_user_watches={2 * journal.MOST_WATCHES}"
        yield _Problem(f"{message}, so `workspace list` asks git for the rest", hint)
    else:
        yield message


def _daemon(session: Session) -> _Check:
    if daemon_control.running(session.home):
        yield f"running as pid {daemon.status(session).pid}"
    elif daemon_socket.allowed() and any(agent.alive for _, agent in leases.with_agents(session).values()):
        yield _Problem("agents run, and no daemon renews their leases", repair=partial(daemon.start, session))
    else:
        yield "not running"


def _disk_use(*folders: str) -> int:
    """Return the bytes that the folders use. A file with several hard links, as uv and pnpm make, counts once."""
    sizes: list[bytes] = []
    if folders:
        runner.run(
            ["du", "-skc", *folders], cwd="/", environ=os.environ, out=sizes.append, err=lambda _: None
        )
    return 1024 * int(b"".join(sizes).split()[-2]) if sizes else 0


def _size(size: float) -> str:
    for unit in ("kB", "MB", "GB"):
        size /= 1000
        if size < 1000 or unit == "GB":
            break
    return f"{size:,.1f} {unit}"
