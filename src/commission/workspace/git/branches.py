"""Naming, finding and retiring the branch of a task."""

import itertools
import json
import os
import re
import shlex
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from commission.refusal import Code, Refusal
from commission.workspace.git import bases, lookups, merge_detection
from commission.workspace.git.command import Git
from commission.workspace.state import files
from commission.workspace.state.records import Repository, Workspace

_NOT_IN_A_REF = re.compile(
    r"[\x00-\x20\x7f~^:?*\[\\]|\.(?=\.|/|$)|@(?=\{|$)|(?<![^/])\.|\.(?=lock(/|$))|^-|(?<=^HEAD)$"
)
# git searches a larger file of packed refs faster than we can read it.
_LARGEST_PACKED_REFS = 1 << 20


@dataclass(frozen=True)
class Branch:
    """A workspace's branch: an existing one, or one that commission creates at `commit` (`made`)."""

    name: str
    commit: str
    made: bool
    base: str = ""
    follows: str = ""
    # Set only for a branch that a removed workspace left behind.
    task: str = ""


def free_name(git: Git, workspace: Workspace, wanted: str) -> str:
    """Return a name for the task's branch: `wanted`, or the nearest name that is valid and not in use."""
    shortened = "/".join(part[:200] for part in wanted.split("/") if part) or workspace.slug
    parts = _NOT_IN_A_REF.sub("_", shortened).split("/")
    folders = ("/".join(parts[:end]) for end in range(1, len(parts)))
    # git cannot create a branch `a/b` while a branch `a` exists.
    clash = any(tip(workspace.repository, folder) for folder in folders)
    stem = ("-" if clash else "/").join(parts)
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(name for name in names if _is_free(git, workspace.repository.git_dir, f"refs/heads/{name}"))


def _is_free(git: Git, git_dir: str, ref: str) -> bool:
    """Whether there is no ref of this name or below it. Usually git's files show that, and it need not be started."""
    packed = Path(git_dir, "packed-refs")
    size = sum(files.signature(packed)[1:2])
    # With reftable, `refs/heads` is a file.
    is_plain = os.path.isdir(f"{git_dir}/refs/heads") and size < _LARGEST_PACKED_REFS
    if is_plain and not os.path.lexists(f"{git_dir}/{ref}"):
        with suppress(OSError):
            if not size or os.fsencode(ref) not in packed.read_bytes():
                return True
    return not git.run("for-each-ref", "--count=1", ref)


def tip(repository: Repository, name: str) -> str | None:
    return lookups.resolve(repository.git_dir, f"refs/heads/{name}")


def find(git: Git, repository: Repository, ref: str) -> Branch:
    """The branch that `--branch` means: a local one, a remote's, or one that has to be fetched."""
    wanted = ref.removeprefix("refs/heads/").removeprefix("refs/remotes/").removeprefix("refs/")
    if not wanted or _NOT_IN_A_REF.search(wanted):
        raise _no_branch(git, ref, "it is not a branch name")
    if commit := tip(repository, wanted):
        return Branch(wanted, commit, made=False)
    remotes = sorted(git.text("remote").splitlines(), key=lambda remote: remote != "origin")
    if named := next((remote for remote in remotes if wanted.startswith(f"{remote}/")), None):
        remotes, wanted = [named], wanted.removeprefix(f"{named}/")
        if commit := tip(repository, wanted):
            return Branch(wanted, commit, made=False)
    for remote in remotes:
        if branch := _of_remote(repository, remote, wanted):
            return branch
    if not remotes:
        raise _no_branch(git, ref, "it is not here, and there is no remote to ask")
    # FETCH_HEAD is shared with whoever else fetches, so name a ref of our own.
    fetched = f"refs/commission/fetched/{wanted}"
    code, _, err = git.attempt(
        "fetch", "--quiet", "--no-tags", "--no-write-fetch-head", remotes[0], f"+{wanted}:{fetched}"
    )
    commit = lookups.resolve(repository.git_dir, fetched)
    if code != 0 or not commit:
        raise _no_branch(git, ref, f"fetching it failed: {git.mask(err.decode(errors='replace').strip())}")
    git.run("update-ref", "-d", fetched)
    return _of_remote(repository, remotes[0], wanted) or Branch(wanted, commit, made=True)


def left_by(repository: Repository, slug: str) -> Branch | None:
    """The branch that the task's last workspace left behind, if it is still there."""
    note = _read_note(_note(repository, slug))
    if note is None:
        return None
    if commit := tip(repository, note.name):
        return replace(note, commit=commit)
    name = renamed_to(repository, note.name)
    commit = name and tip(repository, name)
    if not (name and commit):
        return None
    note = replace(note, name=name, commit=commit)
    files.publish(_note(repository, slug), json.dumps(asdict(note)).encode())
    return note


