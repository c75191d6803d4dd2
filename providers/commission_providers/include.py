"""Copying untracked files of the main checkout: ignored ones that match `.worktreeinclude`, and git's hooks."""

import hashlib
import os
from pathlib import Path

from commission.text.wording import counted
from commission.workspace import excludes
from commission.workspace.contract import Provider, Result, Stale, hookimpl
from commission.workspace.job import Job
from commission.workspace.state import files
from commission_providers.include_search import is_wanted, matching, untracked_hooks


@hookimpl
def commission_providers() -> list[Provider]:
    return [
        Provider(
            name="include",
            prepare=copy_files,
            provides=["included-files"],
            requires=["worktree"],
            wanted=is_wanted,
            ahead=True,
            order=20,
        )
    ]


def copy_files(job: Job) -> Result:
    workspace = job.workspace
    root = workspace.repository.root
    wanted = (*matching(job.home, workspace.repository, job.main_git), *untracked_hooks(job))
    sources = {path: files.signature(f"{root}/{path}") for path in wanted}
    before = job.recall("include") or {"commit": None, "files": {}}
    copied: dict[str, list[files.Signature]] = before["files"]
    outdated = [path for path, (source, _) in copied.items() if sources.get(path) != source]
    for path in outdated:
        # If the copy has changed, git or a setup hook has replaced it, and it is not ours to delete.
        if files.signature(workspace.folder / path) != copied.pop(path)[1]:
            raise Stale
        (workspace.folder / path).unlink()
        _remove_empty_folders(workspace.folder, Path(path).parent)

    # A file that already exists in the worktree is tracked there, so do not overwrite it.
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
        detail=counted(len(copied), "file"),
        secret_files=[path for path in copied if os.path.basename(path).startswith(".env")],
        fingerprint=hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest(),
    )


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
