"""The `postgres` recipe against a real server, and each workspace's own Compose project."""

import os
import pwd
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from support import eventually, require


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


def test_proposed_postgres_recipe_works_from_separate_variables_before_there_is_a_database(served, postgres):
    env, programs = postgres
    served.machine.env["PATH"] = f"{programs}{os.pathsep}{served.machine.env['PATH']}"
    login = f"DB_HOST=127.0.0.1\nDB_PORT={env['PGPORT']}\nDB_USERNAME=app\nDB_PASSWORD=p@ss/word\n"
    served.write({".env": f"DB_CONNECTION=pgsql\n{login}DB_DATABASE=shop\n"})
    served.json("init")
    assert served.json("trust", "--yes")["trusted"] == ["post_up: recipe postgres"]

    def databases():
        query = "SELECT datname FROM pg_database WHERE datname LIKE 'shop%'"
        return subprocess.check_output(
            [programs / "psql", "-XAt", "postgres", "-c", query], env=env, text=True
        ).split()

    workspace = served.up()
    (name,) = databases()
    assert name != "shop"
    assert Path(workspace["path"], ".env").read_text() == f"DB_CONNECTION=pgsql\n{login}DB_DATABASE={name}\n"
    served.json("workspace", "down", workspace["task"])
    assert databases() == []
