"""What `init` proposes for a repository's files, and what it does to a config that exists."""

import codecs
import json
import os
import subprocess

import pytest
from hypothesis import given, settings, strategies as st

from commission.workspace.config import config_edits, detect, recipes
from commission.workspace.config.schema import WorkspaceConfig
from commission.workspace.state.records import Repository
from commission_hooks.ecosystems import forges
from commission_hooks.shared import pip_install

PYTEST = ".venv/bin/python -m pytest"
PROJECT = '[project]\nname = "shop"\n'
PACKAGE = f"[build-system]\n{PROJECT}"


def package(**scripts):
    return json.dumps({"scripts": scripts})


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())


@pytest.fixture
def propose(tmp_path, monkeypatch):
    """Return what is proposed for a repository with these files. Env files are not tracked."""
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)

    def proposal(files, **config):
        write(tmp_path, {".gitignore": ".env*\n!.env.example\n", **files})
        subprocess.run("git init -q && git add -A", shell=True, cwd=tmp_path, check=True)
        return detect.propose(
            Repository(f"{tmp_path}/.git", str(tmp_path)), WorkspaceConfig.model_validate(config)
        )

    return proposal


def messages(proposal, topic):
    return " ".join(gap.message for gap in proposal.gaps if gap.topic == topic)


