"""Each `setup` recipe against the real tool, with packages that the test makes, so that no network is needed."""

import io
import json
import os
import shutil
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from commission.workspace.config import recipes
from support import require, tree

pytestmark = pytest.mark.thorough

OFFLINE = {
    "UV_OFFLINE": "1",
    "UV_PYTHON": sys.executable,
    "PIP_NO_INDEX": "1",
    "POETRY_KEYRING_ENABLED": "false",
    "npm_config_offline": "true",
    "npm_config_update_notifier": "false",
    "YARN_ENABLE_NETWORK": "0",
    "YARN_ENABLE_TELEMETRY": "0",
    "CARGO_NET_OFFLINE": "true",
    # rustup's programs look for their toolchain in the home folder, which the tests replace.
    "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", os.path.expanduser("~/.rustup")),
    "GOPROXY": "off",
    "GOSUMDB": "off",
    "CGO_ENABLED": "0",
    "COMPOSER_ALLOW_SUPERUSER": "1",
    "COMPOSER_DISABLE_NETWORK": "1",
}
# A build backend that needs no package: it links the project's `src` folder, and declares its `test` extra.
BACKEND = """
import tomllib, zipfile, os
def build_editable(folder, config_settings=None, metadata_directory=None):
    extra = tomllib.load(open("pyproject.toml", "rb"))["project"]["optional-dependencies"]["test"][0]
    with zipfile.ZipFile(f"{folder}/shop-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("shop.pth", os.path.abspath("src"))
        wheel.writestr("shop-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: shop\\nVersion: 1\\n"
            f"Provides-Extra: test\\nRequires-Dist: {extra} ; extra == 'test'\\n")
        wheel.writestr("shop-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        wheel.writestr("shop-1.dist-info/RECORD", "")
    return "shop-1-py3-none-any.whl"
"""
EXTENSION = """
#include <Python.h>
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "fast", "%s"};
PyMODINIT_FUNC PyInit_fast(void) { return PyModule_Create(&module); }
"""


@pytest.fixture
def shop(served):
    """A repository that ignores nothing, so that whatever a recipe leaves behind shows."""
    served.commit({".gitignore": ""})
    served.machine.env |= OFFLINE
    return served


def save(shop, *paths):
    """Commit these paths, and delete whatever else the tools have made in the main checkout."""
    shop.git("add", "--", *paths)
    shop.git("commit", "-qm", "Change the dependencies")
    shop.git("clean", "-ffdxq", "--exclude=.commission.json")


def accept(shop, recipe):
    assert shop.json("init")["proposed"]["hooks"]["setup"] == [{"recipe": recipe}]
    shop.json("trust", "--yes")


def output(shop, command):
    """Run a command in a new workspace, in which the recipe and the command must leave nothing for git to see."""
    workspace = shop.up()
    assert shop.git("status", "--porcelain", cwd=workspace["path"]) == ""
    done = shop.run("workspace", "exec", workspace["task"], "--", "sh", "-c", command)
    assert shop.git("status", "--porcelain", cwd=workspace["path"]) == ""
    return done.stdout.strip()


def wheel(shop, version, name="greet"):
    path = shop.out / f"{name}-{version}-py3-none-any.whl"
    info = f"{name}-{version}.dist-info"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(f"{name}.py", f"print({version})")
        archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{info}/RECORD", "")
    return f"{name} @ file://{path}"


def pyproject(name="shop"):
    return f'[project]\nname = "{name}"\nversion = "1"\nrequires-python = ">=3.11"\n'


def uv_project(shop, version):
    extra = f'[project.optional-dependencies]\ntest = ["{wheel(shop, version)}"]\n'
    shop.write({"pyproject.toml": pyproject() + extra})
    shop.sh("uv lock -q")
    return ["pyproject.toml"]


def poetry_project(shop, version):
    # Poetry locks a file by its path from the project.
    path = Path(wheel(shop, version).partition("file://")[2])
    path.rename(shop.root / path.name)
    group = "[tool.poetry.group.test]\noptional = true\n[tool.poetry.group.test.dependencies]\n"
    shop.write({"pyproject.toml": f'{pyproject()}{group}greet.path = "{path.name}"\n'.replace("\n", "\r\n")})
    shop.sh("poetry lock")
    return ["pyproject.toml", "*.whl"]


