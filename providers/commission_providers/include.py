"""`.worktreeinclude`: files of the main checkout that match it, and that git ignores, are copied."""

import hashlib
import os
from functools import cache, partial
from pathlib import Path

from commission.workspace import excludes, files
from commission.workspace.contract import Provider, Result, Stale, hookimpl
from commission.workspace.job import Job

FILE = ".worktreeinclude"

# Searching these takes longer than all the rest of `up`, so that happens only if the file names them.
_DEPENDENCIES = ("node_modules", ".venv")
# What marks a folder whose programs have its own path written into them.
_ENVIRONMENTS = ("pyvenv.cfg", "conda-meta")


@hookimpl
def commission_providers() -> list[Provider]:
    return [
        Provider(
            name="include",
            prepare=copy_files,
            provides=["included-files"],
            requires=["worktree"],
            wanted=lambda job: Path(job.workspace.repository.root, FILE).is_file(),
            ahead=True,
            order=20,
        )
    ]


def copy_files(job: Job) -> Result:
    workspace = job.workspace
    root = workspace.repository.root
    sources = {path: files.signature(f"{root}/{path}") for path in _matching(job)}
    before = job.recall("include") or {"commit": None, "files": {}}
    copied: dict[str, list[files.Signature]] = before["files"]
    outdated = [path for path, (source, _) in copied.items() if sources.get(path) != source]
    for path in outdated:
        # Something else has taken the copy's place: git, or a setup hook.
        if files.signature(workspace.folder / path) != copied.pop(path)[1]:
            raise Stale
        (workspace.folder / path).unlink()
        _remove_empty_folders(workspace.folder, Path(path).parent)

    # What stands in the worktree already is tracked there, and stays.
    new = [path for path in sources if path not in copied and not os.path.lexists(workspace.folder / path)]
    new = [path for path in new if files.stays_inside(workspace.path, path)]
    for path in new:
        _make_folders(Path(root), workspace.folder, Path(path).parent)
        files.copy(f"{root}/{path}", workspace.folder / path)
        copied[path] = [sources[path], files.signature(workspace.folder / path)]
    if outdated or new or before["commit"] != workspace.commit:
        excludes.hide(job, [path for path, (_, copy) in copied.items() if copy])
        job.remember("include", {"commit": workspace.commit, "files": copied})
    return Result(
        detail=f"{len(copied)} file{'' if len(copied) == 1 else 's'}",
        secret_files=[path for path in copied if os.path.basename(path).startswith(".env")],
        fingerprint=hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest(),
    )


def _matching(job: Job) -> list[str]:
    git, root = job.main_git, job.workspace.repository.root
    text = Path(root, FILE).read_text("utf-8-sig", "surrogateescape")
    patterns = Path(job.workspace.admin, "commission.include")
    patterns.write_text(text, "utf-8", "surrogateescape")
    search = ("--literal-pathspecs", "ls-files", "-z", "--others", "--ignored", f"--exclude-from={patterns}")

    # First a rough look, which names a matching folder without walking it.
    unsearched = {name for name in _DEPENDENCIES if name not in text}
    rough = git.paths(
        *search, "--directory", *(f"--exclude={name}/" for name in unsearched), "--", *_starts(text)
    )
    tied = cache(partial(_is_tied_to_its_place, job))
    places = [path for path in rough if unsearched.isdisjoint(path.split("/")) and not tied(path.rstrip("/"))]
    found = [path for path in places if not path.endswith("/")]
    folders = [path for path in places if path.endswith("/")]
    for start in range(0, len(folders), 500):
        found += git.paths(*search, "--", *folders[start : start + 500])

    asked = [
        f"./{path}"
        for path in dict.fromkeys(found)
        if not path.endswith("/") and not any(tied(str(parent)) for parent in Path(path).parents[:-1])
    ]
    ignored = (
        git.paths("check-ignore", "--no-index", "--stdin", "-z", feed=asked, accept=(0, 1)) if asked else []
    )
    return [path[2:] for path in ignored]


def _starts(patterns: str) -> list[str]:
    """The top-level names that all matches lie under, if every pattern is anchored; else none."""
    lines = [line.strip() for line in patterns.splitlines() if line.strip() and line[0] not in "#!"]
    names = [line.removeprefix("/").partition("/")[0] if "/" in line.rstrip("/") else "*" for line in lines]
    return names if all(name.strip(".") and set(name).isdisjoint("*?[\\") for name in names) else []


def _is_tied_to_its_place(job: Job, path: str) -> bool:
    """A virtualenv would run the main checkout's code; another checkout or our own data is no file of it."""
    full = f"{job.workspace.repository.root}/{path}"
    if any(os.path.exists(f"{full}/{mark}") for mark in _ENVIRONMENTS):
        return True
    if os.path.islink(full):
        return False
    return os.path.lexists(f"{full}/.git") or full == job.home.folder or full.startswith(job.home.db)


def _make_folders(source: Path, target: Path, folder: Path) -> None:
    if not (target / folder).is_dir():
        _make_folders(source, target, folder.parent)
        (target / folder).mkdir()
        (target / folder).chmod((source / folder).stat().st_mode | 0o700)


def _remove_empty_folders(top: Path, folder: Path) -> None:
    for each in (folder, *folder.parents)[:-1]:
        if any((top / each).iterdir()):
            return
        (top / each).rmdir()
