"""Telling a fleet's agent's uncommitted work from what hooks or a person put into its workspace.

At the start of a run, each uncommitted file is noted as foreign, unless the last run left it so. Copies are kept
in the worktree's admin folder, so that the agent's own part of a file that both have changed can be told apart.
"""

import hashlib
import json
import os
import shutil
import tempfile
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path

from commission.refusal import Code, Refusal, task_command
from commission.workspace.git import status_cache, unsaved_work
from commission.workspace.job import Job
from commission.workspace.provision.hook_output import lies_in
from commission.workspace.state import files
from commission.workspace.state.records import Workspace

# Beyond these, a file gets no copy. If it is foreign, it is then left out whatever the agent does to it.
_MOST_COPIES, _LARGEST_COPY = 500, 8 << 20


@dataclass(frozen=True)
class Leftovers:
    """A workspace's uncommitted paths, by whose work they are."""

    own: list[str] = field(default_factory=list)
    # Files that hold both kinds of changes, each with its content after only the agent's.
    separated: dict[str, bytes] = field(default_factory=dict)
    foreign: list[str] = field(default_factory=list)

    @property
    def swept(self) -> list[str]:
        return sorted([*self.own, *self.separated])


@dataclass
class _Record:
    # The signatures of the foreign files, and of all uncommitted files as the last run left them.
    foreign: dict[str, files.Signature] = field(default_factory=dict)
    ended: dict[str, files.Signature] = field(default_factory=dict)
    # What git ignored at the start of the latest run. The agent may stop it from doing so.
    ignored: list[str] = field(default_factory=list)
    # When each run began and, unless it goes on, ended, by the file system's clock.
    runs: list[list[int]] = field(default_factory=list)

    @property
    def is_running(self) -> bool:
        return bool(self.runs) and len(self.runs[-1]) == 1

    @cached_property
    def identities(self) -> set[tuple[int, ...]]:
        """The foreign files' signatures, without the one part that changes when a file is moved."""
        return {tuple(signature[:-1]) for signature in self.foreign.values()}

    @cached_property
    def ignored_places(self) -> set[str]:
        return set(self.ignored)

    def has_written(self, signature: files.Signature) -> bool:
        """Whether a file was last changed during a run."""
        changed_ns = signature[-1]
        return any(changed_ns >= start and (not end or changed_ns < end[0]) for start, *end in self.runs)


def note_start(job: Job) -> dict[str, files.Signature]:
    """Record which uncommitted files are not the work of the agent that is about to start. Return them all."""
    workspace, record = job.workspace, _read(job.workspace)
    lines = job.git.paths("status", "--porcelain", "-z", "--no-renames", "-uall", "--ignored=matching")
    present = _signatures(workspace, [line[3:] for line in lines if not line.startswith("!!")])
    foreign = {}
    for path, signature in present.items():
        if record.ended.get(path) != signature:
            foreign[path] = signature
            _keep_copy(workspace, "before", path, possible=len(foreign) <= _MOST_COPIES)
        elif path in record.foreign:
            foreign[path] = record.foreign[path]
    record.foreign, record.ignored = (
        foreign,
        [line[3:].rstrip("/") for line in lines if line.startswith("!!")],
    )
    if not record.is_running:
        record.runs.append([unsaved_work.stamp(workspace)])
    _write(workspace, record)
    return present


def note_end(job: Job, *, is_clean: bool) -> None:
    """Record the uncommitted files as a run has left them, so that the next run can take its own over.

    `is_clean` says that the caller has just found none.
    """
    workspace, record = job.workspace, _read(job.workspace)
    if not record.is_running:
        return
    record.ended = {} if is_clean else uncommitted(workspace)
    for path in [
        path for path, signature in record.ended.items() if _came_from_elsewhere(record, path, signature)
    ]:
        record.foreign[path] = record.ended[path]
    # What has been committed or taken back since an earlier run is no longer the agent's part of any file.
    wanted = {_copy_of(workspace, "own", path) for path in record.ended}
    for copy in set(Path(workspace.admin, "commission-own").glob("*")) - wanted:
        copy.unlink()
    for number, path in enumerate(path for path in record.ended if path not in record.foreign):
        _keep_copy(workspace, "own", path, possible=number < _MOST_COPIES)
    record.runs[-1].append(unsaved_work.stamp(workspace))
    _write(workspace, record)


def note_committed(workspace: Workspace) -> None:
    """Record that the agent's part of every file is now in HEAD."""
    shutil.rmtree(Path(workspace.admin, "commission-own"), ignore_errors=True)