def node_project(lock_command, **fields):
    def write(shop, version):
        files = {"package.json": json.dumps({"name": "greet", "version": f"{version}.0.0"})}
        files["index.js"] = f"console.log({version})"
        with tarfile.open(shop.out / f"greet-{version}.tgz", "w:gz") as archive:
            for name, text in files.items():
                entry = tarfile.TarInfo(f"package/{name}")
                entry.size = len(text)
                archive.addfile(entry, io.BytesIO(text.encode()))
        (shop.out / f"greet-{version}.tgz").rename(shop.root / f"greet-{version}.tgz")
        needs = {"greet": f"file:./greet-{version}.tgz"}
        shop.write({"package.json": json.dumps({"name": "shop", "devDependencies": needs, **fields})})
        shop.sh(lock_command)
        return ["package.json", "*.tgz"]

    return write


def berry_project(shop, version):
    if version == 1:
        (shop.out / "bin").mkdir()
        (shop.out / "bin/yarn").symlink_to(require("yarn-berry"))
        shop.machine.env["PATH"] = f"{shop.out}/bin{os.pathsep}{shop.machine.env['PATH']}"
    return node_project("yarn install --no-immutable >&2")(shop, version)


def go_project(shop, version):
    # A folder can stand for a module proxy.
    module, release = "example.invalid/greet", f"v1.{version}.0"
    folder = shop.out / "proxy" / module / "@v"
    shop.write(
        {f"{release}.mod": f"module {module}\n", f"{release}.info": json.dumps({"Version": release})}, folder
    )
    with zipfile.ZipFile(folder / f"{release}.zip", "w") as archive:
        archive.writestr(f"{module}@{release}/greet.go", f"package greet\nconst Version = {version}\n")
    shop.machine.env |= {"GOPROXY": f"file://{shop.out}/proxy", "GOFLAGS": "-modcacherw"}
    main = f'package main\nimport "{module}"\nfunc main() {{ println(greet.Version) }}\n'
    shop.write({"go.mod": f"module shop\ngo 1.18\nrequire {module} {release}\n", "main.go": main})
    shop.sh("go mod tidy; go clean -modcache")
    return ["go.mod", "main.go"]


def cargo_project(shop, version):
    crate = f'[package]\nname = "greet"\nversion = "{version}.0.0"\n'
    files = {"Cargo.toml": crate, "src/lib.rs": f"pub const VERSION: u8 = {version};"}
    greet = shop.machine.repository(f"greet-{version}", files=files)
    # Offline, Cargo would not clone even a local repository. The project names no registry.
    shop.machine.env["CARGO_NET_OFFLINE"] = "false"
    manifest = (
        f'[package]\nname = "shop"\nversion = "1.0.0"\n[dependencies]\ngreet.git = "file://{greet.root}"\n'
    )
    shop.write({"Cargo.toml": manifest, "src/main.rs": 'fn main() { print!("{}", greet::VERSION) }'})
    shop.sh('cargo generate-lockfile; rm -rf "$HOME/.cargo/git"')
    return ["Cargo.toml", "src"]


def gemspec(version):
    return f"Gem::Specification.new('greet', '{version}') {{ |s| s.summary = 'Hi'; s.authors = ['A'] }}"


def bundler_project(shop, version):
    greet = shop.machine.repository(
        f"greet-{version}", files={"greet.gemspec": gemspec(version), "lib/greet.rb": f"p {version}"}
    )
    shop.machine.env["BUNDLE_PATH"] = "vendor/bundle"
    shop.write({"Gemfile": f"gem 'greet', git: '{greet.root}', branch: 'main'\n"})
    shop.sh("bundle lock")
    return ["Gemfile"]


def composer_project(shop, version):
    package = {"name": "shop/greet", "version": f"{version}.0.0", "autoload": {"files": ["greet.php"]}}
    folder = shop.out / f"greet-{version}"
    shop.write({"composer.json": json.dumps(package), "greet.php": f"<?php echo {version};"}, folder)
    sources = [{"type": "path", "url": str(folder)}, {"packagist.org": False}]
    shop.write({"composer.json": json.dumps({"repositories": sources, "require-dev": {"shop/greet": "*"}})})
    shop.sh("composer update --no-install --no-audit")
    return ["composer.json"]


