"""Which env files a workspace gets, and which values the config sets in them."""

import os
import posixpath
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

from commission.workspace.config import envfiles, placeholders
from commission.workspace.config.schema import Env, EnvFile
from commission.workspace.git import lookups
from commission.workspace.state.records import Workspace

# The files that applications load in development, weakest first.
IN_DEVELOPMENT = (
    ".env",
    ".env.dev",
    ".env.development",
    ".env.local",
    ".env.dev.local",
    ".env.development.local",
)
# These are copied from the top unless the config has a list of its own.
USUAL = (*IN_DEVELOPMENT, ".env.test", ".env.testing", ".env.test.local")


def files(env: Env, workspace: Workspace) -> list[EnvFile]:
    """Return the env files that the workspace gets, each with all the variables that the config sets in it."""
    named = _named(env, workspace)
    planned: dict[str, dict[str, str]] = {}
    if env.set:
        planned[first_file(env, workspace)] = dict(env.set)
    for file in named:
        if not tracked(workspace, file.path):
            planned.setdefault(file.path, {})
        if file.set:
            planned.setdefault(writable(workspace, file.path), {}).update(file.set)
    return [EnvFile.model_construct(path=path, set=values) for path, values in planned.items()]


def first_file(env: Env, workspace: Workspace) -> str:
    """The file for the values that name none: those of `env.set`, and those that hooks export."""
    named = [file.path for file in _named(env, workspace) if env.files or file.path in (".env", ".env.local")]
    return writable(workspace, named[0] if named else ".env")


def writable(workspace: Workspace, path: str) -> str:
    """The file that takes the values meant for `path`. Beside one that is tracked or a pipe, that is its `.local`."""
    while tracked(workspace, path) or _is_special(Path(workspace.repository.root, path)):
        path += ".local"
    return path


def tracked(workspace: Workspace, path: str) -> bool:
    return _is_in(workspace.repository.git_dir, workspace.commit, path)


@lru_cache(maxsize=256)
def _is_in(git_dir: str, commit: str, path: str) -> bool:
    return lookups.object_id(git_dir, commit, path) is not None


def is_for_tests(path: str) -> bool:
    return not {"test", "testing"}.isdisjoint(posixpath.basename(path).split("."))


def also_meant_for(workspace: Workspace, path: str, other: str, values: Mapping[str, str]) -> dict[str, str]:
    """Those of the values for the file `other` that must also replace what the file `path` has.

    An application could take a value from any file in the same folder. One for tests keeps its own value, unless
    that is the one which the main checkout uses in development.
    """
    folder = posixpath.dirname(path)
    if path == other or folder != posixpath.dirname(other) or is_for_tests(other) or not values:
        return {}
    if not is_for_tests(path):
        return dict(values)
    names = {other, *(posixpath.join(folder, name) for name in IN_DEVELOPMENT)}
    shared = {pair for name in names for pair in _in_main_checkout(workspace, name)}
    return {name: values[name] for name, _ in shared & _in_main_checkout(workspace, path) if name in values}


def _in_main_checkout(workspace: Workspace, path: str) -> set[tuple[str, str]]:
    entries = envfiles.entries(envfiles.look_at(Path(workspace.repository.root, path)))
    return {(entry.name, entry.value) for entry in entries}


def values(
    planned: list[EnvFile], file: EnvFile, workspace: Workspace, from_plugins: Mapping[str, str]
) -> dict[str, str]:
    """Return the variables to set in one of the planned files, with the workspace's values filled in."""
    # A value that must differ per workspace is replaced wherever the main checkout's would beat it.
    wanted = dict(from_plugins)
    for other in reversed(planned):
        wanted |= also_meant_for(workspace, file.path, other.path, _filled(other, workspace))
    present = envfiles.names(Path(workspace.repository.root, file.path))
    return {name: value for name, value in wanted.items() if name in present} | _filled(file, workspace)


def _filled(file: EnvFile, workspace: Workspace) -> dict[str, str]:
    known = placeholders.values(workspace)
    return {name: placeholders.fill(template, known) for name, template in file.set.items()}


def _named(env: Env, workspace: Workspace) -> list[EnvFile]:
    if env.files is not None:
        return env.files
    paths = {name: f"{workspace.repository.root}/{name}" for name in USUAL}
    # Some people name their virtualenv `.env`.
    found = (name for name, path in paths.items() if os.path.exists(path) and not os.path.isdir(path))
    return [EnvFile.model_construct(path=name) for name in found]


def _is_special(path: Path) -> bool:
    return path.exists() and not path.is_file()