def renamed_to(repository: Repository, name: str) -> str | None:
    """The present name of a branch that has been renamed from `name`. A branch's reflog moves with it."""
    search = ("--fixed-strings", f"--grep-reflog=renamed refs/heads/{name} to ", "--max-count=1")
    found = (
        Git().of(repository).maybe("log", "-g", "--branches", "--no-show-signature", "--format=%gD", *search)
    )
    return found.rpartition("@{")[0].removeprefix("refs/heads/") if found else None


def was_renamed(repository: Repository, name: str) -> bool:
    search = ("--grep-reflog=^[Bb]ranch: renamed ", "--max-count=1", f"refs/heads/{name}", "--")
    return bool(Git().of(repository).maybe("log", "-g", "--no-show-signature", "--format=%gD", *search))


def follow_rename(workspace: Workspace) -> Workspace:
    """Return the workspace with its branch's present name, which differs if the branch has been renamed."""
    repository, ref = workspace.repository, f"refs/heads/{workspace.branch}"
    with suppress(OSError):
        if Path(workspace.admin, "HEAD").read_bytes() == os.fsencode(f"ref: {ref}\n"):
            return workspace
    if not os.path.isdir(repository.git_dir) or tip(repository, workspace.branch):
        return workspace
    if name := renamed_to(repository, workspace.branch):
        return replace(workspace, branch=name)
    # Without a reflog, the branch that is checked out in its place is taken to be it. It may be someone's own,
    # so it is never deleted.
    current = lookups.target(workspace.admin, "HEAD") if workspace.intact else None
    if current and current not in (ref, workspace.base) and current.startswith("refs/heads/"):
        return replace(workspace, branch=current.removeprefix("refs/heads/"), made_branch=False)
    return workspace


def noted(repository: Repository) -> list[Branch]:
    """The branches that removed workspaces left behind, as they were then. git is not asked."""
    return [note for path in repository.own("branches").glob("*") if (note := _read_note(path))]


def all_left(repository: Repository) -> dict[str, Branch]:
    """Return every branch that a removed workspace left behind, by its task's slug."""
    slugs = sorted(path.name for path in repository.own("branches").glob("*"))
    return {slug: branch for slug in slugs if (branch := left_by(repository, slug))}


def drop_left(git: Git, repository: Repository, slug: str, branch: Branch) -> None:
    """Forget a branch that a workspace left behind, and delete it if commission made it.

    Call this only when the base has the branch's changes.
    """
    if not branch.made or _delete(git, repository, branch.name):
        _note(repository, slug).unlink(missing_ok=True)


def retire(git: Git, workspace: Workspace) -> None:
    """Delete the branch if we made it and nothing on it would be lost; else note it for the next `up`."""
    repository = workspace.repository
    commit = tip(repository, workspace.branch)
    note = _note(repository, workspace.slug)
    disposable = commit and workspace.made_branch and _is_safe_elsewhere(git, workspace, commit)
    if disposable and _delete(git, repository, workspace.branch):
        note.unlink(missing_ok=True)
        return
    if commit and workspace.ready_ns:
        note.parent.mkdir(exist_ok=True)
        left = Branch(workspace.branch, commit, workspace.made_branch, workspace.base, task=workspace.task)
        files.publish(note, json.dumps(asdict(left)).encode())


def _delete(git: Git, repository: Repository, name: str) -> bool:
    with repository.lock():
        # git declines if someone has checked the branch out since.
        return git.maybe("branch", "--quiet", "-D", "--", name) is not None


def _is_safe_elsewhere(git: Git, workspace: Workspace, commit: str) -> bool:
    git_dir = workspace.repository.git_dir
    if commit == workspace.landed:
        return True
    # An `up` that failed takes back the branch that it had just made.
    if (
        not workspace.ready_ns
        and commit == workspace.commit
        and not left_by(workspace.repository, workspace.slug)
    ):
        return True
    return any(
        merge_detection.has_changes(git, git_dir, base, commit)
        for base in bases.tips(git_dir, workspace.base)
    )


def _of_remote(repository: Repository, remote: str, name: str) -> Branch | None:
    ref = f"refs/remotes/{remote}/{name}"
    commit = lookups.resolve(repository.git_dir, ref)
    return Branch(name, commit, made=True, follows=ref) if commit else None


def _note(repository: Repository, slug: str) -> Path:
    return repository.own("branches") / slug


def _read_note(path: Path) -> Branch | None:
    try:
        return Branch(**json.loads(path.read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return None


def _no_branch(git: Git, ref: str, reason: str) -> Refusal:
    hint = shlex.join(["git", "-C", git.folder, "branch", "--all"])
    return Refusal(Code.BAD_REF, f"cannot use the branch {ref!r}: {reason}", hint=hint)
