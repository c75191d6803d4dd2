"""What would be lost if a workspace were deleted now. It asks git itself, never a cache."""

import glob
import os
import re
import stat
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from commission.workspace.git import lookups, plain_index
from commission.workspace.git.command import Git
from commission.workspace.state import name_patterns
from commission.workspace.state.records import Workspace

# In a submodule, the commit that we checked out.
SUBMODULE_START = "refs/commission/start"

_OPERATIONS = {
    "rebase-merge": "a rebase",
    "rebase-apply": "a rebase",
    "MERGE_HEAD": "a merge",
    "CHERRY_PICK_HEAD": "a cherry-pick",
    "REVERT_HEAD": "a revert",
    "sequencer": "a series of picks",
    "BISECT_LOG": "a bisection",
}
_UNREADABLE = re.compile(rb"could not open directory '(.*)/': Permission denied")
# In `ls-files -v --stage`: entries that git was told not to look at, and nested repositories.
_UNWATCHED = re.compile(rb"\0([a-zS]) 100\d\d\d (\w+) 0\t([^\0]*)")
_GITLINK = re.compile(rb" 160000 \w+ \d\t([^\0]*)")


@dataclass(frozen=True)
class UnsavedWork:
    """What deleting a workspace would lose. Paths are from its top, and a folder covers everything in it."""

    changed: list[str] = field(default_factory=list)
    untracked: list[str] = field(default_factory=list)
    # Ignored files that were added or edited since `up`, except known caches.
    ignored: list[str] = field(default_factory=list)
    # Descriptions of work that only git's own files hold, such as a rebase that is under way.
    pending: list[str] = field(default_factory=list)
    submodules: list[str] = field(default_factory=list)
    # Those of `ignored` that appeared while a hook ran, and are probably its output.
    by_hooks: list[str] = field(default_factory=list)

    @property
    def unsaved(self) -> list[str]:
        return [
            *self.pending,
            *(f"changed: {path}" for path in self.changed),
            *(f"untracked: {path}" for path in self.untracked),
        ]


def stamp(workspace: Workspace, *, wait: bool = True) -> int:
    """Return a timestamp that separates earlier file changes from later ones.

    The file system's clock is coarse, so this waits briefly for it to tick. Earlier changes then have a
    smaller ctime, and later ones an equal or greater one. Without `wait`, only the second holds.
    """
    anchor = workspace.folder / ".git"
    os.utime(anchor)
    first = anchor.stat().st_ctime_ns
    for _ in range(24 if wait else 0):
        os.utime(anchor)
        if (now := anchor.stat().st_ctime_ns) > first:
            return now
        time.sleep(0.0005)
    return first


def find(
    git: Git, workspace: Workspace, disposables: Sequence[str], spared: Sequence[str] = ()
) -> UnsavedWork:
    """`disposables` are the name patterns of caches. A folder with a `spared` name is none, whatever it holds."""
    found = UnsavedWork()
    if workspace.intact:
        _scan_tree(git, "", workspace, _Disposables(disposables, spared), found)
    elif workspace.folder.is_dir():
        # git no longer knows the folder, so nothing in it can be vouched for.
        found.untracked.extend(name for name in os.listdir(workspace.path) if name != ".git")
    if os.path.isdir(workspace.admin):
        _scan_admin(git.at("/").setting(GIT_DIR=workspace.admin), workspace, found)
    return found


class _Disposables:
    def __init__(self, patterns: Sequence[str], spared: Sequence[str]) -> None:
        self._spared = spared
        self._is_named = name_patterns.matcher(pattern for pattern in patterns if "/" not in pattern)
        self._tags = [pattern.removeprefix("*/") for pattern in patterns if "/" in pattern]

    def __contains__(self, path: str) -> bool:
        if os.path.basename(path) in self._spared:
            return False
        is_named = self._is_named(os.path.basename(path))
        return is_named or any(os.path.exists(f"{path}/{tag}") for tag in self._tags)


def _scan_tree(
    git: Git, prefix: str, workspace: Workspace, disposables: _Disposables, found: UnsavedWork
) -> None:
    options = ("--porcelain", "-z", "--no-renames", "-uall", "--ignored=matching", "--ignore-submodules=none")
    listing, warnings = git.setting(LC_ALL="C").run_with_warnings("status", *options)
    lines = os.fsdecode(listing).split("\0")[:-1]
    # git only warns of a folder that it cannot read, and there may be work in it.
    found.untracked.extend(prefix + os.fsdecode(path) for path in _UNREADABLE.findall(warnings))
    # A cache that ignores itself, as a virtualenv does, is listed by its contents.
    self_ignoring = (
        line[3:].removesuffix(".gitignore") for line in lines if re.match(r"!! .*/\.gitignore$", line)
    )
    caches = tuple(f"!! {folder}" for folder in self_ignoring if f"{git.folder}/{folder[:-1]}" in disposables)
    for cache in (prefix + folder[3:-1] for folder in caches):
        found.ignored.extend(_touched(workspace, cache, disposables))
    for line in lines:
        code, path = line[:2], prefix + line[3:].rstrip("/")
        if line.startswith(caches):
            continue
        if code == "!!":
            found.ignored.extend(_touched(workspace, path, disposables))
        else:
            (found.untracked if code == "??" else found.changed).append(path)

    # A plain index has no entry that `git status` passes over, and no submodule.
    if not prefix and plain_index.read(workspace.admin):
        return
    index = b"\0" + git.run("ls-files", "-v", "--stage", "-z")
    found.changed.extend(prefix + path for path in _edited_unwatched(git, index))
    for name in map(os.fsdecode, _GITLINK.findall(index)):
        folder = os.path.join(git.folder, name)
        if os.path.lexists(f"{folder}/.git"):
            found.submodules.append(prefix + name)
            _scan_tree(git.at(folder), f"{prefix}{name}/", workspace, disposables, found)
            # A repository that lives in the tree itself is deleted with it.
            if os.path.isdir(f"{folder}/.git") and _has_own_commits(git.at(folder), ()):
                found.untracked.append(prefix + name)
        elif os.path.isdir(folder) and os.listdir(folder):
            found.untracked.append(prefix + name)


