"""Finding the files of the main checkout that `.worktreeinclude` names."""

import os
import time
from collections.abc import Iterable, Iterator
from functools import cache, partial
from pathlib import Path

from commission.workspace.git import lookups
from commission.workspace.job import Job
from commission.workspace.state import files

FILE = ".worktreeinclude"

# Searching these folders takes longer than all the rest of `up`, so they are skipped unless
# `.worktreeinclude` names them.
_DEPENDENCIES = ("node_modules", ".venv")
# These names mark a virtualenv or conda environment, whose programs have its path written into them.
_ENVIRONMENTS = ("pyvenv.cfg", "conda-meta")


def is_wanted(job: Job) -> bool:
    return Path(job.workspace.repository.root, FILE).is_file() or _hooks_folder(job) is not None


def untracked_hooks(job: Job) -> list[str]:
    """Return the untracked files in the folder of git's hooks, if that is in the tree, as husky's is.

    Without them git would skip the hooks in a workspace, and say nothing.
    """
    folder = _hooks_folder(job)
    found = (
        job.main_git.paths("--literal-pathspecs", "ls-files", "-z", "--others", "--", folder)
        if folder
        else []
    )
    return [path for path in found if not path.endswith("/")]


def _hooks_folder(job: Job) -> str | None:
    repository = job.workspace.repository
    folder = os.path.normpath(lookups.hooks_path(repository.git_dir) or ".")
    is_in_tree = not os.path.isabs(folder) and folder.split("/")[0] not in (".", "..", ".git")
    return folder if is_in_tree and not repository.bare and Path(repository.root, folder).is_dir() else None


def matching(job: Job) -> list[str]:
    """Return the main checkout's files that match `.worktreeinclude` and that git ignores."""
    patterns = Path(job.workspace.repository.root, FILE)
    if not patterns.is_file():
        return []
    text = patterns.read_text("utf-8-sig", "surrogateescape")
    asked = [f"./{path}" for path in _candidates(job, text)]
    if not asked:
        return []
    ignored = job.main_git.paths("check-ignore", "--no-index", "--stdin", "-z", feed=asked, accept=(0, 1))
    return [path[2:] for path in ignored]


def _candidates(job: Job, text: str) -> list[str]:
    """Return the main checkout's untracked files that match the patterns in `text`.

    A spare caches a search of the whole tree. The result is reused until the patterns or the index change, or
    some folder gains or loses an entry.
    """
    repository = job.workspace.repository
    key = [text, files.signature(f"{repository.git_dir}/index")]
    known = job.recall("include-search")
    if known and known["key"] == key and known["times"] == _change_times(repository.root, known["folders"]):
        return list(known["found"])
    unsearched = {name for name in _DEPENDENCIES if name not in text}
    if job.workspace.name or _anchored_roots(text):
        return _search(job, text, unsearched)
    folders = list(_folders(repository.root, unsearched | {".git"}))
    times = _change_times(repository.root, folders)
    # Wait for the file system's clock to tick. Then any change is either seen by the search, or gives a
    # folder a newer ctime than the one recorded.
    time.sleep(0.02 if any(each % 10**9 for each in times) else 2.0)
    found = _search(job, text, unsearched)
    if times:
        job.remember("include-search", {"key": key, "folders": folders, "times": times, "found": found})
    return found


def _folders(root: str, skipped: set[str]) -> Iterator[str]:
    for folder, below, _ in os.walk(root):
        below[:] = [name for name in below if name not in skipped]
        yield "." + folder.removeprefix(root)


def _change_times(root: str, folders: Iterable[str]) -> list[int]:
    """Return the ctime of each folder, or an empty list if any of the folders is gone."""
    top = os.open(root, os.O_RDONLY)
    try:
        return [os.lstat(folder, dir_fd=top).st_ctime_ns for folder in folders]
    except OSError:
        return []
    finally:
        os.close(top)


def _search(job: Job, text: str, unsearched: set[str]) -> list[str]:
    git = job.main_git
    patterns = Path(job.workspace.admin, "commission.include")
    patterns.write_text(text, "utf-8", "surrogateescape")
    search = ("--literal-pathspecs", "ls-files", "-z", "--others", "--ignored", f"--exclude-from={patterns}")

    # The first pass uses `--directory`, which lists a matching folder without walking it.
    left_out = (f"--exclude={name}/" for name in unsearched)
    rough = git.paths(*search, "--directory", *left_out, "--", *_anchored_roots(text))
    uncopyable = cache(partial(_must_not_be_copied, job))
    places = [
        path for path in rough if unsearched.isdisjoint(path.split("/")) and not uncopyable(path.rstrip("/"))
    ]
    found = [path for path in places if not path.endswith("/")]
    folders = [path for path in places if path.endswith("/")]
    for start in range(0, len(folders), 500):
        found += git.paths(*search, "--", *folders[start : start + 500])
    return [
        path
        for path in dict.fromkeys(found)
        if not path.endswith("/") and not any(uncopyable(str(parent)) for parent in Path(path).parents[:-1])
    ]


def _anchored_roots(patterns: str) -> list[str]:
    """Return the top-level names that all matches lie under, or [] if some pattern is not anchored to one."""
    lines = [line.strip() for line in patterns.splitlines() if line.strip() and line[0] not in "#!"]
    names = [line.removeprefix("/").partition("/")[0] if "/" in line.rstrip("/") else "*" for line in lines]
    return names if all(name.strip(".") and set(name).isdisjoint("*?[\\") for name in names) else []


def _must_not_be_copied(job: Job, path: str) -> bool:
    """Whether a path of the main checkout must not be copied into a workspace.

    A copied virtualenv would still run the main checkout's code. A nested checkout and commission's own data
    are not files of the project.
    """
    full = f"{job.workspace.repository.root}/{path}"
    if any(os.path.exists(f"{full}/{mark}") for mark in _ENVIRONMENTS):
        return True
    if os.path.islink(full):
        return False
    return os.path.lexists(f"{full}/.git") or full == job.home.folder or full.startswith(job.home.db)
