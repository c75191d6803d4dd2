"""`setup` hooks: run ahead of time, and again when what they read has changed.

Before a hook runs again, what it made is removed, so that the result is that of a first run.
"""

import hashlib
import posixpath
from collections.abc import Collection
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from commission.refusal import Refusal
from commission.workspace import excludes, plugins, runner
from commission.workspace.config import env_plan, recipes
from commission.workspace.config.exports import Reader
from commission.workspace.config.schema import Hook
from commission.workspace.contract import Result, Stale
from commission.workspace.git import hidden_output, lookups
from commission.workspace.job import Job
from commission.workspace.provision import hooks, movable_output
from commission.workspace.state import files, hook_contents, name_patterns, used_trees


@dataclass(frozen=True)
class _Run:
    command: str
    inputs: str
    # Lines of `git status` that the hook gave rise to.
    made: list[str]


def prepare(job: Job) -> Result:
    wanted = job.config.hooks.setup
    commands = [_digest(hook.label) for hook in wanted]
    runs = [_Run(**each) for each in job.recall("setup") or ()]
    if [run.command for run in runs] != commands[: len(runs)]:
        raise Stale
    inputs = [_inputs(job, hook) for hook in wanted]
    # A later hook may build on an earlier one, so all from the first changed one run again.
    first = next((place for place, run in enumerate(runs) if run.inputs != inputs[place]), len(runs))
    if first == len(wanted):
        return Result(detail="up to date")

    hidden_output.reveal_all(job.workspace)
    kept = {place: run.made for place, run in enumerate(runs) if _incremental(wanted[place])}
    _remove(
        job,
        [line for place, run in enumerate(runs) if place >= first and place not in kept for line in run.made],
    )
    del runs[first:]
    seen = _status(job)
    for place, hook in list(enumerate(wanted))[first:]:
        tools = _tools_of_movable(job, hook)
        key = _digest(commands[: place + 1], inputs[: place + 1], tools) if tools else None
        is_moved_in = bool(key and movable_output.put_back(job, key))
        if not is_moved_in:
            hooks.run(job, "setup", hook)
        before, seen = seen, _status(job)
        if hook.recipe and _hide(job, recipes.named(hook.recipe), hook.cwd, seen - before):
            seen = _status(job)
        runs.append(_Run(commands[place], inputs[place], sorted((seen - before).union(kept.get(place, ())))))
        if key and not is_moved_in:
            movable_output.note(job, key, runs[-1].made)
    used_trees.discard_output(job.workspace)
    job.remember("setup", [asdict(run) for run in runs])
    hook_contents.note(job.workspace, (line[3:] for line in seen if line.startswith(" M")))
    if any(line.startswith("??") for line in seen):
        excludes.hide_until_changed(job, job.git.paths("ls-files", "--others", "--exclude-standard", "-z"))
    return Result()


def catch_up(job: Job, old: str, new: str) -> None:
    """In a workspace that is in use, rerun the `setup` hooks whose inputs differ between two commits."""
    for hook in job.config.hooks.setup:
        globs = [
            f":(glob){path}" if _is_glob(path) else f":(literal){path}" for path in _declared(job, hook) or ()
        ]
        if globs and job.git.run("diff-tree", "-r", "--name-only", old, new, "--", *globs):
            hooks.run(job, "setup", hook)


def _hide(job: Job, recipe: recipes.Recipe, cwd: str, made: set[str]) -> bool:
    """Have git ignore for good the caches that a recipe left, and what its tool writes. Return whether any exist."""
    is_cache = name_patterns.matcher(plugins.installed().disposables)
    paths = [line[3:] for line in made if line.startswith("??") and any(map(is_cache, line[3:].split("/")))]
    for name in recipe.writes:
        path = posixpath.normpath(f"{cwd}/{name}")
        if not env_plan.tracked(job.workspace, path):
            paths.append(path + "/" * name.endswith("/"))
    # The repository's own rules may insist on a path.
    with suppress(Refusal):
        excludes.hide(job, paths)
    return bool(paths)


def _declared(job: Job, hook: Hook) -> list[str] | None:
    if hook.inputs is not None or not hook.recipe:
        return hook.inputs
    recipe = recipes.named(hook.recipe)
    # What it installs is then a copy or a build of the sources, and is outdated by any change to them.
    names = ["."] if recipe.builds_sources(job.workspace.folder / hook.cwd) else recipe.inputs
    return [posixpath.normpath(f"{hook.cwd}/{name}") for name in names] or None


def _is_glob(path: str) -> bool:
    return any(character in path for character in "*?[")


def _inputs(job: Job, hook: Hook) -> str:
    workspace, paths = job.workspace, _declared(job, hook)
    if paths is None:
        sources = [file.path for file in env_plan.files(job.config.env, workspace)]
        return _digest(workspace.commit, job.fingerprints, [_input(job, path) for path in sources])
    return _digest([(path, _input(job, path)) for path in paths])


def _input(job: Job, path: str) -> object:
    workspace = job.workspace
    if path == ".":
        return workspace.commit
    if _is_glob(path):
        return job.git.run("ls-files", "--stage", "-z", "--", f":(glob){path}")
    committed = lookups.object_id(workspace.repository.git_dir, workspace.commit, path)
    return committed or files.signature(Path(workspace.repository.root, path), follow=True)


def _tools_of_movable(job: Job, hook: Hook) -> bytes:
    """What the machine contributes to a hook's output, if that can be passed on to another workspace. Else nothing."""
    folder = job.workspace.folder / hook.cwd
    if not hook.recipe or not job.config.pool or job.workspace.verifier or not folder.is_dir():
        return b""
    recipe = recipes.named(hook.recipe)
    # A project's own install scripts may do anything.
    if not recipe.movable or recipe.builds_sources(folder):
        return b""
    printed: list[bytes] = []
    environ = job.variables(reader=Reader.INSTALLER, cwd=folder)
    argv = ["/bin/sh", str(recipe.movable)]
    runner.run(
        argv, cwd=str(folder), environ=environ, out=printed.append, err=lambda _: None, on_tick=job.beat
    )
    return b"".join(printed)


def _incremental(hook: Hook) -> bool:
    if hook.incremental is None and hook.recipe:
        return recipes.named(hook.recipe).incremental
    return bool(hook.incremental)


def _status(job: Job) -> set[str]:
    return set(job.git.paths("status", "--porcelain", "-z", "--no-renames", "-unormal", "--ignored=matching"))


def _remove(job: Job, lines: list[str]) -> None:
    if any(line[:2] not in ("??", "!!") for line in lines):
        raise Stale  # The hook changed tracked files.
    # `git clean` spares whatever has become tracked since.
    for start in range(0, len(lines), 500):
        paths = [line[3:] for line in lines[start : start + 500]]
        job.git.run("--literal-pathspecs", "clean", "-ffdxq", "--", *paths)


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def made(job: Job) -> list[str]:
    """The paths that the `setup` hooks have made or changed. A folder stands for all that is in it."""
    return [line[3:].rstrip("/") for each in job.recall("setup") or () for line in each["made"]]


def forget(job: Job, paths: Collection[str]) -> None:
    """Have the hooks that made these paths run again, since the paths have been removed or put back."""
    runs = [_Run(**each) for each in job.recall("setup") or ()]
    for place, run in enumerate(runs):
        if any(line[3:].rstrip("/") in paths for line in run.made):
            runs[place] = _Run(run.command, "", [line for line in run.made if line[:2] in ("??", "!!")])
    job.remember("setup", [asdict(run) for run in runs])
