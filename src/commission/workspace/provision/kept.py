"""Work that `down` kept: files in a private folder, and commits under `refs/commission/`.

kept/NAME/note.json   the `Kept` record
kept/NAME/files/      changed, untracked and ignored files, as they were at `down`
kept/NAME/paths       what of `files/` to put back, and in `deleted` what to remove; NUL ends each
kept/NAME/output      those of the paths that are probably a build's or a hook's output, and may be evicted
kept/NAME/by-hooks    those of the paths that appeared while a hook ran
kept/NAME/git/        the worktree's admin folder: index, HEAD, a rebase's state, submodules
"""

import json
import os
import re
import shlex
import shutil
import stat
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from pydantic import TypeAdapter

from commission.home import Home
from commission.host import system
from commission.refusal import Code, Refusal
from commission.workspace import plugins
from commission.workspace.config import env_plan
from commission.workspace.git import lookups, merge_tree
from commission.workspace.git.command import Git, nul_ended
from commission.workspace.git.unsaved_work import UnsavedWork
from commission.workspace.job import Job
from commission.workspace.state import files, kept_output, trash
from commission.workspace.state.records import Workspace

_DELETE_WAIT = 60.0
BY_HOOKS = "by-hooks"
# How many names of hooks' files a repository remembers.
_MOST_USUAL = 10_000
# What git ignores in a folder of such a name is probably a build's output, but may be written by hand.
OUTPUT_FOLDERS = ("build", "_build", "dist", "target", "coverage", "htmlcov", ".cache")


@dataclass(frozen=True)
class Kept:
    name: str
    at: float
    workspace: Workspace
    head: str | None
    # The commit of the workspace's branch, which differs from HEAD during a rebase.
    tip: str | None
    # Whether there was unsaved work other than ignored files. If so, `git/` and the ref exist, unless the
    # worktree had lost its admin folder.
    unsaved: bool
    # The submodules that were kept whole. With unsaved work all are, since their commits may exist nowhere
    # else.
    submodules: tuple[str, ...] = ()

    @property
    def ref(self) -> str:
        return f"refs/commission/kept/{self.name}"

    def folder(self, home: Home) -> Path:
        return Path(home.path("kept", self.name))

    def listed(self, home: Home, name: str) -> list[str]:
        return os.fsdecode((self.folder(home) / name).read_bytes()).split("\0")[:-1]

    def restored(self, home: Home) -> bool:
        return (self.folder(home) / "restored").exists()

    def mark_restored(self, home: Home) -> None:
        (self.folder(home) / "restored").touch()


_NOTE = TypeAdapter(Kept)


def describe(workspace: Workspace, found: UnsavedWork) -> Kept:
    git_dir = workspace.repository.git_dir
    return Kept(
        name=f"{workspace.slug}-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}",
        at=time.time(),
        workspace=workspace,
        head=lookups.head(git_dir, workspace.id),
        tip=lookups.resolve(git_dir, f"refs/heads/{workspace.branch}"),
        unsaved=bool(found.unsaved),
        submodules=tuple(found.submodules) if found.unsaved else (),
    )


def keep(job: Job, kept: Kept, found: UnsavedWork) -> None:
    """Save all the unsaved work that was found in a workspace. Only probable output leaves the workspace."""
    workspace = job.workspace
    known = os.path.isdir(workspace.admin)
    aside = unfinished(job.home, workspace)
    shutil.rmtree(aside, ignore_errors=True)
    try:
        (aside / "files").mkdir(parents=True)
        gone = [path for path in found.changed if not _exists(workspace, path)]
        wanted = {*found.changed, *found.untracked, *found.ignored, *kept.submodules} - set(gone)
        paths = sorted(path for path in wanted if wanted.isdisjoint(map(str, Path(path).parents)))
        output = _probable_output(
            job, set(paths).intersection(found.ignored), _usual_output(job, found.by_hooks)
        )
        for path in set(paths).difference(output):
            _link_tree(workspace.folder / path, aside / "files" / path)
        for name, listed in (("paths", paths), ("deleted", gone)):
            _write_to_disk(aside / name, nul_ended(listed))
        if found.by_hooks:
            (aside / BY_HOOKS).write_bytes(nul_ended(found.by_hooks))
        if output:
            (aside / kept_output.LIST).write_bytes(nul_ended(output))
        if kept.unsaved and known:
            _link_tree(Path(workspace.admin), aside / "git")
            _pin(job, kept, aside)
        _write_to_disk(aside / "note.json", _NOTE.dump_json(kept, indent=1, by_alias=True))
        aside.rename(kept.folder(job.home))
        for path in output:
            _move(workspace.folder / path, kept.folder(job.home) / "files" / path)
    except PermissionError as error:
        raise Refusal(
            Code.UNSAVED_WORK,
            f"cannot keep {error.filename}, which you may not read. If another user owns it, as a container "
            "may, take it over or delete it as that user",
            hint=shlex.join(["chmod", "-R", "u+rwX", str(error.filename)]),
        ) from None
    finally:
        shutil.rmtree(aside, ignore_errors=True)


