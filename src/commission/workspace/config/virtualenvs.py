"""Which Python a workspace's commands find: the workspace's own, and never one that runs another tree's code."""

import hashlib
import os
import re
import shlex
import sysconfig
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from commission.home import Home
from commission.workspace.state import files
from commission.workspace.state.records import FOLDER_PREFIX, Workspace

_NAMES = (".venv", "venv", "env", ".env")
# These make a tool install into the caller's environment.
_ACTIVATION = ("VIRTUAL_ENV", "VIRTUAL_ENV_PROMPT", "POETRY_ACTIVE", "PIPENV_ACTIVE", "UV_SYSTEM_PYTHON")
_LAYER = "commission-python"
_LONGEST_FINDER = 1 << 20
_WORKSPACE_FOLDER = re.compile(rf"/({FOLDER_PREFIX}[0-9a-f]{{8}})(?![^/])")
_PLACE = re.compile(r"(?:^|['\"])(/[^\n'\"]*)", re.MULTILINE)

# uv makes virtualenvs without pip, so a plain `pip` would be some other environment's.
_PIP = """#!/bin/sh
python=$(command -v python3) || { echo "pip: there is no python3" >&2; exit 127; }
case $python in "$COMMISSION_WORKSPACE"/*)
    "$python" -c 'import pip' 2>/dev/null || "$python" -m ensurepip >&2 || exit
esac
exec "$python" -m pip "$@"
"""


def activate(
    environ: Mapping[str, str], home: Home, workspace: Workspace, folders: Iterable[str]
) -> dict[str, str]:
    """Return the environment with the workspace's virtualenv active: the first that one of the folders has."""
    variables = {name: value for name, value in environ.items() if name not in _ACTIVATION}
    if os.path.isabs(variables.get("UV_PROJECT_ENVIRONMENT", "")):
        del variables["UV_PROJECT_ENVIRONMENT"]
    for name in ("UV_PYTHON", "PIP_PYTHON"):
        chosen = Path(variables.get(name, ""))
        if chosen.is_absolute() and any(map(_is_virtualenv, (chosen, chosen.parent.parent))):
            del variables[name]
    if "PYTHONPATH" in variables:
        variables["PYTHONPATH"] = ":".join(
            _moved(each, workspace) for each in variables["PYTHONPATH"].split(":")
        )

    path: list[str] = []
    is_layered = False
    entries = variables.get("PATH", os.defpath).split(":")
    if variables.pop("PYENV_VIRTUAL_ENV", None) and "VIRTUAL_ENV" in environ:
        # pyenv activates a virtualenv through its shims, and not through the PATH.
        variables.pop("PYENV_VERSION", None)
        entries.insert(0, f"{environ['VIRTUAL_ENV']}/bin")
    for entry in entries:
        prefix = Path(entry).parent
        is_virtualenv = os.path.isabs(entry) and _is_virtualenv(prefix)
        if not is_virtualenv and not os.path.isdir(f"{prefix}/conda-meta"):
            # A folder of another checkout, such as `node_modules/.bin`, comes after the workspace's.
            is_of_a_workspace = any(name != workspace.id for name in _WORKSPACE_FOLDER.findall(entry))
            path += [_moved(entry, workspace), *([] if is_of_a_workspace else [entry])]
        elif not _runs_another_tree(str(prefix), workspace):
            if is_virtualenv and not is_layered:
                path, is_layered = [*path, *_layer_over(prefix, workspace)], True
            path.append(entry)

    active = Path(_moved(environ.get("VIRTUAL_ENV", ""), workspace))
    candidates = [active] if workspace.contains(str(active)) else []
    candidates += [workspace.folder / folder / name for folder in folders for name in _NAMES]
    own = next(filter(_is_virtualenv, candidates), None)
    if own:
        variables["VIRTUAL_ENV"] = str(own)
    # A command may make the virtualenv and use it at once.
    first = [*(f"{each}/bin" for each in (candidates[0], own) if each), _programs(home)]
    variables.setdefault("PIP_REQUIRE_VIRTUALENV", "1")
    return variables | {"PATH": ":".join(dict.fromkeys([*first, *path]))}


def _is_virtualenv(folder: Path) -> bool:
    return os.path.isfile(f"{folder}/pyvenv.cfg")


