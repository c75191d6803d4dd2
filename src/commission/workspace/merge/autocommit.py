"""Committing what an agent left uncommitted, and nothing that was there before its run.

At the start of a run, each uncommitted file is noted as foreign, unless the last run left it so. A copy of it is
kept in the worktree's admin folder, so that the agent's own change to such a file can be told from the rest.
"""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from commission.refusal import Code, Refusal, task_command
from commission.text.wording import first_few, listed
from commission.workspace import plugins
from commission.workspace.config.known_secrets import KnownSecrets
from commission.workspace.git import merge_tree, status_cache, unsaved_work
from commission.workspace.git.command import Git, nul_ended
from commission.workspace.job import Job
from commission.workspace.merge import secret_scan
from commission.workspace.state import files

_MOST_NAMED = 50
# Beyond these, a foreign file gets no copy. It is then left out whatever the agent does to it.
_MOST_COPIES, _LARGEST_COPY = 500, 8 << 20
_FROM_STDIN = ("--pathspec-from-file=-", "--pathspec-file-nul")


@dataclass(frozen=True)
class Leftovers:
    """A workspace's uncommitted paths, by whose work they are."""

    own: list[str] = field(default_factory=list)
    # Tracked files that were changed before the run and again in it, each with only the second change.
    separated: dict[str, bytes] = field(default_factory=dict)
    foreign: list[str] = field(default_factory=list)

    @property
    def swept(self) -> list[str]:
        return sorted([*self.own, *self.separated])


def note_start(job: Job) -> None:
    """Record which uncommitted files are not the work of the agent that is about to start."""
    ended, known = job.recall("run-ended") or {}, job.recall("foreign") or {}
    foreign = {}
    for path, signature in _uncommitted(job).items():
        if ended.get(path) != signature:
            foreign[path] = signature
            _keep_copy(job, path, possible=len(foreign) <= _MOST_COPIES)
        elif path in known:
            foreign[path] = known[path]
    job.remember("foreign", foreign)
    job.remember("run-open", True)


def note_end(job: Job) -> None:
    """Record the uncommitted files as a run has left them, so that the next run can take them over."""
    if job.recall("run-open"):
        job.remember("run-ended", _uncommitted(job))
        job.remember("run-open", False)


def commit(job: Job, known: KnownSecrets, fork: str, title: str, *, timeout: float) -> Leftovers:
    """Commit the agent's own uncommitted work, through git's hooks. Refuse work that could not be shipped."""
    workspace = job.workspace
    found = unsaved_work.find(job.git, workspace, plugins.installed().disposables)
    if found.pending:
        raise _refusal(
            job, f"the workspace was left in a state that cannot be merged: {'; '.join(found.pending)}"
        )
    leftovers = _sort(job) if found.unsaved else Leftovers()
    if nested := [path for path in leftovers.own if path.endswith("/")]:
        raise _refusal(
            job,
            f"{listed(nested, _MOST_NAMED)}: a git repository of its own, whose files would not be committed."
            " Make it a submodule, or remove its .git folder",
        )
    inside = tuple(f"{path}/" for path in found.submodules if path in leftovers.own)
    if unsaved := [path for path in (*found.changed, *found.untracked) if path.startswith(inside)]:
        raise _refusal(job, f"{listed(unsaved, _MOST_NAMED)}: not committed in a submodule")
    _require_no_secret(job, known, fork, leftovers)
    if leftovers.swept:
        _commit(job, leftovers, title, timeout)
    return leftovers


def _uncommitted(job: Job) -> dict[str, files.Signature]:
    status = status_cache.fresh(job.workspace)
    return {path: files.signature(job.workspace.folder / path) for path in (status.paths if status else ())}


def _copy_of(job: Job, path: str) -> Path:
    return Path(job.workspace.admin, "commission-foreign", hashlib.sha256(os.fsencode(path)).hexdigest())


def _keep_copy(job: Job, path: str, *, possible: bool) -> None:
    copy, source = _copy_of(job, path), job.workspace.folder / path
    copy.unlink(missing_ok=True)
    if possible and _is_small_file(source):
        copy.parent.mkdir(mode=0o700, exist_ok=True)
        files.copy(source, copy)


def _is_small_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink() and path.stat().st_size <= _LARGEST_COPY