PYTHON, NODE = ".venv/bin/python -B -c 'import greet'", "node -e 'require(\"greet\")'"
RUBY = "bundle exec ruby -e 'require \"greet\"'"
# By test id: the recipe, the program that it needs, its lock file, what writes a project, and what prints the version.
LOCKED = {
    "uv": ("uv", "uv", "uv.lock", uv_project, PYTHON),
    "poetry": ("poetry", "poetry", "poetry.lock", poetry_project, PYTHON),
    "npm": ("npm", "npm", "package-lock.json", node_project("npm install --package-lock-only --no-audit"), NODE),
    "pnpm": ("pnpm", "pnpm", "pnpm-lock.yaml", node_project("pnpm install --lockfile-only"), NODE),
    "yarn": ("yarn", "yarn", "yarn.lock", node_project("yarn install --offline"), NODE),
    "berry": ("yarn", "yarn-berry", "yarn.lock", berry_project, f"yarn {NODE}"),
    "bun": ("bun", "bun", "bun.lock", node_project("bun install"), NODE),
    "go": ("go", "go", "go.sum", go_project, "GOPROXY=off go run . 2>&1"),
    "cargo": ("cargo", "cargo", "Cargo.lock", cargo_project, "cargo run -q --offline"),
    "bundler": ("bundler", "bundle", "Gemfile.lock", bundler_project, RUBY),
    "composer": ("composer", "composer", "composer.lock", composer_project, "php vendor/autoload.php"),
}  # fmt: skip


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


def with_tools(*tools):
    return [pytest.param(tool, marks=needs(LOCKED[tool][1])) for tool in tools]


@pytest.mark.parametrize("tool", with_tools(*LOCKED))
def test_proposed_recipe_installs_what_is_locked_now(shop, tool):
    recipe, _, lock, write, proof = LOCKED[tool]
    save(shop, *write(shop, 1), lock)
    accept(shop, recipe)
    shop.json("workspace", "warm")
    save(shop, *write(shop, 2), lock)
    shop.machine.env["NODE_ENV"] = "production"
    assert output(shop, proof) == "2"


# Go and the later Yarn cannot work without their lock files, nor Bundler with a gem from git.
@pytest.mark.parametrize(
    "tool", with_tools("uv", "poetry", "npm", "pnpm", "yarn", "bun", "cargo", "composer")
)
def test_recipe_leaves_no_lock_file_in_a_project_that_has_none(shop, tool):
    recipe, _, _, write, proof = LOCKED[tool]
    save(shop, *write(shop, 1))
    shop.configure(hooks={"setup": [{"recipe": recipe}]})
    assert output(shop, proof) == "1"


@needs("composer")
def test_what_a_recipe_installed_is_not_kept_as_work(shop):
    save(shop, *composer_project(shop, 1))
    accept(shop, "composer")
    assert shop.json("workspace", "down", shop.up()["task"])["kept"] == []


def test_pip_installs_requirements_the_project_its_test_extra_and_its_groups(shop):
    backend = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    extras = f'[project.optional-dependencies]\ntest = ["{wheel(shop, 2, "two")}"]\ndocs = ["missing"]\n'
    groups = (
        f'[dependency-groups]\ndev = [{{include-group = "lint"}}]\nlint = ["{wheel(shop, 3, "three")}"]\n'
    )
    shop.commit(
        {
            "pyproject.toml": backend + pyproject() + extras + groups,
            "backend.py": BACKEND,
            "src/shop.py": "print(4)",
            "requirements/test.txt": wheel(shop, 1, "one"),
        }
    )
    accept(shop, "pip")
    shop.machine.env["PIP_TARGET"] = str(shop.out / "elsewhere")
    assert output(shop, ".venv/bin/python -B -c 'import one, two, three, shop'").split() == [
        "1",
        "2",
        "3",
        "4",
    ]
    assert not (shop.out / "elsewhere").exists()


