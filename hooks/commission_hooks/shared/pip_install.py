"""What the `pip` recipe installs. As a program, it installs that into the environment that runs it.

The project's own Python runs this file, so it imports nothing of commission and works from Python 3.8 on.
"""

from __future__ import annotations

import codecs
import configparser
import importlib
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

# python.sh has the same names.
FOR_DEVELOPMENT = ("dev", "develop", "development", "test", "tests", "testing")
_NAMED_FOR_DEVELOPMENT = (
    "requirements-{}.txt",
    "requirements_{}.txt",
    "requirements.{}.txt",
    "{}-requirements.txt",
    "{}_requirements.txt",
    "requirements/{}.txt",
)
_INCLUDE = re.compile(r"^\s*(?:-r|--requirement)[ =]*(\S+)", re.M)
_THE_PROJECT = re.compile(r"^\s*((-e|--editable)[ =]*)?(file:)?\./?(\[.*\])?\s*(#.*)?$", re.M)


def read(path: Path) -> str:
    """Return a file's text with plain line ends, or nothing if it is not a regular file that can be read."""
    try:
        raw = path.read_bytes() if path.is_file() else b""
    except OSError:
        return ""
    # `pip freeze > requirements.txt` writes UTF-16 in PowerShell.
    encoding = "utf-16" if raw.startswith(codecs.BOM_UTF16_LE) else "utf-8-sig"
    return raw.decode(encoding, "replace").replace("\r\n", "\n")


def read_toml(path: Path) -> dict[str, Any]:
    parser = importlib.import_module("tomllib" if sys.version_info >= (3, 11) else "pip._vendor.tomli")
    try:
        return dict(parser.loads(read(path)))
    except ValueError:
        return {}


def table(document: object, *keys: str) -> dict[str, Any]:
    """Return the table at this path of keys, or an empty one if something else is there."""
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document if isinstance(document, dict) else {}


def strings(value: object) -> list[str]:
    return [each for each in value if isinstance(each, str)] if isinstance(value, list) else []


def requirements_files(folder: Path) -> list[str]:
    names = [form.format(word) for form in _NAMED_FOR_DEVELOPMENT for word in FOR_DEVELOPMENT]
    names = ["requirements.txt", "requirements/base.txt", "requirements/local.txt", *names]
    names += ["tests/requirements.txt", "test/requirements.txt"]
    return [name for name in names if (folder / name).is_file()]


def requirements_text(folder: Path, names: list[str]) -> str:
    """Return the text of these requirements files, and of all that they include."""
    texts: dict[str, str] = {}
    waiting = [folder / name for name in names]
    while waiting:
        path = waiting.pop()
        real = os.path.realpath(path)
        if real not in texts:
            texts[real] = read(path)
            waiting += [path.parent / name for name in _INCLUDE.findall(texts[real])]
    return "\n".join(texts.values())


def is_package(folder: Path) -> bool:
    """Whether the project can be installed. An application may use pyproject.toml just to list dependencies."""
    pyproject = read_toml(folder / "pyproject.toml")
    if table(pyproject, "tool", "uv").get("package") is False:
        return False
    if re.search(r"\b(setuptools|distutils|skbuild)\b", read(folder / "setup.py")):
        return True
    if "build-system" in pyproject:
        described = "project" in pyproject or table(pyproject, "tool", "flit")
        return bool(described) or "[metadata]" in read(folder / "setup.cfg")
    name = re.sub(r"[-.]", "_", str(table(pyproject, "project").get("name", "")))
    has_sources = (folder / "src").is_dir() or (folder / f"{name}.py").is_file()
    return bool(name) and (has_sources or bool(table(pyproject, "tool", "setuptools")))


def arguments(folder: Path) -> list[list[str]]:
    """Return the arguments of each `pip install` that is needed."""
    pyproject = read_toml(folder / "pyproject.toml")
    files = requirements_files(folder)
    # One file with hashes makes pip ask for them of everything else in the same call.
    hashed = [name for name in files if "--hash" in requirements_text(folder, [name])]
    rest = [f"--requirement={name}" for name in files if name not in hashed]
    if not _THE_PROJECT.search(requirements_text(folder, files)):
        rest += _project(folder, pyproject)
    groups = table(pyproject, "dependency-groups")
    for name in FOR_DEVELOPMENT:
        rest += _group(groups, name, ())
    rest += _kept_by_other_tools(pyproject)
    if "pytest" not in declared(folder, rest) + requirements_text(folder, hashed):
        rest += _from_test_runners(folder, pyproject)
    calls = [[f"--requirement={name}" for name in hashed], list(dict.fromkeys(rest))]
    return [call for call in calls if call]