def _sort(job: Job) -> Leftovers:
    before, leftovers = job.recall("foreign") or {}, Leftovers()
    for path, signature in _uncommitted(job).items():
        copy, present = _copy_of(job, path), job.workspace.folder / path
        if path not in before or (signature and not before[path]):
            leftovers.own.append(path)
        elif (
            signature == before[path]
            or not copy.exists()
            or not _is_small_file(present)
            or (old := copy.read_bytes()) == (new := present.read_bytes())
        ):
            leftovers.foreign.append(path)
        elif set(old.split()).isdisjoint(new.split()):
            leftovers.own.append(path)
        elif (own_change := _separate(job, path)) is not None:
            leftovers.separated[path] = own_change
        else:
            leftovers.foreign.append(path)
    return leftovers


def _separate(job: Job, path: str) -> bytes | None:
    """The committed file with only the changes that were made to it during the run. None if it is not tracked."""
    code, committed, _ = job.git.attempt("cat-file", "--filters", f"HEAD:{path}")
    if code != 0:
        return None
    with tempfile.NamedTemporaryFile() as file:
        file.write(committed)
        file.flush()
        code, merged, _ = job.git.attempt(
            "merge-file", "-p", file.name, str(_copy_of(job, path)), f"./{path}"
        )
    if code != 0:
        raise _refusal(
            job,
            f"{path} had uncommitted changes before this run, and yours cannot be told from those."
            " Commit what is yours",
        )
    return merged


def _stage(git: Git, leftovers: Leftovers) -> None:
    """Make `git`'s index differ from HEAD by just the agent's own work."""
    literal = git.setting(GIT_LITERAL_PATHSPECS="1")
    if leftovers.foreign:
        literal.run("reset", "--quiet", *_FROM_STDIN, feed=nul_ended(leftovers.foreign))
    git.run("update-index", "--add", "--remove", "--replace", "-z", "--stdin", feed=nul_ended(leftovers.own))
    for path, content in leftovers.separated.items():
        mode = literal.text("ls-tree", "HEAD", "--", path).partition(" ")[0]
        blob = git.text("hash-object", "-w", "--stdin", f"--path={path}", feed=content)
        git.run("update-index", "--add", "--cacheinfo", mode, blob, path)


@contextmanager
def _index_aside(job: Job, git: Git) -> Iterator[Git]:
    """Yield a `Git` with a copy of the workspace's index. What a person has staged in the real one stays staged."""
    aside = Path(job.workspace.admin, "commission-index")
    Path(f"{aside}.lock").unlink(missing_ok=True)
    shutil.copy2(f"{job.workspace.admin}/index", aside)
    try:
        yield git.setting(GIT_INDEX_FILE=str(aside))
    finally:
        aside.unlink(missing_ok=True)


def _require_no_secret(job: Job, known: KnownSecrets, fork: str, leftovers: Leftovers) -> None:
    if not known.names:
        return
    # Use a scratch object folder, so that the scan itself writes no secret into the repository's objects.
    with merge_tree.scratch_objects(job.git, job.workspace.repository.git_dir) as git:
        tip = "HEAD"
        if leftovers.swept:
            with _index_aside(job, git) as aside:
                _stage(aside, leftovers)
                tip = merge_tree.commit(git, aside.text("write-tree"), "HEAD")
        if leak := secret_scan.find(git, known, fork, tip):
            raise leak.refusal(task_command("workspace diff", job.workspace.task))


def _commit(job: Job, leftovers: Leftovers, title: str, timeout: float) -> None:
    paths = "\n".join(f"- {path}" for path in first_few(leftovers.swept, _MOST_NAMED))
    text = f"{' '.join(title.split())}\n\nLeft uncommitted by the agent of {job.workspace.task}:\n{paths}"
    with _index_aside(job, job.git) as git:
        _stage(git, leftovers)
        # A file can be listed as changed and yet be as it was committed, once git's filters have seen it.
        if git.attempt("diff-index", "--cached", "--quiet", "HEAD")[0] != 0:
            code, out, err = replace(git, hooks=True, timeout=timeout).attempt(
                "commit", "--quiet", "--cleanup=whitespace", "-m", job.mask(text)
            )
            if code != 0:
                raise _refusal(job, f"its uncommitted work could not be committed{job.quote(out + err)}")
    literal = job.git.setting(GIT_LITERAL_PATHSPECS="1")
    literal.run("reset", "--quiet", *_FROM_STDIN, feed=nul_ended(leftovers.swept))


def _refusal(job: Job, message: str) -> Refusal:
    return Refusal(Code.UNSAVED_WORK, message, hint=task_command("workspace diff", job.workspace.task))
