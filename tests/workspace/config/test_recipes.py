"""Each recipe against the real tool, with packages that the test makes, so that no network is needed."""

import json
import os
import pwd
import shutil
import socket
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

import pytest

from support import eventually, require


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def wheel(shop, version):
    path = shop.out / f"greet-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("greet.py", f"print({version})")
        archive.writestr(
            f"greet-{version}.dist-info/METADATA", f"Metadata-Version: 2.1\nName: greet\nVersion: {version}\n"
        )
        archive.writestr(
            f"greet-{version}.dist-info/WHEEL",
            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        )
        archive.writestr(f"greet-{version}.dist-info/RECORD", "")
    return path


def lock_uv(shop, version):
    project = (
        f'[project]\nname = "shop"\nversion = "1"\ndependencies = ["greet @ file://{wheel(shop, version)}"]\n'
    )
    shop.write({"pyproject.toml": project})
    shop.sh("uv lock -q")


def lock_pip(shop, version):
    shop.write({"requirements.txt": f"{wheel(shop, version)}\n"})


def lock_node(command):
    def lock(shop, version):
        shop.write(
            {
                "package.json": json.dumps({"name": "greet", "version": f"{version}.0.0"}),
                "index.js": f"console.log({version})",
            },
            shop.out / "package",
        )
        with tarfile.open(shop.root / f"greet-{version}.tgz", "w:gz") as archive:
            archive.add(shop.out / "package", "package")
        shop.write(
            {
                "package.json": json.dumps(
                    {"name": "shop", "dependencies": {"greet": f"file:greet-{version}.tgz"}}
                )
            }
        )
        shop.sh(command)

    return lock


PYTHON, NODE = [".venv/bin/python", "-c", "import greet"], ["node", "-e", "require('greet')"]


@pytest.mark.parametrize(
    ("recipe", "lock", "proof"),
    [
        ("uv", lock_uv, PYTHON),
        ("pip", lock_pip, PYTHON),
        pytest.param(
            "npm", lock_node("npm install --package-lock-only --no-audit"), NODE, marks=needs("npm")
        ),
        pytest.param("pnpm", lock_node("pnpm install --lockfile-only"), NODE, marks=needs("pnpm")),
    ],
)
def test_proposed_recipe_installs_what_is_locked_now(new_machine, recipe, lock, proof):
    shop = new_machine(daemon=False).repository()
    shop.machine.env |= {"UV_OFFLINE": "1", "UV_PYTHON": sys.executable, "PIP_NO_INDEX": "1"}
    shop.machine.env |= {"npm_config_offline": "true", "npm_config_update_notifier": "false"}
    lock(shop, 1)
    shop.sh("git add -A; git commit -qm Lock")
    shop.json("init")
    assert shop.json("trust", "--yes")["trusted"] == [f"setup: recipe {recipe}"]
    shop.json("workspace", "warm")
    lock(shop, 2)
    shop.sh("git add -A; git commit -qm Upgrade")
    assert shop.up()["warm"]
    assert shop.run("workspace", "exec", "shop-1", "--", *proof).stdout == "2\n"
    assert shop.json("workspace", "down", "shop-1")["kept"] == []


def test_init_proposes_a_monorepos_nested_lock_files_and_env_files(shop):
    shop.commit(
        {"apps/web/package-lock.json": "{}", "api/uv.lock": "", "tests/fixtures/uv.lock": "", "api/.env": ""}
    )
    shop.write(
        {
            ".env": "DATABASE_URL=postgres://app:hunter2@db/shop\n",
            "apps/web/.env.local": "",
            "node_modules/x/.env": "",
        }
    )
    shop.json("init")
    assert json.loads((shop.root / ".commission.json").read_text())["workspace"] == {
        "ports": ["web"],
        "env": {"files": [".env", "apps/web/.env.local"]},
        "hooks": {
            "setup": [{"recipe": "npm", "cwd": "apps/web"}, {"recipe": "uv", "cwd": "api"}],
            "post_up": [{"recipe": "postgres"}],
        },
    }


def test_each_workspace_has_its_own_compose_project(shop):
    shop.write({".env": "COMPOSE_PROJECT_NAME=shop\n"})
    names = set()
    for workspace in (shop.up(), shop.up()):
        for verb in ("exec", "run"):
            name = shop.run(
                "ws", verb, workspace["task"], "--", "sh", "-c", "echo $COMPOSE_PROJECT_NAME"
            ).stdout
            assert Path(workspace["path"], ".env").read_text() == f"COMPOSE_PROJECT_NAME={name}"
            names.add(name)
    assert len(names) == 2