PROJECTS = {
    "npm with no lock": (
        {"package.json": package(test="mocha", start="node ."), "index.js": "listen(process.env.PORT)", "lib/package.json": "{}"},
        ["setup: recipe npm", "verify: npm test", "service web: npm run start"],
    ),
    "npm's placeholder test": (
        {"package.json": package(test='echo "Error: no test specified" && exit 1', dev="vite & x")},
        ["setup: recipe npm"],
    ),
    "bun's script, not its runner": (
        {"package.json": package(test="vitest", dev="bunx --bun vite"), "bun.lockb": "", "package-lock.json": ""},
        ["setup: recipe bun", "verify: bun run test", "service web: bun run dev --port $PORT"],
    ),
    "packageManager beats a stray lock": (
        {"package.json": '{"packageManager": "yarn@4.1.0"}', "yarn.lock": "", "pnpm-lock.yaml": ""},
        ["setup: recipe yarn"],
    ),
    "tests that would watch": (
        {"a/package.json": package(test="react-scripts test"), "b/package.json": package(**{"test": "jest --watch", "test:ci": "jest"})},
        ["setup: recipe npm (in a)", "setup: recipe npm (in b)", "verify: CI=true npm test (in a)", "verify: npm run test:ci (in b)"],
    ),
    "pnpm monorepo": (
        {
            "package.json": "{}",
            "pnpm-workspace.yaml": "packages:\n  # Ours\n  - 'apps/*'\n  - libs/**\n  - '!apps/old'\ncatalog:\n  a: 1\n",
            "apps/admin/package.json": package(dev="next dev"),
            "apps/admin/package-lock.json": "",
            "apps/old/package.json": "{}",
            "apps/old/yarn.lock": "",
            "apps/store/package.json": package(dev="vite --open", test="playwright test"),
            "libs/a/b/package.json": package(test="vitest"),
        },
        [
            "setup: recipe pnpm", "setup: recipe yarn (in apps/old)", "verify: pnpm test (in libs/a/b)",
            "service web: pnpm run dev --port $PORT (in apps/admin)", "service store: pnpm run dev --port $PORT (in apps/store)",
        ],
    ),
    "many members": (
        {"package.json": '{"workspaces": ["./packages/*/"]}', **{f"packages/{n}/package.json": package(test="jest") for n in "abcde"}},
        ["setup: recipe npm", "verify: npm test --workspaces --if-present"],
    ),
    "members that use each other's builds": (
        {
            "package.json": '{"workspaces": {"packages": ["*"]}, "scripts": {"test": "jest", "build": "tsc -b"}}',
            "yarn.lock": "",
            "ui/package.json": '{"name": "ui", "main": "./dist/index.js"}',
            "app/package.json": '{"dependencies": {"ui": "*"}}',
        },
        ["setup: recipe yarn", "verify: yarn run build", "verify: yarn test"],
    ),
    "samples and side projects": (
        {"go.mod": "", "website/yarn.lock": "", "tests/fixtures/uv.lock": "", "_examples/a/go.mod": "", "docs/requirements.txt": ""},
        ["setup: recipe go"],
    ),
    "manifests of the wrong shape": (
        {"package.json": '{"scripts": [], "workspaces": 1}', "pyproject.toml": "project = 1", "Cargo.toml": "[", "composer.json": "[]"},
        ["setup: recipe composer", "setup: recipe npm", "setup: recipe pip", "setup: recipe cargo", "verify: cargo test"],
    ),
    "pyproject for a linter alone": ({"pyproject.toml": "[tool.ruff]\n"}, []),
    "test extra that refers to another": (
        {"pyproject.toml": f'{PACKAGE}[project.optional-dependencies]\ndev = ["shop[qa]"]\nqa = ["pytest>=8"]\n'},
        ["setup: recipe pip", f"verify: {PYTEST}"],
    ),
    "pytest in an extra that is not installed": (
        {"pyproject.toml": f'{PACKAGE}[project.optional-dependencies]\nplugin = ["pytest"]\n'},
        ["setup: recipe pip"],
    ),
    "setup.py with unittest": (
        {"setup.py": "import setuptools", "tests/test_a.py": "import unittest"},
        ["setup: recipe pip", "verify: .venv/bin/python -m unittest discover -s tests"],
    ),
    "Poetry with Flask": (
        {"api/poetry.lock": 'name = "pytest"\n', "api/pyproject.toml": "", "api/requirements.txt": "", "api/app.py": "app = Flask(__name__)"},
        ["setup: recipe poetry (in api)", f"verify: {PYTEST} (in api)", "service web: .venv/bin/python -m flask --app app.py run --port $PORT (in api)"],
    ),
    "uv workspace": (
        {
            "uv.lock": 'name = "pytest"\nname = "uvicorn"\n',
            "pyproject.toml": '[tool.uv.workspace]\nmembers = ["api"]\n',
            "api/pyproject.toml": PACKAGE,
            "api/app/main.py": "api = FastAPI()",
            "api/tests/test_a.py": "",
            "api/scripts/test.sh": "set -e\nAPP_ENV=test coverage run -m pytest tests/\n",
        },
        ["setup: recipe uv", "verify: APP_ENV=test python -m pytest (in api)", "service web: python -m uvicorn app.main:api --reload --port $PORT (in api)"],
    ),
    "Django below its requirements": (
        {"requirements/base.txt": "django\n", "src/manage.py": "import django"},
        ["setup: recipe pip", "verify: python manage.py test (in src)", "service web: python manage.py runserver $PORT (in src)"],
    ),
    "pytest's settings below the requirements": (
        {"requirements.txt": "pytest-cov", "server/pytest.ini": "", "server/test_a.py": ""},
        ["setup: recipe pip", "verify: python -m pytest (in server)"],
    ),
    "Django with a manifest of static files": (
        {"requirements.txt": "pytest-django", "manage.py": "import django", "shop/settings.py": "x = 'ManifestStaticFilesStorage'"},
        [
            "setup: recipe pip", "verify: .venv/bin/python manage.py collectstatic --no-input", f"verify: {PYTEST}",
            "service web: .venv/bin/python manage.py runserver $PORT",
        ],
    ),
    "FastAPI with its own command": (
        {"requirements.txt": "fastapi[standard]", "main.py": "app = FastAPI()"},
        ["setup: recipe pip", "service web: .venv/bin/python -m fastapi dev main.py --port $PORT"],
    ),
    "Go workspace": (
        {"go.work": "use (\n\t./a // the API\n)\nuse ./b\n", "a/go.mod": "", "a/cmd/api/main.go": 'os.Getenv("PORT")', "b/go.mod": "", "b/b.go": ""},
        ["setup: recipe go", "verify: go test ./... (in a)", "verify: go test ./... (in b)", "service web: go run ./cmd/api (in a)"],
    ),
    "Cargo workspace": (
        {"Cargo.toml": '[workspace]\nmembers = ["crates/*"]\n', "Cargo.lock": "", "crates/a/Cargo.toml": "", "crates/a/Cargo.lock": ""},
        ["setup: recipe cargo", "verify: cargo test --workspace --locked"],
    ),
    "Rails": (
        {"Gemfile": "gem 'rspec-rails'", "bin/rails": "", "config.ru": "", "spec/a_spec.rb": "", ".env": "DATABASE_URL=postgres:///shop\n"},
        ["setup: recipe bundler", "post_up: recipe postgres", "verify: bundle exec rspec", "service web: bundle exec rails server --port $PORT"],
    ),
    "a gem": (
        {"Gemfile": "gemspec", "a.gemspec": "'rake'", "Rakefile": "Rake::TestTask.new\n"},
        ["setup: recipe bundler", "verify: bundle exec rake test"],
    ),
    "Laravel": (
        {"composer.json": '{"require-dev": {"phpunit/phpunit": "*"}}', "artisan": "", "package.json": package(dev="vite")},
        [
            "setup: recipe composer", "setup: recipe npm", "verify: vendor/bin/phpunit",
            "service web: php artisan serve --port $PORT", "service app: npm run dev -- --port $PORT",
        ],
    ),
    "a Makefile": ({"Makefile": "all:\n\ttrue\ntest: all\n"}, ["verify: make test"]),
    "a cache in a compose file": (
        {"compose.yml": "services:\n  cache:\n    image: redis:7  # Small\n    ports:\n    - '127.0.0.1:${CACHE_PORT:-6379}:6379'\n  app:\n    build: .\n"},
        ["service cache: CACHE_PORT=$PORT docker compose up cache"],
    ),
    "nested env files": (
        {"api/a.py": "", "api/.env.test": "", ".env.local": "", ".env": "", "node_modules/x/.env": ""},
        ["env file: .env", "env file: .env.local", "env file: api/.env.test"],
    ),
}  # fmt: skip


