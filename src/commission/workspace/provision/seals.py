"""A spare's seal: the time at which it was finished. One that has changed since is not handed out.

Looking at every file takes long, so the seal is also noted as a position in the spare's journal. Without that note
the files are looked at here.
"""

import json
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import PurePosixPath

from commission.workspace.contract import Provider
from commission.workspace.git import unsaved_work
from commission.workspace.job import Job
from commission.workspace.provision import chain
from commission.workspace.state import changes, files, journal
from commission.workspace.state.journal import Journal, Position

# Beside a journal: a seal, and the position up to which the spare is known to be unchanged since.
_NOTE = "seal"
_SEALED_INDEX = "commission.sealed-index"
# Seconds to wait for the daemon to catch up: in `up`, and in the daemon, where nobody is kept waiting.
_PATIENCE, _DAEMONS_PATIENCE = 0.1, 5.0


def prepare_spare(job: Job, steps: Sequence[Provider]) -> None:
    """Build a spare, or bring it up to date, and seal it."""
    is_edited = bool(job.workspace.born_ns) and not is_unbroken(job)
    before = job.recall("sealed-contents")
    chain.prepare(job, steps, afresh=is_edited)
    contents = _contents(job)
    # A spare that needed no change keeps its seal, so that an edit made meanwhile still breaks it.
    if contents == before:
        return
    has_only_moved = before is not None and contents[1:] == before[1:]
    if has_only_moved and not _has_changed_only(job, job.recall("moved") or ()):
        chain.prepare(job, steps, afresh=True)
    _seal(job)


def is_unbroken(job: Job) -> bool:
    workspace = job.workspace
    if not workspace.sealed_ns or not workspace.intact or unsaved_work.under_way(os.listdir(workspace.admin)):
        return False
    # A `git status` rewrites the index too, and changes no entry.
    is_rewritten = files.signature(f"{workspace.admin}/index") != job.recall("index")
    if is_rewritten and _index_entries(job, "index") != _index_entries(job, _SEALED_INDEX):
        return False
    return _has_changed_only(job, ())


def note_index(job: Job) -> None:
    """Note that the index, as it is now, has the entries that it was sealed with."""
    job.remember("index", files.signature(f"{job.workspace.admin}/index"))


def vouch(tree: Journal, sealed_ns: int) -> None:
    """In the daemon, note the seal of a spare that was not yet watched when it was sealed, if it is unbroken."""
    if tree.since(_noted(tree, sealed_ns)) is None and tree.catch_up(_DAEMONS_PATIENCE):
        position = tree.position()
        if not changes.any_below(tree.tree, sealed_ns, skipped=[f"{tree.tree}/.git"]):
            _note(tree, sealed_ns, position)


def _contents(job: Job) -> list[object]:
    workspace = job.workspace
    memos = [files.signature(job.memo(name)) for name in ("setup", "include")]
    return [workspace.commit, workspace.born_ns, job.fingerprints, memos]


def _seal(job: Job) -> None:
    admin = job.workspace.admin
    job.remember("sealed-contents", _contents(job))
    note_index(job)
    with suppress(FileNotFoundError):
        os.unlink(f"{admin}/{_SEALED_INDEX}")
    files.copy(f"{admin}/index", f"{admin}/{_SEALED_INDEX}")
    tree = _journal(job)
    position = tree.position() if tree.catch_up(_PATIENCE) else None
    job.update(sealed_ns=unsaved_work.stamp(job.workspace))
    _note(tree, job.workspace.sealed_ns, position)


def _has_changed_only(job: Job, paths: Iterable[str]) -> bool:
    """Whether nothing has changed since the seal but these files, and the folders that they lie in."""
    workspace, tree = job.workspace, _journal(job)
    allowed = {str(each) for path in paths for each in (path, *PurePosixPath(path).parents)}
    position = _noted(tree, workspace.sealed_ns)
    touched = tree.since(position) if position and tree.catch_up(_PATIENCE) else None
    if touched is not None and touched <= allowed:
        return True
    changed = changes.below(workspace.path, workspace.sealed_ns, skipped=[f"{workspace.path}/.git"])
    return all(os.path.relpath(path, workspace.path) in allowed for path in changed)


def _journal(job: Job) -> Journal:
    return Journal.of(journal.folder_of(job.home), job.workspace.path)


def _note(tree: Journal, sealed_ns: int, position: Position | None) -> None:
    with suppress(OSError):
        if position:
            files.publish(tree.folder / _NOTE, json.dumps([sealed_ns, position]).encode())


def _noted(tree: Journal, sealed_ns: int) -> Position | None:
    try:
        noted_ns, position = json.loads((tree.folder / _NOTE).read_bytes())
    except (OSError, ValueError):
        return None
    return position if noted_ns == sealed_ns else None


def _index_entries(job: Job, name: str) -> bytes:
    git = job.git.setting(GIT_INDEX_FILE=f"{job.workspace.admin}/{name}")
    return git.attempt("ls-files", "-v", "--stage", "-z")[1]