def _other_tree(path: str, workspace: Workspace) -> str | None:
    """The top of the main checkout, or of another workspace, if a real path lies in one."""
    if not path.startswith("/") or path.startswith(workspace.path):
        return None
    for found in _WORKSPACE_FOLDER.finditer(path):
        if found[1] != workspace.id:
            return path[: found.end()]
    root = workspace.repository.root
    return root if f"{path}/".startswith(f"{root}/") else None


def _moved(path: str, workspace: Workspace) -> str:
    """A path in another tree of the repository, as the same path in the workspace."""
    real = os.path.realpath(path) if os.path.isabs(path) else ""
    top = _other_tree(real, workspace)
    return workspace.path + real.removeprefix(top) if top else path


def _runs_another_tree(prefix: str, workspace: Workspace) -> bool:
    """Whether an environment lies in another tree of the repository, or has one installed as editable."""
    if _other_tree(os.path.realpath(prefix), workspace):
        return True
    for site in _sites(prefix):
        for name in os.listdir(site):
            if name.endswith((".pth", ".egg-link")) or (name.endswith(".py") and "editable" in name):
                with suppress(OSError), open(f"{site}/{name}", errors="replace") as file:
                    places = _PLACE.findall(file.read(_LONGEST_FINDER))
                    if any(_other_tree(os.path.realpath(place), workspace) for place in places):
                        return True
    return False


def _sites(prefix: str) -> list[str]:
    """An environment's folders of installed packages."""
    try:
        names = os.listdir(f"{prefix}/lib")
    except OSError:
        return []
    return list(filter(os.path.isdir, (f"{prefix}/lib/{name}/site-packages" for name in names)))


def _layer_over(prefix: Path, workspace: Workspace) -> list[str]:
    """Make a virtualenv that has the packages of the user's, and takes all that is installed. Return its `bin`."""
    if workspace.contains(os.path.realpath(prefix)) or not os.path.isdir(workspace.admin):
        return []
    layer = Path(workspace.admin, f"{_LAYER}-{_digest(str(prefix))}")
    if not _is_virtualenv(layer):
        (layer / "bin").mkdir(parents=True, exist_ok=True)
        for site in map(Path, _sites(str(prefix))):
            own_site = layer / site.relative_to(prefix)
            own_site.mkdir(parents=True, exist_ok=True)
            files.publish(own_site / "below.pth", f"import site; site.addsitedir({str(site)!a})\n".encode())
        for python in prefix.glob("bin/python*"):
            with suppress(FileExistsError):
                (layer / "bin" / python.name).symlink_to(python.resolve())
        for script in filter(_is_python_script, prefix.glob("bin/*")):
            # The script names the Python below, which does not see the layer.
            wrapper = layer / "bin" / script.name
            run = shlex.join([str(layer / "bin/python3"), str(script)])
            wrapper.write_bytes(os.fsencode(f'#!/bin/sh\nexec {run} "$@"\n'))
            wrapper.chmod(0o700)
        files.publish(layer / "pyvenv.cfg", (prefix / "pyvenv.cfg").read_bytes())
    return [f"{layer}/bin"]


def _is_python_script(path: Path) -> bool:
    if path.name.startswith("python") or not path.is_file() or not os.access(path, os.R_OK | os.X_OK):
        return False
    with path.open("rb") as file:
        start = file.read(256)
    return start.startswith(b"#!") and os.fsencode(f"{path.parent}/python") in start


def _programs(home: Home) -> str:
    """A folder with `pip` as above, and with `commission`, whose own environment may have left the PATH."""
    commission = f"{sysconfig.get_path('scripts')}/commission"
    folder = Path(home.path("run", f"programs-{_digest(_PIP + commission)}"))
    if not (folder / "pip").exists():
        home.private("run", folder.name)
        scripts = {"commission": f'#!/bin/sh\nexec {shlex.quote(commission)} "$@"\n'}
        for name, text in (
            (scripts if os.path.exists(commission) else {}) | {"pip3": _PIP, "pip": _PIP}
        ).items():
            aside = folder / f".{name}-{os.urandom(4).hex()}"
            aside.write_bytes(os.fsencode(text))
            aside.chmod(0o700)
            aside.replace(folder / name)
    return str(folder)


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:12]
