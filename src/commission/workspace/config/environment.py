"""What hooks, agents and `exec` find in their environment."""

import os
import shutil
import sysconfig
from collections.abc import Iterator, Mapping
from enum import Enum, auto
from pathlib import Path

from commission.home import Home
from commission.workspace.config import envfiles, placeholders, secrets
from commission.workspace.config.schema import Env, EnvFile, port_variable
from commission.workspace.git import lookups
from commission.workspace.git.command import without_location
from commission.workspace.state.records import Workspace

_SUFFIXES = """TASK SLUG WORKSPACE BRANCH ACTOR CLAIM CALLER OWNER EXPORT PROMPT PORT_
    COMMIT TITLE BODY BASE REMOTE PULL_REQUEST"""
_OURS = tuple(f"COMMISSION_{name}" for name in _SUFFIXES.split())


class Visibility(Enum):
    """How much of the workspace a command may know."""

    # For `pre_up`: the task, but no workspace path or ports.
    BEFORE = auto()
    # For steps that can run in a spare: nothing about the task, even when they run during `up`.
    AHEAD = auto()
    WHOLE = auto()


def own_variables(
    home: Home, workspace: Workspace, visibility: Visibility = Visibility.WHOLE
) -> dict[str, str]:
    variables = {"COMMISSION_ROOT": workspace.repository.root, "COMMISSION_DB": home.db}
    if visibility is not Visibility.BEFORE:
        variables["COMMISSION_WORKSPACE"] = workspace.path
    if visibility is not Visibility.AHEAD:
        variables |= {
            "COMMISSION_TASK": workspace.name,
            "COMMISSION_SLUG": workspace.slug,
            "COMMISSION_BRANCH": workspace.branch,
            "COMMISSION_ACTOR": workspace.actor,
            "COMMISSION_CLAIM": workspace.claim,
        }
    if visibility is Visibility.WHOLE:
        variables |= {port_variable(name): str(port) for name, port in workspace.ports.items()}
    return variables


def plugin_variables(templates: Mapping[str, str], workspace: Workspace) -> dict[str, str]:
    """The variables that plugins set for every command, with the workspace's values filled in."""
    known = placeholders.values(workspace)
    return {name: placeholders.fill(template, known) for name, template in templates.items()}


def inherited(environ: Mapping[str, str], workspace: Workspace) -> dict[str, str]:
    """Return the caller's environment without the variables that tie it to another worktree or task."""
    variables = {
        name: value for name, value in without_location(environ).items() if not name.startswith(_OURS)
    }
    path = variables.get("PATH", os.defpath).split(os.pathsep)
    # The main checkout's virtualenv would run the main checkout's code, and be changed by installs.
    active = Path(os.path.realpath(variables.get("VIRTUAL_ENV") or "/"))
    if active.is_relative_to(workspace.repository.root) and not workspace.contains(str(active)):
        ours = workspace.folder / active.relative_to(workspace.repository.root)
        theirs = variables["VIRTUAL_ENV"] + "/bin"
        path = [str(ours / "bin"), *(entry for entry in path if entry != theirs), theirs]
        variables["VIRTUAL_ENV"] = str(ours)
    if not shutil.which("commission", path=os.pathsep.join(path)):
        path.append(sysconfig.get_path("scripts"))
    return variables | {"PATH": os.pathsep.join(path)}


def planned_files(env: Env, workspace: Workspace) -> list[EnvFile]:
    """Return the env files that the workspace gets, each with all the variables that the config sets in it."""
    planned = list(env.files or ())
    source = Path(workspace.repository.root, ".env")
    if not planned and (
        env.set or (env.files is None and source.is_file() and not tracked(workspace, ".env"))
    ):
        planned = [EnvFile.model_construct(path=".env")]
    if planned:
        planned[0] = EnvFile.model_construct(path=planned[0].path, set=env.set | planned[0].set)
    return planned


def tracked(workspace: Workspace, path: str) -> bool:
    return lookups.object_id(workspace.repository.git_dir, workspace.commit, path) is not None


def filled(file: EnvFile, workspace: Workspace, from_plugins: Mapping[str, str]) -> dict[str, str]:
    """Return the variables to set in one env file, with the workspace's values filled in."""
    known = placeholders.values(workspace)
    values = {name: placeholders.fill(template, known) for name, template in file.set.items()}
    # A plugin's variable must differ per workspace, so override it if the main checkout's file sets it.
    present = dict(envfiles.possible_secrets(Path(workspace.repository.root, file.path)))
    return {name: value for name, value in from_plugins.items() if name in present} | values


def file_variables(
    env: Env, workspace: Workspace, from_plugins: Mapping[str, str], visibility: Visibility
) -> dict[str, str]:
    """Return the variables of the workspace's env files. If two files set a variable, the earlier file wins.

    A file that the workspace does not have yet, or no longer has, is read from the main checkout.
    """
    planned = {file.path: file for file in planned_files(env, workspace)}
    written = workspace.env_files if visibility is Visibility.WHOLE else ()
    variables: dict[str, str] = {}
    for name in dict.fromkeys([*planned, *written]):
        copied = name in written and (workspace.folder / name).is_file()
        path = Path(workspace.path if copied else workspace.repository.root, name)
        text = envfiles.read(path)
        if name in written and name in planned and not copied:
            text = envfiles.with_values(text, filled(planned[name], workspace, from_plugins), path)
        found = envfiles.variables(text, path)
        if name not in written:
            found = {key: value for key, value in found.items() if key not in from_plugins}
        variables = found | variables
    return without_location(variables)


def secret_patterns(
    env: Env, workspace: Workspace, from_plugins: Mapping[str, str], environ: Mapping[str, str]
) -> list[bytes]:
    harmless = {*placeholders.values(workspace).values(), workspace.branch}
    return secrets.patterns(_file_values(env, workspace, from_plugins), environ, env.public, harmless)


def _file_values(
    env: Env, workspace: Workspace, from_plugins: Mapping[str, str]
) -> Iterator[tuple[str, str]]:
    planned = planned_files(env, workspace)
    names = {*(file.path for file in planned), *workspace.env_files, *workspace.secret_files}
    folders = (Path(workspace.repository.root), workspace.folder)
    loose = {path.name for folder in folders for path in folder.glob(".env*")} - names
    for name in names | {name for name in loose if not tracked(workspace, name)}:
        for folder in folders:
            if (folder / name).is_file():
                yield from envfiles.possible_secrets(folder / name)
    for file in planned:
        yield from filled(file, workspace, from_plugins).items()