@pytest.mark.parametrize("kind", PROJECTS)
def test_proposal_fits_the_project_however_its_files_were_saved(propose, kind):
    files, expected = PROJECTS[kind]
    proposal = propose(files)
    assert proposal.lines() == expected
    from_windows = {name: "\ufeff" + text.replace("\n", "\r\n") for name, text in files.items()}
    assert propose(from_windows).lines() == expected
    assert propose({}, **proposal.section()).section() == {}


COMPOSE = "services:\n  db:\n    image: docker.io/library/postgres:16\n    ports: ['5432:5432']\n"


@pytest.mark.parametrize(
    "files",
    [
        {".env": "DATABASE_URL=postgresql+asyncpg://app:${PASSWORD}@localhost/shop"},
        {".env": "DATABASE_URL=sqlite:///a", ".env.local": "DATABASE_URL=postgres://127.0.0.1/shop"},
        {".env": "DB_CONNECTION=pgsql\nDB_DATABASE=shop"},
        {".env": "POSTGRES_DB=shop"},
        {".env": "DB_NAME=shop", "compose.yaml": COMPOSE},
        {".env": "DB_NAME=shop", "shop/settings.py": "'ENGINE': 'django.db.backends.postgresql'"},
    ],
)
def test_local_postgres_database_is_copied_for_each_workspace(propose, files):
    assert propose(files).lines() == ["post_up: recipe postgres"]


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({".env": "DATABASE_URL=postgres://app:hunter2@db.example.invalid/shop"}, "on another machine"),
        ({".env": "DATABASE_URL=postgres://app:hunter2@db/shop", "compose.yml": COMPOSE}, "only containers"),
        ({".env": "DATABASE_URL=mysql://app:hunter2@localhost/shop"}, ".env shows MySQL"),
        ({"compose.yml": COMPOSE}, "compose.yml shows PostgreSQL, but no env file"),
        ({"config/database.yml": "default:\n  adapter: sqlite3\n"}, "config/database.yml shows SQLite"),
        (
            {"prisma/schema.prisma": 'datasource db {\n provider = "postgresql"\n}'},
            "schema.prisma shows PostgreSQL",
        ),
        ({".env.test": "DATABASE_URL=postgres:///test"}, "No database"),
    ],
)
def test_database_that_cannot_be_copied_is_explained(propose, files, reason):
    proposal = propose(files)
    assert proposal.lines() == []
    assert reason in messages(proposal, "database")
    assert "hunter2" not in repr(proposal.gaps)