@pytest.mark.parametrize("tool", with_tools("uv", "poetry"))
def test_python_recipe_leaves_the_callers_environment_alone(shop, tool):
    recipe, _, lock, write, proof = LOCKED[tool]
    save(shop, *write(shop, 1), lock)
    theirs = shop.out / "theirs"
    shop.sh(f"uv venv -q '{theirs}'")
    before = tree(theirs)
    accept(shop, recipe)
    shop.machine.env |= dict.fromkeys(["VIRTUAL_ENV", "CONDA_PREFIX", "UV_PROJECT_ENVIRONMENT"], str(theirs))
    shop.machine.env["POETRY_VIRTUALENVS_CREATE"] = "false"
    assert output(shop, proof) == "1"
    assert tree(theirs) == before


@needs("uv")
def test_uv_installs_the_test_groups_of_a_workspaces_members(shop):
    groups = f'[dependency-groups]\ntests = ["{wheel(shop, 1)}"]\n'
    shop.write(
        {
            "pyproject.toml": '[tool.uv.workspace]\nmembers = ["api"]\n',
            "api/pyproject.toml": pyproject("api") + groups,
        }
    )
    shop.sh("uv lock -q")
    save(shop, ".")
    accept(shop, "uv")
    assert output(shop, PYTHON) == "1"


@needs("poetry")
def test_poetry_installs_the_project_itself_if_it_has_a_package(shop):
    shop.commit(
        {
            "pyproject.toml": f"{pyproject()}[tool.poetry]\npackage-mode = true\n",
            "src/shop/__init__.py": "print(2)",
        }
    )
    accept(shop, "poetry")
    assert output(shop, ".venv/bin/python -B -c 'import shop'") == "2"


@needs("bundle")
def test_bundler_leaves_no_lock_file_in_a_gem_that_has_none(shop):
    shop.commit({"Gemfile": "gemspec", "greet.gemspec": gemspec(1), "lib/greet.rb": "p 1"})
    accept(shop, "bundler")
    assert output(shop, RUBY) == "1"


@needs("uv")
def test_recipe_hides_only_the_folders_that_it_made(shop):
    save(shop, *uv_project(shop, 1), "uv.lock")
    shop.write({"build/notes.txt": "Mine"})
    shop.sh(f"sh '{recipes.named('uv').path}'")
    assert shop.git("status", "--porcelain") == "?? build/"


@needs("yarn")
def test_yarn_1_refuses_a_later_yarns_lock_file(shop):
    shop.commit({"package.json": "{}", "yarn.lock": "__metadata:\n  version: 8\n"})
    accept(shop, "yarn")
    assert "corepack enable" in shop.run("workspace", "up", "--new", "A task", code=2).stderr


@needs("bundle")
def test_bundler_gets_the_main_checkouts_local_settings(shop):
    save(shop, *bundler_project(shop, 1), "Gemfile.lock")
    del shop.machine.env["BUNDLE_PATH"]
    shop.sh("bundle config set --local path vendor/bundle")
    accept(shop, "bundler")
    assert output(shop, "ls vendor/bundle") == "ruby"


@needs("uv")
@needs("cc")
def test_verify_never_gets_an_old_build_of_an_extension_from_uv(shop):
    wheels = os.environ.get("RECIPE_WHEELS") or pytest.skip("needs setuptools in RECIPE_WHEELS")
    shop.machine.env |= {"UV_FIND_LINKS": wheels, "UV_NO_INDEX": "1"}
    setup = "from setuptools import *\nsetup(py_modules=[], ext_modules=[Extension('fast', ['fast.c'], optional=True)])"
    backend = '[build-system]\nrequires = ["setuptools"]\nbuild-backend = "setuptools.build_meta"\n'
    shop.write(
        {
            "pyproject.toml": backend + pyproject(),
            "setup.py": setup,
            "fast.c": EXTENSION % "old",
            ".gitignore": "*.so\n",
        }
    )
    shop.sh("uv lock -q")
    save(shop, ".")
    check = """.venv/bin/python -B -c 'import fast; print(fast.__doc__)' >>"$OUT/seen" """
    shop.configure(hooks={"setup": [{"recipe": "uv"}], "verify": [check]})

    def land(source, code):
        workspace = shop.json("workspace", "up", "--new", "A task")
        shop.commit({"fast.c": source}, workspace["path"])
        shop.run("workspace", "land", workspace["task"], code=code)

    land(EXTENSION % "first", 0)
    land(EXTENSION % "second", 0)
    assert Path(shop.out, "seen").read_text().split() == ["first", "second"]
    # The extension is optional, so the install succeeds without it.
    land("This does not compile.", 2)
