"""Projects of uv, Poetry and pip."""

import posixpath
import re
import shlex
from pathlib import Path

from commission_hooks.ecosystems.checkout import Checkout, Folder, is_sample
from commission_hooks.ecosystems.project import Check, Project, Server
from commission_hooks.shared import pip_install
from commission_hooks.shared.pip_install import read, read_toml, strings, table

PROGRAMS = "uv poetry pip pip3 pipenv pdm hatch python python3 pytest tox nox"

_MANIFESTS = ("uv.lock", "poetry.lock", "pyproject.toml", "setup.py", "requirements.txt")
_TEST_FILE = r"(.*/)?(test_?[^/]*|[^/]*_test)\.py"
_APPLICATION = r"(src/)?(\w+/)?(main|app|server|api|wsgi|asgi)\.py"
_SETS_VARIABLES = re.compile(
    r"^[\t @]*((?:[A-Z_]+=[\w./:-]+ )+)((uv|poetry) run )?((coverage run|python3?) -m )?pytest\b", re.M
)

_COMPILES = re.compile(
    r"ext[-_]modules|cythonize|cffi_modules|rust_extensions|setuptools[-_]rust|cmdclass"
    r"|maturin|mesonpy|scikit[-_]build|skbuild|py[-_]build[-_]cmake"
    r"|hatch\.build\.(targets\.wheel\.)?(hooks\.(?!vcs|version)|force-include|shared-)"
    r"|tool\.poetry\.build\b|^build\s*=\s*.[\w/]+\.py|run-setuptools|pdm_build",
    re.M,
)
_LOCAL_COPY = re.compile(r"^\s*(\.|[\w-]+/|(\S+\s*@\s*)?file:)", re.M)


def projects(checkout: Checkout) -> list[Project]:
    found: list[Project] = []
    taken: set[Folder] = set()
    for folder in _candidates(checkout):
        recipe = _recipe(checkout, folder)
        if recipe is None or folder in taken:
            continue
        members = _members(checkout, folder) if recipe == "uv" else []
        taken.update(members)
        taken.update(Folder(posixpath.normpath(folder / path)) for path in _editables(checkout.root / folder))
        packages = _packages(checkout, folder, recipe, members)
        own = [member for member in members if not is_sample(member.relative_to(folder))]
        checks = _checks(checkout, folder, own, packages)
        servers = [server for each in (folder, *own) if (server := _server(checkout, folder, each, packages))]
        program = "python3" if recipe == "pip" else recipe
        remarks = []
        if not checks and checkout.below(folder, _TEST_FILE):
            remarks.append(
                f"{folder}/ has Python tests, but pytest is not among the packages that it installs."
            )
        found.append(Project(folder, recipe, program, _MANIFESTS, checks, servers, remarks))
    return found


def builds_sources(folder: Path) -> bool:
    """Whether an install compiles a part of the project, or copies one instead of linking to it."""
    requirements = pip_install.requirements_text(folder, pip_install.requirements_files(folder))
    if _LOCAL_COPY.search(requirements) or "source = { directory = " in read(folder / "uv.lock"):
        return True
    if re.search(
        r'develop = false\n(?:(?!\[\[package).*\n)*?type = "directory"', read(folder / "poetry.lock")
    ):
        return True
    pyproject = read(folder / "pyproject.toml")
    locked = (folder / "uv.lock").is_file() or (folder / "poetry.lock").is_file()
    # Without a lock file, nothing tells which local packages there are, or that what they need has changed.
    if not locked and re.search(r"tool\.uv\.workspace|\{\s*path\s*=|@\s*file:", pyproject):
        return True
    for package in {".", *_editables(folder)}:
        if _COMPILES.search(read(folder / package / "pyproject.toml") + read(folder / package / "setup.py")):
            return True
    return False


def _candidates(checkout: Checkout) -> list[Folder]:
    folders = {*checkout.candidates(*_MANIFESTS, "requirements-dev.txt")}
    for each in checkout.folders_with("base.txt", "dev.txt", "local.txt"):
        if each.name == "requirements" and checkout.is_own(each.parent):
            folders.add(each.parent)
    return sorted((each for each in folders if each.name != "requirements"), key=lambda each: each.parts)