@pytest.mark.parametrize(
    ("files", "topic", "words"),
    [
        ({"Pipfile": ""}, "setup", "no recipe for Pipenv"),
        ({"go.mod": "", "website/yarn.lock": ""}, "setup", "side projects in website"),
        ({".env.example": ""}, "env", ".env.example"),
        ({"package.json": package(test="playwright test")}, "verify", "needs a running server"),
        ({"requirements.txt": "", "test_a.py": "import pytest"}, "verify", "pytest is not among"),
        ({"compose.yml": COMPOSE}, "services", "db in compose.yml"),
    ],
)
def test_what_is_passed_over_is_named(propose, files, topic, words):
    assert words in messages(propose(files), topic)


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir])
def test_env_file_that_is_no_file_is_not_read(propose, tmp_path, make):
    make(tmp_path / ".env")
    proposal = propose({"go.mod": ""})
    assert proposal.lines() == ["setup: recipe go"]
    assert ("named pipe" in messages(proposal, "env")) is (make is os.mkfifo)


@pytest.mark.parametrize(
    ("config", "missing"),
    [
        ({"hooks": {"setup": ["yarn", "cd api && uv sync"], "verify": "make check"}}, []),
        (
            {"hooks": {"setup": [{"recipe": "pnpm"}, "cd web && uv sync"], "verify": "npm run test:all"}},
            ["setup: recipe uv (in api)", f"verify: {PYTEST} (in api)"],
        ),
    ],
)
def test_what_the_user_does_in_their_own_way_is_not_proposed(propose, config, missing):
    files = {"package.json": package(test="jest", dev="vite"), "api/uv.lock": 'name = "pytest"'}
    assert propose(files, services={"site": {"run": "./serve", "port": "web"}}, **config).lines() == missing


@pytest.mark.parametrize(
    ("url", "recipe"),
    [
        ("git@github.com:a/b.git", "github-pr"),
        ("github.com-work:a/b", "github-pr"),
        ("https://user:token@gitlab.example.invalid/a/b", "gitlab-mr"),
        ("ssh://git@example.invalid:22/github.com/b", "push"),
        ("github.com/b.git", "push"),
    ],
)
def test_submit_recipe_follows_the_remotes_host(url, recipe):
    assert forges.recipe_for(url) == recipe


def test_submit_is_proposed_for_a_remote_of_any_name(served):
    served.git("remote", "add", "company", "git@gitlab.com:a/b.git")
    assert served.json("init")["proposed"] == {"hooks": {"submit": [{"recipe": "gitlab-mr"}]}}


def test_init_says_what_it_did_not_find(served):
    text = served.run("init").stdout
    gaps = served.json("init")["not_found"]
    assert {gap["topic"] for gap in gaps} == {"setup", "verify", "submit", "services", "database"}
    assert all(gap["message"] in text for gap in gaps)


def test_init_adds_to_a_config_only_when_asked(served):
    served.commit({"package.json": package(test="jest")})
    path = served.root / ".commission.json"
    mine = '{\r\n\t"workspace": {\r\n\t\t"timeout": 1e3, "hooks": {"setup": "echo é"}\r\n\t},\r\n\t"project": "a"\r\n}'
    path.write_bytes(codecs.BOM_UTF8 + mine.encode())
    path.chmod(0o664)
    shown = served.run("init")
    assert "setup: recipe npm" in shown.stdout and "commission init --add" in shown.stderr
    assert path.read_bytes() == codecs.BOM_UTF8 + mine.encode()

    assert served.json("init", "--add")["written"]
    added = mine.replace('"echo é"', '["echo é", {"recipe": "npm"}], "verify": [{"run": "npm test"}]')
    assert path.read_bytes() == codecs.BOM_UTF8 + added.encode()
    assert path.stat().st_mode & 0o777 == 0o664
    assert not served.json("init", "--add")["written"]