@pytest.fixture
def postgres():
    """A server on loopback that asks for a password. Yields the environment that reaches it, and its programs."""
    require("psql")
    # Debian keeps the server's programs off PATH.
    programs = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=shutil.which("initdb"))
    if not programs:
        pytest.skip("PostgreSQL is not installed")
    programs = Path(programs).parent
    # PostgreSQL will not run as root, and another user cannot enter pytest's folders.
    owner = {"user": "nobody", "cwd": "/"} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
        probe.close()
        Path(folder, "password").write_text("p@ss/word")
        if owner:
            os.chown(folder, pwd.getpwnam("nobody").pw_uid, -1)
        options = ["-U", "app", "-A", "scram-sha-256", f"--pwfile={folder}/password", "--no-sync"]
        subprocess.run(
            [programs / "initdb", *options, f"{folder}/data"], check=True, capture_output=True, **owner
        )
        settings = ["-D", f"{folder}/data", "-p", str(port), "-h", "127.0.0.1", "-k", folder, "-F"]
        env = os.environ | {
            "PGHOST": "127.0.0.1",
            "PGPORT": str(port),
            "PGUSER": "app",
            "PGPASSWORD": "p@ss/word",
        }
        with subprocess.Popen(
            [programs / "postgres", *settings], stderr=subprocess.DEVNULL, **owner
        ) as server:
            try:
                eventually(lambda: not subprocess.run([programs / "pg_isready", "-q"], env=env).returncode)
                yield env, programs
            finally:
                server.send_signal(2)


def test_postgres_recipe_clones_a_database_for_each_workspace_and_drops_it(served, postgres):
    env, programs = postgres
    served.machine.env["PATH"] = f"{programs}{os.pathsep}{served.machine.env['PATH']}"

    def sql(database, statement):
        return subprocess.check_output(
            [programs / "psql", "-XAt", database, "-c", statement], env=env, text=True
        ).split()

    sql("postgres", "CREATE DATABASE shop")
    sql("shop", "CREATE TABLE items AS SELECT 'seed' AS name")
    url = f"postgresql://app:p%40ss%2Fword@127.0.0.1:{env['PGPORT']}"
    served.write({".env": f"DATABASE_URL={url}/shop?schema=public\n"})
    served.configure(hooks={"post_up": [{"recipe": "postgres"}]})
    first = served.up()
    # The main checkout's server is connected to the template.
    with subprocess.Popen([programs / "psql", "-X", "shop"], stdin=subprocess.PIPE, env=env):
        eventually(lambda: sql("postgres", "SELECT 1 FROM pg_stat_activity WHERE datname = 'shop'"))
        second = served.up()

    names = [
        f"shop_{served.json('workspace', 'env', each['task'])['COMMISSION_SLUG']}" for each in (first, second)
    ]
    assert Path(first["path"], ".env").read_text() == f"DATABASE_URL='{url}/{names[0]}?schema=public'\n"
    sql(names[0], "INSERT INTO items VALUES ('first')")
    assert [sql(name, "SELECT name FROM items") for name in (*names, "shop")] == [
        ["seed", "first"],
        ["seed"],
        ["seed"],
    ]
    served.json("workspace", "down", first["task"])
    assert sql("postgres", "SELECT datname FROM pg_database WHERE datname LIKE 'shop%' ORDER BY 1") == [
        "shop",
        names[1],
    ]
    assert "p%40ss" not in "".join(served.machine.output)


def test_init_proposes_the_projects_dev_server_and_tests(served):
    scripts = {
        "apps/web": {"dev": "vite --open", "test": "vitest"},
        "api": {"dev": "vite & x", "test": "echo none"},
    }
    served.commit(
        {f"{folder}/package.json": json.dumps({"scripts": each}) for folder, each in scripts.items()}
    )
    served.commit(
        {"apps/web/package-lock.json": "", "api/package-lock.json": "", "requirements.txt": "pytest>=8"}
    )
    served.json("init")
    proposed = json.loads((served.root / ".commission.json").read_text())["workspace"]
    assert proposed["hooks"]["verify"] == [
        {"run": "npm test", "cwd": "apps/web"},
        {"run": ".venv/bin/pytest"},
    ]
    assert proposed["services"] == {
        "web": {"run": "npm run dev -- --port $PORT", "port": "web", "cwd": "apps/web"}
    }
    assert len(served.json("trust", "--yes")["trusted"]) == 6