def order_sweep(job: Job, kept: Kept, since_ns: int) -> None:
    """Have what is written to the workspace from that time on added to this kept work, as the folder is deleted."""
    has_output = (kept.folder(job.home) / kept_output.LIST).exists()
    caches = [
        name for name in plugins.installed().disposables if "/" not in name and name not in OUTPUT_FOLDERS
    ]
    # On a full disk the folder is just deleted.
    with suppress(OSError):
        order = {
            "since_ns": since_ns,
            "kept": f"{job.home.private('kept')}/{kept.name}",
            "note": _NOTE.dump_json(kept, indent=1, by_alias=True).decode(),
            "caches": caches,
            "git_dir": job.workspace.repository.git_dir,
            "budget": job.config.kept_output_mb * 10**6 if has_output else None,
        }
        job.remember("sweep", order)


def await_sweeps(*workspace_paths: str) -> None:
    """Wait until all that was written late to removed workspaces beside these has been kept."""
    trash.empty(*{trash.beside(path) for path in workspace_paths}, patience=_DELETE_WAIT)


def unfinished(home: Home, workspace: Workspace) -> Path:
    """Return the temporary folder in which `keep` collects a workspace's files."""
    return Path(home.private("kept"), f".{workspace.id}")


def discard(home: Home, *discarded: Kept) -> None:
    trash_folder = Path(home.path("kept", ".trash"))
    for kept in discarded:
        trash.discard(kept.folder(home), trash_folder)
    trash.empty(trash_folder, patience=_DELETE_WAIT)


def every(home: Home) -> list[Kept]:
    """Return all kept work, oldest first."""
    notes = Path(home.path("kept")).glob("[!.]*/note.json")
    return sorted((_NOTE.validate_json(note.read_bytes()) for note in notes), key=lambda kept: kept.at)


def _write_to_disk(path: Path, data: bytes) -> None:
    """Write a file and fsync it. The workspace is deleted next, so the file must survive a power cut."""
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        system.flush(file.fileno())


def _usual_output(job: Job, by_hooks: list[str]) -> set[str]:
    """Those of the files that appeared while a hook ran that are probably its output.

    Someone else may have written a file meanwhile. So it has to be untracked, and another task's hooks must have left
    one of the same name, apart from any numbers.
    """
    if not by_hooks:
        return set()
    workspace = job.workspace
    untracked = (each for each in by_hooks if not env_plan.tracked(workspace, each))
    kinds = {path: re.sub(r"\d+", "0", path.replace(workspace.slug, "0")) for path in untracked}
    record = workspace.repository.own("hook-output.json")
    with workspace.repository.lock():
        first_left_by: dict[str, str] = {}
        with suppress(FileNotFoundError, ValueError):
            first_left_by = json.loads(record.read_bytes())
        known = dict.fromkeys(kinds.values(), workspace.slug) | first_left_by
        files.publish(record, json.dumps(dict(list(known.items())[:_MOST_USUAL])).encode())
    return {path for path, kind in kinds.items() if known[kind] != workspace.slug}