def without_foreign(workspace: Workspace, paths: list[str]) -> list[str]:
    """Those of a workspace's uncommitted paths that are not foreign files, still as they were."""
    foreign = _read(workspace).foreign
    return [
        path
        for path in paths
        if path not in foreign or foreign[path] != files.signature(workspace.folder / path)
    ]


def uncommitted(workspace: Workspace) -> dict[str, files.Signature]:
    """The signature of each file that git lists as changed or untracked."""
    status = status_cache.fresh(workspace)
    return _signatures(workspace, status.paths if status else [])


def sort(job: Job) -> Leftovers:
    workspace, record, leftovers = job.workspace, _read(job.workspace), Leftovers()
    for path, signature in uncommitted(workspace).items():
        if _came_from_elsewhere(record, path, signature):
            leftovers.foreign.append(path)
        elif path not in record.foreign or _was_written_anew(workspace, record, path, signature):
            leftovers.own.append(path)
        elif (own_part := _own_part(job, path)) is not None:
            leftovers.separated[path] = own_part
        else:
            leftovers.foreign.append(path)
    return leftovers


def _came_from_elsewhere(record: _Record, path: str, signature: files.Signature) -> bool:
    """Whether a file that was not noted as foreign is: because it has been moved, or is no longer ignored."""
    if path in record.foreign or not signature:
        return False
    if tuple(signature[:-1]) in record.identities:
        return True
    return not record.has_written(signature) and lies_in(path.rstrip("/"), record.ignored_places)


def _was_written_anew(workspace: Workspace, record: _Record, path: str, signature: files.Signature) -> bool:
    """Whether nothing is left of what a foreign file held."""
    before, present = _copy_of(workspace, "before", path), workspace.folder / path
    if signature == record.foreign[path]:
        return False
    if signature and not record.foreign[path]:
        return True
    if not before.exists() or not _is_small_file(present):
        return False
    old, new = before.read_bytes(), present.read_bytes()
    return old != new and set(old.split()).isdisjoint(new.split())


def _own_part(job: Job, path: str) -> bytes | None:
    """A foreign file as it would be with only the agent's changes. None if it has none that can be committed."""
    workspace = job.workspace
    before, own = _copy_of(workspace, "before", path), _copy_of(workspace, "own", path)
    if not before.exists() or not _is_small_file(workspace.folder / path):
        return None
    if before.read_bytes() == (workspace.folder / path).read_bytes():
        return own.read_bytes() if own.exists() else None
    # The agent's part so far is what an earlier run left of the file, or else what is committed.
    if own.exists():
        start = own.read_bytes()
    else:
        code, start, _ = job.git.attempt("cat-file", "--filters", f"HEAD:{path}")
        if code != 0:
            return None
    with tempfile.NamedTemporaryFile() as file:
        file.write(start)
        file.flush()
        code, merged, _ = job.git.attempt("merge-file", "-p", file.name, str(before), f"./{path}")
    if code != 0:
        raise Refusal(
            Code.UNSAVED_WORK,
            f"{path} had uncommitted changes before this run, which yours overlap. Commit what is yours",
            hint=task_command("workspace diff", workspace.task),
        )
    return merged


def _signatures(workspace: Workspace, paths: list[str]) -> dict[str, files.Signature]:
    return {path: files.signature(workspace.folder / path) for path in paths}


def _copy_of(workspace: Workspace, kind: str, path: str) -> Path:
    """Where the copy of a file is: as it was `before` a run, or as the agent's `own` run left it."""
    return Path(workspace.admin, f"commission-{kind}", hashlib.sha256(os.fsencode(path)).hexdigest())


def _keep_copy(workspace: Workspace, kind: str, path: str, *, possible: bool) -> None:
    copy, source = _copy_of(workspace, kind, path), workspace.folder / path
    copy.unlink(missing_ok=True)
    if possible and _is_small_file(source):
        copy.parent.mkdir(mode=0o700, exist_ok=True)
        files.copy(source, copy)


def _is_small_file(path: Path) -> bool:
    return (
        os.access(path, os.R_OK)
        and path.is_file()
        and not path.is_symlink()
        and path.stat().st_size <= _LARGEST_COPY
    )


def _read(workspace: Workspace) -> _Record:
    try:
        return _Record(**json.loads(Path(workspace.admin, "commission-authorship.json").read_bytes()))
    except (FileNotFoundError, ValueError):
        return _Record()


def _write(workspace: Workspace, record: _Record) -> None:
    files.publish(Path(workspace.admin, "commission-authorship.json"), json.dumps(asdict(record)).encode())
