"""What hooks, agents and `exec` find in their environment."""

import os
import shutil
import sysconfig
from collections.abc import Mapping
from enum import Enum, auto

from commission.home import Home
from commission.workspace.config import placeholders
from commission.workspace.config.schema import port_variable
from commission.workspace.git.command import without_location
from commission.workspace.state.records import Workspace

# It names the variables that a command has from env files, so that none is passed on to another workspace.
LOADED_VARIABLE = "COMMISSION_LOADED"

_SUFFIXES = """TASK SLUG WORKSPACE BRANCH ACTOR CLAIM CALLER OWNER EXPORT PROMPT PORT_
    COMMIT TITLE BODY BASE REMOTE PULL_REQUEST LOADED"""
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


def inherited(environ: Mapping[str, str]) -> dict[str, str]:
    """Return the caller's environment without the variables that tie it to another worktree or task."""
    loaded = environ.get(LOADED_VARIABLE, "").split()
    variables = {
        name: value
        for name, value in without_location(environ).items()
        if not name.startswith(_OURS) and (name not in loaded or name == "PATH")
    }
    path = variables.get("PATH", os.defpath)
    if not shutil.which("commission", path=path):
        path += os.pathsep + sysconfig.get_path("scripts")
    return variables | {"PATH": path}