def _recipe(checkout: Checkout, folder: Folder) -> str | None:
    pyproject = checkout.toml(folder, "pyproject.toml")
    uv = table(pyproject, "tool", "uv")
    if checkout.has(folder, "uv.lock"):
        return "uv"
    if checkout.has(folder, "poetry.lock") or table(pyproject, "tool", "poetry"):
        return "poetry"
    # pip would take these members and sources from an index instead.
    if "workspace" in uv or "sources" in uv:
        return "uv"
    return "pip" if pip_install.arguments(checkout.root / folder) or "project" in pyproject else None


def _members(checkout: Checkout, folder: Folder) -> list[Folder]:
    workspace = table(checkout.toml(folder, "pyproject.toml"), "tool", "uv", "workspace")
    globs = [*strings(workspace.get("members")), *(f"!{glob}" for glob in strings(workspace.get("exclude")))]
    return checkout.members(folder, "pyproject.toml", globs)


def _editables(folder: Path) -> list[str]:
    """Return the paths of the local packages that are installed as links to their sources."""
    requirements = pip_install.requirements_text(folder, pip_install.requirements_files(folder))
    return [
        *re.findall(r'^source = \{ editable = "(.*)" \}', read(folder / "uv.lock"), re.M),
        *re.findall(r'^type = "directory"\nurl = "(.*)"', read(folder / "poetry.lock"), re.M),
        *re.findall(r"^\s*(?:-e|--editable)[ =]*([\w./-]+)(?=[\s\[]|$)", requirements, re.M),
    ]


def _packages(checkout: Checkout, folder: Folder, recipe: str, members: list[Folder]) -> set[str]:
    """Return words among which are the names of the packages that the recipe installs."""
    path = checkout.root / folder
    if recipe == "pip":
        text = pip_install.declared(path, [word for call in pip_install.arguments(path) for word in call])
    elif checkout.has(folder, f"{recipe}.lock"):
        text = " ".join(re.findall(r'^name = "(.*)"', checkout.text(folder, f"{recipe}.lock"), re.M))
    else:
        text = " ".join(_named_dependencies(checkout.root / each) for each in (folder, *members))
    text = text.lower().replace("_", "-").replace("fastapi[standard]", "fastapi-cli")
    return set(re.findall(r"[\w-]+", text))


def _named_dependencies(folder: Path) -> str:
    pyproject = read_toml(folder / "pyproject.toml")
    tables = [("project",), ("dependency-groups",), ("tool", "poetry"), ("tool", "uv")]
    return repr([table(pyproject, *keys) for keys in tables])


def _python(top: Folder, folder: Folder) -> str:
    # Below the top, the virtualenv is found on PATH. Python 3.14 warns if its own path has `..` in it.
    return ".venv/bin/python" if folder == top else "python"


def _pytest(checkout: Checkout, top: Folder, folder: Folder) -> str:
    """Return the command for pytest, with the variables that the project's own scripts set for it."""
    scripts = checkout.text(folder, "scripts/test.sh", "scripts/test", "Makefile")
    variables = _SETS_VARIABLES.search(scripts)
    return f"{variables[1] if variables else ''}{_python(top, folder)} -m pytest"


def _manage_py(checkout: Checkout, folder: Folder) -> Folder | None:
    """Return the folder of Django's manage.py, which may lie one below the requirements."""
    for path in sorted(checkout.below(folder, r"([^/]+/)?manage\.py"), key=len):
        inner = Folder(path).parent
        belongs_to_another = inner.parts and (is_sample(inner) or checkout.has(folder / inner, *_MANIFESTS))
        if not belongs_to_another and "django" in checkout.text(folder, path).lower():
            return folder / inner
    return None