SECTIONS = st.recursive(
    st.lists(st.text('"\\]}, é', max_size=3), max_size=2).map(lambda items: {"list": items}),
    lambda inner: st.dictionaries(st.sampled_from(["a", "b:", '"}']), inner),
    max_leaves=4,
)


def merged(old, new):
    if isinstance(old, list):
        return old + new
    return old | {key: merged(old[key], value) if key in old else value for key, value in new.items()}


@settings(max_examples=60)
@given(SECTIONS, SECTIONS, st.sampled_from([None, 0, 2, "\t"]))
def test_adding_to_a_config_only_inserts(tmp_path_factory, old, new, indent):
    path = tmp_path_factory.getbasetemp() / "inserted.json"
    before = json.dumps(old, indent=indent)
    path.write_text(before)
    config_edits.add(path, new)
    assert json.dumps(json.loads(path.read_text())) == json.dumps(merged(old, new))
    remaining = iter(path.read_text())
    assert all(character in remaining for character in before)


@pytest.mark.parametrize(
    ("files", "calls"),
    [
        ({"pyproject.toml": f'{PROJECT}dependencies = ["flask"]\n'}, [["flask"]]),
        ({"setup.py": "from setuptools import setup\nsetup(extras_require={'tests': [], 'gpu': []})"}, [["--editable=.[tests]"]]),
        ({"setup.py": "import setuptools", "setup.cfg": "[options.extras_require]\ntesting =\n  pytest"}, [["--editable=.[testing]"]]),
        ({"pyproject.toml": PACKAGE, "requirements-dev.txt": "-e .[socks]\n".encode("utf-16")}, [["--requirement=requirements-dev.txt"]]),
        ({"pyproject.toml": PACKAGE, "requirements.txt": "a==1 --hash=sha256:0"}, [["--requirement=requirements.txt"], ["--editable=."]]),
        ({"pyproject.toml": PACKAGE, "tox.ini": "[testenv]\ndeps =\n  pytest\n  old: six\n  -r{toxinidir}/a"}, [["--editable=.", "pytest"]]),
        ({"pyproject.toml": '[dependency-groups]\ndev = ["a", {include-group = "dev"}]\ndocs = ["b"]'}, [["a"]]),
    ],
)  # fmt: skip
def test_pip_is_asked_for_what_development_needs(tmp_path, files, calls):
    write(tmp_path, files)
    assert pip_install.arguments(tmp_path) == calls


@pytest.mark.parametrize(
    ("recipe", "files", "builds"),
    [
        ("uv", {"pyproject.toml": PACKAGE + '[tool.hatch.build.hooks.vcs]\n'}, False),
        ("uv", {"uv.lock": 'source = { editable = "core" }', "core/pyproject.toml": 'build-backend = "maturin"'}, True),
        ("uv", {"uv.lock": 'source = { directory = "core" }'}, True),
        ("pip", {"setup.py": "setup(ext_modules=[fast])"}, True),
        ("poetry", {"pyproject.toml": '[tool.poetry.build]\nscript = "build.py"'}, True),
        ("poetry", {"poetry.lock": 'develop = false\n\n[package.source]\ntype = "directory"\nurl = "core"'}, True),
        ("poetry", {"poetry.lock": 'develop = true\n\n[package.source]\ntype = "directory"\nurl = "core"'}, False),
        ("yarn", {"yarn.lock": "", "package.json": '{"workspaces": ["libs/**"]}', "libs/a/b/package.json": package(prepare="tsc")}, True),
        ("yarn", {"yarn.lock": "", "package.json": '{"dependencies": {"core": "file:core"}}'}, True),
        ("bun", {"package.json": package(prepare="husky && tsc")}, True),
        ("bun", {"package.json": package(prepare="husky || true")}, False),
        ("composer", {"composer.json": '{"autoload": {"classmap": ["src"]}}'}, True),
        ("composer", {"composer.json": '{"autoload": {"psr-4": {}}}'}, False),
        ("cargo", {"Cargo.toml": "", "build.rs": ""}, False),
    ],
)  # fmt: skip
def test_recipe_knows_when_it_installs_a_build_of_the_sources(tmp_path, recipe, files, builds):
    write(tmp_path, files)
    assert recipes.named(recipe).builds_sources(tmp_path) is builds