def _probable_output(job: Job, ignored: set[str], by_hooks: set[str]) -> list[str]:
    workspace = job.workspace

    @cache
    def has_sources(folder: str) -> bool:
        # A file such as `.gitkeep` only holds the folder's place.
        tracked = job.git.paths("--literal-pathspecs", "ls-files", "-z", "--", folder)
        return any(not os.path.basename(path).startswith(".") for path in tracked)

    def is_output(path: str) -> bool:
        folders = [*Path(path).parents, *([Path(path)] if (workspace.folder / path).is_dir() else [])]
        named = (str(folder) for folder in folders if folder.name in OUTPUT_FOLDERS)
        return path not in workspace.env_files and (path in by_hooks or not all(map(has_sources, named)))

    return sorted(filter(is_output, ignored))


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        source.rename(target)
    except OSError:
        # It is on another file system, or read-only.
        _link_tree(source, target)


def _exists(workspace: Workspace, path: str) -> bool:
    # A path below a folder that has become a symlink is gone, whatever exists at the link's target.
    parent = (workspace.folder / path).parent
    return os.path.realpath(parent) == str(parent) and os.path.lexists(workspace.folder / path)


def _link_tree(source: Path, target: Path) -> None:
    """Copy a tree with hard links where possible. They take no time or space, and outlive the originals."""
    target.parent.mkdir(parents=True, exist_ok=True)
    mode = source.lstat().st_mode
    if stat.S_ISDIR(mode):
        target.mkdir(exist_ok=True)
        for name in os.listdir(source):
            _link_tree(source / name, target / name)
        target.chmod(stat.S_IMODE(mode) | 0o700)
    elif (stat.S_ISREG(mode) or stat.S_ISLNK(mode)) and not os.path.lexists(target):
        try:
            os.link(source, target, follow_symlinks=False)
        except (OSError, NotImplementedError):
            files.copy(source, target)


def _pin(job: Job, kept: Kept, aside: Path) -> None:
    """Point the kept ref at one commit that keeps alive every object that the saved admin folder names.

    Its tree is the tracked files as they are on disk. Its parents are HEAD, the index, and a rebase's
    commits.
    """
    workspace = job.workspace
    present = os.path.isdir(workspace.path)
    git = job.git.at(workspace.path if present else "/").setting(GIT_DIR=workspace.admin)
    scratch = git.setting(GIT_INDEX_FILE=str(aside / "index"))
    entries = [line for line in git.paths("ls-files", "--stage", "-z") if line.split("\t")[0].endswith(" 0")]
    scratch.paths("update-index", "-z", "--index-info", feed=entries)
    tree = scratch.text("write-tree", "--missing-ok")
    staged = merge_tree.commit(git, tree, kept.head, message="Staged changes")
    if present and os.path.exists(f"{workspace.admin}/index"):
        shutil.copy2(f"{workspace.admin}/index", aside / "index")
        # If a filter fails, `files/` still has every byte.
        if scratch.setting(GIT_WORK_TREE=workspace.path).maybe("add", "--update") is not None:
            tree = scratch.maybe("write-tree", "--missing-ok") or tree
    (aside / "index").unlink(missing_ok=True)
    parents = [kept.head, staged, kept.tip, *_named_commits(git, aside / "git")]
    git.run(
        "update-ref",
        kept.ref,
        merge_tree.commit(git, tree, *parents, message=f"Unsaved work of {workspace.task}"),
    )


def _named_commits(git: Git, admin: Path) -> list[str]:
    patterns = ("*_HEAD", "*AUTOSTASH", "rebase-*/*", "sequencer/*", "refs/*/*")
    texts = (
        path.read_bytes()[: 1 << 20] for pattern in patterns for path in admin.glob(pattern) if path.is_file()
    )
    names = {name for text in texts for name in re.findall(rb"\b[0-9a-f]{40}(?:[0-9a-f]{24})?\b", text)}
    answers = git.text("cat-file", "--batch-check", feed=b"".join(name + b"\n" for name in names))
    commits = [line.split()[0] for line in answers.splitlines() if line.split()[1] == "commit"]
    return git.text("merge-base", "--independent", *commits).split() if commits else []