def _checks(checkout: Checkout, top: Folder, members: list[Folder], packages: set[str]) -> list[Check]:
    settings = checkout.text(top, "pyproject.toml", "setup.cfg", "tox.ini")
    configured = checkout.has(top, "pytest.ini") or re.search(r"^\[(tool[.:])?pytest\b", settings, re.M)
    # One set of requirements may serve a project that lies a folder further down.
    inner = [top / Folder(path).parent for path in checkout.below(top, r"[^/]+/pytest\.ini")]
    inner = [each for each in inner if not is_sample(each) and not checkout.has(each, *_MANIFESTS)]
    tested = [each for each in (*members, *inner) if checkout.below(each, _TEST_FILE)]
    # Each member's tests have their own settings, and their modules' names may clash with another's.
    if configured or not tested:
        checks = [_check(checkout, top, top, packages)]
    else:
        checks = [_check(checkout, top, member, packages) for member in tested]
        if checkout.below(top, f"tests/{_TEST_FILE}") and "pytest" in packages:
            checks.insert(0, Check(f"{_pytest(checkout, top, top)} tests", top))
    found = [check for check in checks if check]
    return [*_static_files(checkout, top), *found] if found else []


def _static_files(checkout: Checkout, top: Folder) -> list[Check]:
    """Django renders no page in a test without a manifest of its static files, if it is set to use one."""
    django = _manage_py(checkout, top)
    if django is None:
        return []
    settings = checkout.below(django, r"(\w+/)?settings(/(base|common|__init__))?\.py")
    if not re.search(r"^[^#\n]*ManifestStaticFilesStorage", checkout.text(django, *settings), re.M):
        return []
    return [
        Check(f"{_python(top, django)} manage.py collectstatic --no-input", django, prepares="collectstatic")
    ]


def _check(checkout: Checkout, top: Folder, folder: Folder, packages: set[str]) -> Check | None:
    django = _manage_py(checkout, folder)
    if django is not None and "pytest-django" not in packages:
        return Check(f"{_python(top, django)} manage.py test", django)
    python = _python(top, folder)
    # Each of pytest's plugins brings pytest with it.
    if any(name == "pytest" or name.startswith("pytest-") for name in packages - {"pytest-runner"}):
        return Check(_pytest(checkout, top, folder), folder)
    tests = checkout.below(folder, r"(\w+/)?(tests?/)?test[^/]*\.py")
    text = checkout.text(folder, *tests)
    if "unittest" not in text or re.search(r"^\s*(import|from) pytest\b", text, re.M):
        return None
    start = Folder(min(tests, key=lambda path: path.count("/"))).parent
    # Discovery enters only packages.
    if not start.parts or checkout.has(folder / start, "__init__.py"):
        return Check(f"{python} -m unittest discover", folder)
    return Check(f"{python} -m unittest discover -s {shlex.quote(str(start))}", folder)


def _server(checkout: Checkout, top: Folder, folder: Folder, packages: set[str]) -> Server | None:
    django = _manage_py(checkout, folder)
    if django is not None:
        return Server(f"{_python(top, django)} manage.py runserver $PORT", django, pages=False)
    python = _python(top, folder)
    for path in checkout.below(folder, _APPLICATION):
        inner = Folder(path).parent
        if is_sample(inner) or (inner.parts and checkout.has(folder / inner, *_MANIFESTS)):
            continue
        made = re.search(
            r"^(\w+)(?:: \w+)? = (FastAPI|Starlette|Litestar|Flask)\(", checkout.text(folder, path), re.M
        )
        if made and made[2] == "Flask":
            return Server(f"{python} -m flask --app {path} run --port $PORT", folder, pages=False)
        if made and made[2] == "FastAPI" and "fastapi-cli" in packages:
            return Server(f"{python} -m fastapi dev {path} --port $PORT", folder, pages=False)
        if made and "uvicorn" in packages:
            module = path.removeprefix("src/").removesuffix(".py").replace("/", ".")
            options = "--app-dir src --reload" if path.startswith("src/") else "--reload"
            return Server(
                f"{python} -m uvicorn {module}:{made[1]} {options} --port $PORT", folder, pages=False
            )
    return None
