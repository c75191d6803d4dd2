"""A spare's seal: the time at which it was finished. One that has changed since is not handed out.

Looking at every file takes long, so the daemon does it ahead of time, and leaves a mark that the next file event
removes. Without that mark the files are looked at here.
"""

import hashlib
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from commission.host import daemon_control
from commission.workspace.contract import Provider
from commission.workspace.git import status_cache, unsaved_work
from commission.workspace.job import Job
from commission.workspace.provision import chain
from commission.workspace.state import changes, files

# In the daemon's folder for a worktree: that mark, and one that the daemon makes when the `.git` file is touched.
UNBROKEN, CAUGHT_UP = "unbroken", "caught-up"
# Seconds to wait for the daemon to catch up: in `up`, and in the daemon, where nobody is kept waiting.
_PATIENCE, _DAEMONS_PATIENCE = 0.1, 5.0


def prepare_spare(job: Job, steps: Sequence[Provider]) -> None:
    """Build a spare, or bring it up to date, and seal it."""
    is_edited = bool(job.workspace.born_ns) and not is_unbroken(job)
    before = job.recall("sealed-contents")
    chain.prepare(job, steps, afresh=is_edited)
    workspace = job.workspace
    memos = [files.signature(f"{workspace.admin}/commission-{name}.json") for name in ("setup", "include")]
    contents = [workspace.born_ns, workspace.commit, job.fingerprints, memos]
    # A spare that needed no change keeps its seal, so that an edit made meanwhile still breaks it.
    if contents == before:
        return
    job.remember("sealed-contents", contents)
    job.remember("sealed-index", [files.signature(f"{workspace.admin}/index"), _index_entries(job)])
    job.update(sealed_ns=unsaved_work.stamp(workspace))
    if before and before[0] == workspace.born_ns:
        # The daemon has watched this folder all along, so it need not look at each file again.
        _mark(_marks_of(job), workspace.path, job.workspace.sealed_ns, _PATIENCE, look=False)


def is_unbroken(job: Job) -> bool:
    workspace = job.workspace
    if not workspace.sealed_ns or not workspace.intact:
        return False
    signature, entries = job.recall("sealed-index") or (None, None)
    # A `git status` rewrites the index too, and changes no entry.
    is_rewritten = files.signature(f"{workspace.admin}/index") not in (signature, job.recall("index"))
    if (is_rewritten and _index_entries(job) != entries) or unsaved_work.under_way(
        os.listdir(workspace.admin)
    ):
        return False
    marks = _marks_of(job)
    if _is_marked(marks) and _catch_up(marks, workspace.path, _PATIENCE) and _is_marked(marks):
        return True
    return not _has_changed(workspace.path, workspace.sealed_ns)


def vouch(marks: Path, path: str, sealed_ns: int) -> None:
    """In the daemon, mark a spare that it watches as unbroken, if it is."""
    _mark(marks, path, sealed_ns, _DAEMONS_PATIENCE, look=True)


def _mark(marks: Path, path: str, sealed_ns: int, patience: float, *, look: bool) -> None:
    if _catch_up(marks, path, patience) and not _is_marked(marks):
        # An event from here on unlinks the file, so the answer is then never read.
        with suppress(OSError), (marks / UNBROKEN).open("w") as mark:
            mark.write("" if look and _has_changed(path, sealed_ns) else "yes")


def _marks_of(job: Job) -> Path:
    return status_cache.cache_folder(job.home, daemon_control.identity(job.home)) / job.workspace.id


def _index_entries(job: Job) -> str:
    return hashlib.sha256(job.git.attempt("ls-files", "-v", "--stage", "-z")[1]).hexdigest()


def _is_marked(marks: Path) -> bool:
    return any(size > 0 for size in files.signature(marks / UNBROKEN)[1:2])


def _has_changed(path: str, sealed_ns: int) -> bool:
    return changes.any_below(path, sealed_ns, skipped=[f"{path}/.git"])


def _catch_up(marks: Path, path: str, patience: float) -> bool:
    """Wait until the daemon has seen all events so far. They come in order, so cause one more and wait for that."""
    deadline = time.monotonic() + patience
    try:
        (marks / CAUGHT_UP).unlink(missing_ok=True)
        os.utime(f"{path}/.git")
    except OSError:
        return False
    while not (marks / CAUGHT_UP).exists():
        if time.monotonic() > deadline or not marks.exists():
            return False
        time.sleep(patience / 1000)
    return True