def declared(folder: Path, words: list[str]) -> str:
    """Return a text that names the packages for which these arguments of pip ask directly."""
    files = [word.partition("=")[2] for word in words if word.startswith("--requirement=")]
    text = "\n".join([*words, re.sub(r"#.*", "", requirements_text(folder, files))])
    own = re.findall(r"^(?:-e\s*|--editable[ =])?\.(?:\[(.*)\])?\s*$", text, re.M)
    if not own:
        return text
    project = table(read_toml(folder / "pyproject.toml"), "project")
    extras = re.findall(r"[\w-]+", " ".join(own))
    older = re.sub(r"\[tool:pytest\]|tests_require\s*=\s*\[[^]]*\]", "", _older_metadata(folder))
    return "\n".join([text, *_dependencies(project, extras), older if extras else ""])


def _project(folder: Path, pyproject: dict[str, Any]) -> list[str]:
    project = table(pyproject, "project")
    extras = [name for name in FOR_DEVELOPMENT if name in table(project, "optional-dependencies")]
    if not is_package(folder):
        return _dependencies(project, extras)
    if "optional-dependencies" not in project:
        # setup.py cannot be read without running it. pip only warns of an extra that turns out not to exist.
        older = _older_metadata(folder).partition("extras")[2]
        dynamic = table(pyproject, "tool", "setuptools", "dynamic", "optional-dependencies")
        named = {*re.findall(r"""(\w+)["']?\]?\s*[:=]""", older), *dynamic}
        extras = [name for name in FOR_DEVELOPMENT if name in named]
    return [f"--editable=.[{','.join(extras)}]" if extras else "--editable=."]


def _older_metadata(folder: Path) -> str:
    return read(folder / "setup.cfg") + read(folder / "setup.py")


def _dependencies(project: dict[str, Any], extras: list[str]) -> list[str]:
    """Return what a project needs with these extras, which may refer to its other extras by its own name."""
    found = strings(project.get("dependencies"))
    itself = re.compile(rf"{re.escape(str(project.get('name')))}\s*\[(.*)\]", re.I)
    wanted = list(extras)
    for extra in wanted:
        for requirement in strings(table(project, "optional-dependencies").get(extra)):
            reference = itself.match(requirement)
            if reference:
                wanted += [name for name in re.findall(r"[\w.-]+", reference[1]) if name not in wanted]
            else:
                found.append(requirement)
    return found


def _group(groups: dict[str, Any], name: str, including: tuple[str, ...]) -> list[str]:
    """Return a dependency group's requirements. The pip of a new environment is often too old for `--group`."""
    entries = groups.get(name)
    if name in including or not isinstance(entries, list):
        return []
    found = strings(entries)
    for entry in entries:
        if isinstance(entry, dict):
            found += _group(groups, str(entry.get("include-group")), (*including, name))
    return found


def _kept_by_other_tools(pyproject: dict[str, Any]) -> list[str]:
    """Return the development dependencies that PDM, Rye and uv keep in tables of their own."""
    lists = [table(pyproject, "tool", "pdm", "dev-dependencies").get(name) for name in FOR_DEVELOPMENT]
    lists += [table(pyproject, "tool", tool).get("dev-dependencies") for tool in ("rye", "uv")]
    return [each for listed in lists for each in strings(listed) if not each.startswith("-")]


def _from_test_runners(folder: Path, pyproject: dict[str, Any]) -> list[str]:
    """Return the requirements of the tests, where only Hatch or tox has been told of them."""
    environments = table(pyproject, "tool", "hatch", "envs")
    lines = []
    for name in ("default", "test", "hatch-test"):
        for key in ("dependencies", "extra-dependencies"):
            lines += strings(table(environments, name).get(key))
    if "hatch-test" in environments:
        lines.append("pytest")
    tox = configparser.ConfigParser(interpolation=None, strict=False, inline_comment_prefixes=("#",))
    try:
        tox.read_string(read(folder / "tox.ini"))
    except configparser.Error:
        tox.clear()
    lines += tox.get("testenv", "deps", fallback="").splitlines()
    # The rest are options, or hold conditions and substitutions that only those tools understand.
    return [line for line in lines if re.match(r"\w", line) and not re.search(r"\{|:\s", line)]


def main() -> int:
    for call in arguments(Path()):
        pip = [sys.executable, "-m", "pip", "install", "--disable-pip-version-check", "--no-input"]
        code = subprocess.call([*pip, *call])
        if code:
            return code
    return 0


if __name__ == "__main__":
    sys.exit(main())