def _edited_unwatched(git: Git, index: bytes) -> list[str]:
    """Return the edited files that `git status` skips, because they are assume-unchanged or skip-worktree."""
    listed = ((os.fsdecode(path), blob.decode()) for _, blob, path in _UNWATCHED.findall(index))
    present = {path: blob for path, blob in listed if os.path.isfile(os.path.join(git.folder, path))}
    if not present:
        return []
    quoted = ('"{}"\n'.format(re.sub(r'(["\\])', r"\\\1", path).replace("\n", "\\n")) for path in present)
    now = git.text("hash-object", "--stdin-paths", feed=os.fsencode("".join(quoted))).split()
    return [path for (path, blob), current in zip(present.items(), now, strict=True) if blob != current]


def _touched(workspace: Workspace, path: str, disposables: _Disposables) -> Iterator[str]:
    """Yield the ignored paths at or below `path` that `up` did not make, or that have changed since."""
    full = f"{workspace.path}/{path}"
    if full in disposables:
        for clone in _clones_in(full):
            yield from _touched(workspace, f"{path}/{clone}", disposables)
        return
    try:
        status = os.lstat(full)
    except FileNotFoundError:
        return
    folder = stat.S_ISDIR(status.st_mode)
    # A file that is older than the workspace was moved in. A folder that has changed counts as a whole, since
    # anything in it may have been moved in too.
    touched = not workspace.born_ns <= status.st_ctime_ns < workspace.ready_ns
    if touched or (folder and not os.access(full, os.R_OK | os.X_OK)):
        if folder or stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
            yield path
    elif folder:
        inner = [
            each for name in os.listdir(full) for each in _touched(workspace, f"{path}/{name}", disposables)
        ]
        # Part of a repository is of no use without the rest.
        yield from [path] if inner and os.path.lexists(f"{full}/.git") else inner


def _clones_in(cache: str) -> list[str]:
    """The repositories in a folder of dependencies: those that `pip install -e git+...` or a person cloned there."""
    if os.path.islink(cache) or not os.path.isdir(cache):
        return []
    patterns = ("src/*/.git", *(("*/.git", "@*/*/.git") if cache.endswith("/node_modules") else ()))
    clones = (os.path.dirname(path) for pattern in patterns for path in glob.glob(pattern, root_dir=cache))
    return [clone for clone in clones if not os.path.islink(f"{cache}/{clone}")]


def _scan_admin(git: Git, workspace: Workspace, found: UnsavedWork) -> None:
    present = os.listdir(workspace.admin)
    found.pending.extend(f"{what} is under way" for what in under_way(present))
    if not lookups.target(workspace.admin, "HEAD"):
        beyond = ("--not", "--branches", "--tags", "--remotes")
        if git.run("rev-list", "-1", "HEAD", *beyond):
            found.pending.append("commits on a detached HEAD")
    if (
        not workspace.intact
        and "index" in present
        and git.maybe("diff-index", "--cached", "--name-only", "HEAD")
    ):
        found.pending.append("staged changes")
    for module in _submodule_stores(workspace.admin):
        found.pending.extend(
            f"{what} is under way in {module.name}" for what in under_way(os.listdir(module))
        )
        # Its own work tree may be gone, and git would fail to enter it.
        if _has_own_commits(
            git.setting(GIT_DIR=str(module), GIT_WORK_TREE="/"), [SUBMODULE_START, *_fetched(module)]
        ):
            found.pending.append(f"commits in the submodule {module.name} that no remote has")


def under_way(names: Sequence[str]) -> list[str]:
    return sorted({what for name, what in _OPERATIONS.items() if name in names})


def _submodule_stores(admin: str) -> Iterator[Path]:
    for folder, subfolders, names in os.walk(f"{admin}/modules"):
        if "HEAD" in names and "objects" in subfolders:
            subfolders[:] = [name for name in subfolders if name == "modules"]
            yield Path(folder)


def _fetched(module: Path) -> list[str]:
    """Return the commits in a submodule's FETCH_HEAD.

    A commit that the superproject pins may have been fetched by id, and so be on no remote-tracking branch.
    """
    record = module / "FETCH_HEAD"
    return re.findall(r"^\w{40,}", record.read_text(errors="replace"), re.M) if record.exists() else []


def _has_own_commits(git: Git, fetched: Sequence[str]) -> bool:
    ours = ("HEAD", "--branches", "--glob=refs/stas[h]")
    return git.maybe("rev-list", "-1", "--ignore-missing", *ours, "--not", "--remotes", *fetched) != ""
