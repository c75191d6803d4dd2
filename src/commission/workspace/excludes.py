"""Making git ignore what providers and hooks write, in one worktree alone.

`info/exclude` would hide the same paths in the main checkout, so the worktree gets an exclude file of its own.
"""

import shlex
from collections.abc import Collection
from pathlib import Path, PurePosixPath

from commission.refusal import Code, Refusal
from commission.workspace.git import hidden_output, worktree_config
from commission.workspace.job import Job
from commission.workspace.state import files

# git tries every pattern on every file, so beyond this number whole folders are hidden.
_MOST_SINGLE_FILES = 500


def hide(job: Job, paths: Collection[str]) -> None:
    """Make sure that `git add -A` in the workspace stages none of these."""
    workspace = job.workspace
    # What a hook has made is ignored only until it changes.
    for_now = hidden_output.listed(workspace)
    lapsing = [path for path in paths if any(_holds(each, path) for each in for_now)]
    visible = [*lapsing, *_not_ignored(job, [path for path in paths if path not in lapsing])]
    if not visible:
        return
    with workspace.repository.lock():
        _append(job, b"".join(map(hidden_output.pattern, visible)))
    worktree_config.update(job.main_git, workspace)
    if exposed := _not_ignored(job, visible):
        raise Refusal(
            Code.BAD_ENV_FILE,
            f"the repository's ignore rules insist on {exposed[0]}, so `git add -A` would stage its values",
            missing=exposed[1:20],
            hint=shlex.join(["git", "-C", workspace.repository.root, "check-ignore", "-vn", exposed[0]]),
        )


def hide_once(job: Job, paths: Collection[str]) -> None:
    """Hide a few paths, without asking git again about one whose rules are as they were when it was last hidden."""
    known: dict[str, list[files.Signature]] = job.recall("ignored") or {}
    if unsure := [path for path in paths if known.get(path) != _rules_for(job, path)]:
        hide(job, unsure)
        job.remember("ignored", known | {path: _rules_for(job, path) for path in paths})


def _rules_for(job: Job, path: str) -> list[files.Signature]:
    """The signatures of the repository's files that decide whether git ignores a path."""
    workspace = job.workspace
    rules = [f"{workspace.path}/{folder}/.gitignore" for folder in PurePosixPath(path).parents]
    rules += [
        f"{workspace.repository.git_dir}/info/exclude",
        f"{workspace.admin}/{worktree_config.EXCLUDE_FILE}",
    ]
    return [files.signature(each) for each in rules]


def hide_until_changed(
    job: Job, made: Collection[str], others: Collection[str] = (), since_ns: int = 0
) -> None:
    """Keep the untracked files that hooks have `made` out of `git add -A`. `others` are someone's uncommitted paths.

    Each file is hidden by itself, so that git sees a new one beside it.
    """
    workspace = job.workspace
    if len(made) > _MOST_SINGLE_FILES:
        untracked = job.git.paths("ls-files", "--others", "--exclude-standard", "--directory", "-z")
        folders = tuple(
            each
            for each in untracked
            if each.endswith("/") and not any(_holds(each, path) for path in others)
        )
        outside = [path for path in made if not path.startswith(folders)]
        made = [*outside, *(each for each in folders if any(path.startswith(each) for path in made))]
    if made and not hidden_output.listed(workspace):
        with workspace.repository.lock():
            _append(job, b"")
        worktree_config.update(job.main_git, workspace)
    if made or hidden_output.listed(workspace):
        hidden_output.add(workspace, made, since_ns)


def _holds(place: str, path: str) -> bool:
    return f"{path}/".startswith(f"{place.rstrip('/')}/")


def _append(job: Job, patterns: bytes) -> None:
    exclude = Path(job.workspace.admin, worktree_config.EXCLUDE_FILE)
    # In this worktree our exclude file replaces the user's own, so it starts as a copy of the user's.
    start = exclude if exclude.exists() else _users_exclude_file(job)
    files.publish(exclude, (start.read_bytes() if start.is_file() else b"") + b"\n" + patterns)


def _not_ignored(job: Job, paths: Collection[str]) -> list[str]:
    if not paths:
        return []
    asked = [f"./{path}" for path in paths]
    ignored = set(job.git.paths("check-ignore", "--no-index", "--stdin", "-z", feed=asked, accept=(0, 1)))
    return [path for path in paths if f"./{path}" not in ignored]


def _users_exclude_file(job: Job) -> Path:
    usual = Path(job.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git", "ignore")
    return job.workspace.folder / (job.git.maybe("config", "--path", "core.excludesFile") or usual)
