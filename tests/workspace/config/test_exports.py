"""An application sees the values that it would see by itself, apart from those that commission sets."""

import json
import os
import random
import sys
from pathlib import Path

import pytest

from support import eventually

SHOW = (
    sys.executable,
    "-c",
    "import json, os; json.dump(dict(os.environ), open(os.environ['OUT'] + '/seen', 'w'))",
)


def seen_by(shop, verb="exec", **options):
    shop.run("ws", verb, "shop-1", "--", *SHOW, **options)
    return json.loads((shop.out / "seen").read_text())


LEFT_TO_THE_APPLICATION = {
    "overridden by .env.local": ({".env": "V=prod\n", ".env.local": "V=mine\n"}, {}),
    "overridden by a tracked .env.test": ({".env": "V=dev\n"}, {".env.test": "V=test\n"}),
    "overridden for production": ({".env": "V=dev\n"}, {".env.production": "V=prod\n"}),
    "overridden in a package": ({".env": "V=dev\n"}, {"apps/api/.env.test": "V=test\n"}),
    "only for tests": ({".env.test": "V=test\n"}, {}),
    "only for development": ({".env.development": "V=dev\n"}, {}),
    "left out by tests": ({".env.local": "V=mine\n"}, {".env.test": "W=1\n"}),
    "a default of the test runner": (
        {".env": "V=mysql\n"},
        {"phpunit.xml": '<env name="V" value="sqlite"/>'},
    ),
    "a default in conftest": (
        {".env": "V=shared\n"},
        {"tests/conftest.py": "os.environ.setdefault('V', 'x')"},
    ),
    "a reference with a default": ({".env": "V=${NOPE:-db1}\n"}, {}),
    "a reference to the environment": ({".env": "V=${HOME}/d\n"}, {}),
    "a reference, which some libraries do not expand": ({".env": "A=1\nV=${A}\n"}, {}),
    "a reference without braces": ({".env": "A=1\nV=$A\n"}, {}),
    "a reference to what is overridden": ({".env": "A=1\nV=${A}\n", ".env.local": "A=2\n"}, {}),
    "a comment to some libraries": ({".env": "V=a#b\n"}, {}),
    "set twice": ({".env": "V=1\nV=2\n"}, {}),
    "inside backticks": ({".env": "K=`one\nV=two\n`\n"}, {}),
}


@pytest.mark.parametrize(
    ("untracked", "tracked"), LEFT_TO_THE_APPLICATION.values(), ids=LEFT_TO_THE_APPLICATION
)
def test_doubtful_variable_is_left_to_the_application(served, untracked, tracked):
    served.commit({".gitignore": ".env*\n", **tracked})
    served.write(untracked)
    path = served.up()["path"]
    assert "V" not in seen_by(served)
    assert {name: Path(path, name).read_text() for name in untracked} == untracked


def test_certain_variable_is_exported_unless_the_caller_has_it(served):
    served.write(
        {".env": 'A=one # note\nB="one two"\nSAME=1\nMINE=file\n', ".env.local": "SAME=1\nLOCAL=x\n"}
    )
    served.commit({".env.example": "A=change\n"})
    served.up()
    seen = seen_by(served, env={"MINE": "shell"})
    assert [seen[name] for name in ("A", "B", "SAME", "LOCAL", "MINE")] == [
        "one",
        "one two",
        "1",
        "x",
        "shell",
    ]


@pytest.mark.parametrize(
    ("manifest", "command", "expected"),
    [
        ("{}", "true", "dev"),
        ('{"dependencies": {"dotenv": "17"}}', "true", ""),
        ("{}", "touch .env", ""),
        ('{"dependencies": {"dotenv": "17"}}', ": $V", "dev"),
    ],
    ids=["loads nothing", "has a library", "names the file", "names the variable"],
)
def test_check_that_loads_env_files_itself_gets_none_of_their_variables(served, manifest, command, expected):
    served.commit({"package.json": manifest})
    served.write({".env": "V=dev\n"})
    served.configure(hooks={"verify": [f'{command}; {{ printenv V || echo; }} > "$OUT/seen"']})
    served.commit({"work.py": ""}, served.up()["path"])
    served.json("ws", "land", "shop-1")
    assert (served.out / "seen").read_text() == f"{expected}\n"


def test_nested_file_is_exported_only_in_its_folder(served):
    served.commit({"web/index.js": ""})
    served.write({"web/.env": "V=web\n"})
    served.configure(env={"files": ["web/.env"]})
    path = served.up()["path"]
    assert "V" not in seen_by(served)
    assert seen_by(served, cwd=f"{path}/web")["V"] == "web"


def test_env_file_does_not_steer_an_installer(served):
    served.commit({"package-lock.json": "{}", "package.json": "{}"})
    served.write({"bin/npm": '#!/bin/sh\nenv > "$OUT/recipe"\n'}, served.out)
    (served.out / "bin/npm").chmod(0o755)
    served.write({".env": "NODE_ENV=production\nBUNDLE_WITHOUT=test\nPLAIN=1\nNPM_TOKEN=abcdefgh\n"})
    served.configure(hooks={"setup": [{"recipe": "npm"}, 'env > "$OUT/command"']})
    served.up(env={"PATH": f"{served.out}/bin:{served.machine.env['PATH']}"})
    for hook, expected in (("recipe", {"NPM_TOKEN"}), ("command", {"NPM_TOKEN", "PLAIN"})):
        names = {line.partition("=")[0] for line in (served.out / hook).read_text().splitlines()}
        assert names & {"NODE_ENV", "BUNDLE_WITHOUT", "PLAIN", "NPM_TOKEN"} == expected


@pytest.mark.parametrize("tracked", [False, True], ids=["untracked", "tracked"])
def test_what_commission_sets_reaches_agents_and_beats_the_shared_value(served, tracked):
    shared = {".env": "DATABASE_URL=base\nPORT=3000\nAPI_KEY=the-applications\n"}
    served.commit(shared) if tracked else served.write(shared)
    served.write({".env.local": "DATABASE_URL=shared\nPORT=3001\n"})
    export = 'echo "DATABASE_URL=${DATABASE_URL}_own" >> "$COMMISSION_EXPORT"'
    served.configure(
        env={"set": {"PORT": "{ports.web}", "OPENAI_API_KEY": "mock"}}, hooks={"post_up": [export]}
    )
    workspace = served.up()
    port = str(workspace["ports"]["web"])
    seen = seen_by(served, "run", env={"DATABASE_URL": "from direnv"})
    assert (seen["DATABASE_URL"], seen["PORT"]) == ("shared_own", port)
    assert seen.keys().isdisjoint(["API_KEY", "OPENAI_API_KEY"])
    assert (
        served.sh('. ./.env; . ./.env.local; echo "$DATABASE_URL $PORT"', workspace["path"])
        == f"shared_own {port}"
    )
    assert served.git("status", "--porcelain", cwd=workspace["path"]) == ""


def test_hook_that_names_a_variable_gets_it_expanded(served):
    served.write({".env": "A=1\nV=${A}2\n"})
    served.configure(hooks={"verify": ['test "$V" = 12']})
    served.commit({"work.py": ""}, served.up()["path"])
    served.json("ws", "land", "shop-1")


NEXT = {"package.json": '{"dependencies": {"next": "16"}}'}
# The untracked and the tracked files, and what an application loads in development.
BESIDE_TESTS = {
    "untracked": ({".env": "V=shared", ".env.test": "V=test"}, {}, [".env"], ["own", "test"]),
    "tracked for tests": ({".env": "V=shared"}, {".env.test": "V=test"}, [".env"], ["own", "test"]),
    "all tracked, and .local is loaded": (
        {},
        {".env": "V=shared", ".env.test": "V=test", **NEXT},
        [".env.local", ".env"],
        ["own", "test"],
    ),
    "a script beside the framework loads only .env": (
        {},
        {
            ".env": "V=shared",
            ".env.test": "V=test",
            "package.json": '{"dependencies": {"next": "16", "dotenv": "17"}}',
        },
        [".env"],
        ["test", "test"],
    ),
    "all tracked": ({}, {".env": "V=shared", ".env.test": "V=test"}, [".env"], ["test", "test"]),
    "a default in the code": ({".env.test": "V=test"}, {}, [], ["test", "test"]),
    "tests name the shared value": (
        {".env": "V=shared"},
        {".env.test": "V=shared"},
        [".env"],
        ["own", "own"],
    ),
}
LOAD = """import dotenv, os, sys
for path in sys.argv[1:]: dotenv.load_dotenv(path)
print(os.environ.get("V", "shared"), file=open(os.environ["OUT"] + "/seen", "a"))"""


@pytest.mark.parametrize(
    ("untracked", "tracked", "loaded", "expected"), BESIDE_TESTS.values(), ids=BESIDE_TESTS
)
def test_set_value_neither_beats_the_tests_nor_leaves_the_shared_one(
    served, untracked, tracked, loaded, expected
):
    served.commit({"load.py": LOAD, **tracked})
    served.write(untracked)
    served.configure(env={"set": {"V": "own"}})
    served.up()
    both = f"{sys.executable} load.py {' '.join(loaded)}; {sys.executable} load.py .env.test .env"
    served.run("ws", "run", "shop-1", "--", "sh", "-c", both, env={"V": "shared"})
    assert (served.out / "seen").read_text().split() == expected


@pytest.mark.parametrize("dependency", ["psycopg", "pydantic-settings"])
def test_application_that_loads_no_env_file_gets_the_set_value(served, dependency):
    served.commit({"requirements.txt": dependency})
    served.write({".env": "V=shared", ".env.test": "V=test"})
    served.configure(env={"set": {"V": "own"}})
    served.up()
    assert seen_by(served, "run")["V"] == "own"


@pytest.mark.parametrize("content", ["V=shared", ""])
def test_set_value_outlasts_an_env_file_that_is_written_anew(served, content):
    served.write({".env": "V=shared"})
    served.configure(env={"set": {"V": "own"}})
    served.write({".env": content}, served.up()["path"])
    assert seen_by(served, "run")["V"] == "own"


def test_shared_value_is_replaced_in_a_file_for_tests_too(served):
    served.write({".env": "A=shared\nB=shared\nC=shared\n", ".env.test": "A=shared\nB=shared\nC=test\n"})
    export = 'echo B=own >> "$COMMISSION_EXPORT"'
    served.configure(env={"set": {"A": "own", "C": "own"}}, hooks={"post_up": [export]})
    assert Path(served.up()["path"], ".env.test").read_text().split() == ["A=own", "B=own", "C=test"]


@pytest.mark.parametrize("line", ["KEY ?= Zx81Kq04LmQpT7", "KEY := Zx81Kq04LmQpT7", "KEY=Zx81Kq04LmQpT7#7"])
def test_secret_is_masked_as_make_reads_it(served, line):
    served.write({".env": line})
    served.up()
    assert served.run("ws", "exec", "shop-1", "--", "echo", SECRET).stdout == "***\n"


def test_generated_url_without_a_password_stays_readable(served):
    served.configure(env={"set": {"DATABASE_URL": "postgres://localhost/shop_{slug}"}})
    served.up()
    shown = served.run("ws", "exec", "shop-1", "--", "printenv", "DATABASE_URL").stdout
    assert shown.startswith("postgres://localhost/shop_shop1")


def test_teardown_hooks_get_the_workspaces_own_value_beside_one_for_tests(served):
    served.write({".env": "V=shared\n", ".env.test": "V=test\n"})
    served.configure(
        hooks={
            "post_up": ['echo V=own >> "$COMMISSION_EXPORT"'],
            "pre_down": ['printenv V > "$OUT/seen"'],
            "post_down": ['printenv V >> "$OUT/seen"'],
        },
        env={"set": {"V": "own"}},
    )
    served.json("ws", "down", served.up()["task"])
    assert (served.out / "seen").read_text().split() == ["own", "own"]


@pytest.mark.parametrize(
    ("code", "expected"), [("import dotenv", ""), ("open('.env')", ""), ("import os", "start")]
)
def test_service_whose_code_loads_env_files_is_left_to_read_them(served, code, expected):
    served.commit({"app.py": code})
    served.write({".env": "V=start\n"})
    run = 'printenv V > "$OUT/new"; mv "$OUT/new" "$OUT/seen"; exec sleep 60'
    served.configure(services={"web": {"run": run, "autostart": True}})
    served.up()
    eventually((served.out / "seen").exists)
    assert (served.out / "seen").read_text().strip() == expected


def test_shared_value_does_not_stand_in_for_one_that_is_lost(served):
    served.write({".env": "DATABASE_URL=shared\n"})
    served.configure(hooks={"post_up": ['echo DATABASE_URL=own >> "$COMMISSION_EXPORT"']})
    served.git("clean", "-fdx", cwd=served.up()["path"])
    assert "DATABASE_URL" not in seen_by(served) | seen_by(served, "run")


def test_value_for_one_application_does_not_beat_anothers(served):
    served.commit({"web/index.js": "", "api/.env": "PORT=4000\n"})
    served.configure(env={"files": [{"path": "web/.env.local", "set": {"PORT": "{ports.web}"}}]})
    served.up()
    assert "PORT" not in seen_by(served, "run")


def test_one_workspaces_values_do_not_reach_another(served):
    served.write({".env": "V=main\n"})
    served.up()
    served.write({".env": "V=edited\nONLY=here\n"}, served.up()["path"])
    served.json("release", "shop-1")
    inner = "env -u COMMISSION_OWNER -u COMMISSION_CLAIM -u COMMISSION_ACTOR commission ws exec shop-1 -- sh -c 'echo $V$ONLY'"
    assert served.run("ws", "exec", "shop-2", "--", "sh", "-c", inner).stdout == "main\n"


SECRET = "Zx81Kq04LmQpT7"
FOREIGN = {
    "backticks": f'A=1\nKEY=`{{\n  "private": "{SECRET}"\n}}`\n'.encode(),
    "nested quotes": f'A=1\nJSON="{{"token":"{SECRET}"}}"\n'.encode(),
    "a colon": f"A=1\nAPI_TOKEN: {SECRET}\n".encode(),
    "fish": f"A=1\nset -x API_TOKEN {SECRET}\n".encode(),
    "an open quote": f'A=1\nB="open\nAPI_TOKEN={SECRET}\nC="closed"\n'.encode(),
    "latin-1": f"A=1\nPASSWORD={SECRET}é\n".encode("latin-1"),
    "utf-16": f"A=1\r\nAPI_TOKEN: {SECRET}\r\n".encode("utf-16"),
}


@pytest.mark.parametrize("content", FOREIGN.values(), ids=FOREIGN)
def test_foreign_line_is_copied_and_named_and_still_masked(served, content):
    served.write({".env": content})
    done = served.run("ws", "up", "--new", "A task")
    assert ".env: line 2" in done.stderr
    assert Path(done.stdout.strip(), ".env").read_bytes() == content
    assert seen_by(served)["A"] == "1"
    assert "***" in served.run("ws", "exec", "shop-1", "--", "cat", ".env").stdout
    assert SECRET not in "".join(served.machine.output).replace("\0", "")


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
def test_value_is_set_in_a_file_of_another_encoding(served, encoding):
    served.write({".env": "NAME=café\nPORT=1\n".encode(encoding)})
    served.configure(env={"set": {"PORT": "2"}})
    assert Path(served.up()["path"], ".env").read_text(encoding) == "NAME=café\nPORT=2\n"


def test_value_in_a_large_env_file_is_masked(served):
    served.commit({".gitignore": ".env*\n"})
    served.write(
        {
            ".env.large": random.Random(1).randbytes(2 << 20).replace(b"=", b"")
            + f"\n\nAPI_TOKEN={SECRET}\n".encode()
        }
    )
    served.up()
    last_line = ("tail", "-n1", str(served.root / ".env.large"))
    assert served.run("ws", "exec", "shop-1", "--", *last_line).stdout == "API_TOKEN=***\n"


def test_named_pipe_is_linked_and_never_opened(served):
    os.mkfifo(served.root / ".env")
    served.configure(env={"set": {"V": "1"}}, hooks={"post_up": ["true"]})
    done = served.run("ws", "up", "--new", "A task")
    assert ".env is a named pipe" in done.stderr
    assert Path(done.stdout.strip(), ".env").resolve() == served.root / ".env"
    assert seen_by(served)["V"] == "1"
    assert served.json("ws", "down", "shop-1")["kept"] == []


def test_newly_tracked_env_file_is_noticed(served):
    served.write({".env": "V=dev\n"})
    path = served.up()["path"]
    assert seen_by(served)["V"] == "dev"
    served.commit({"api/.env.test": "V=test\n"}, path)
    assert "V" not in seen_by(served)


def test_env_file_is_hidden_if_the_base_stops_ignoring_it_after_the_spare_was_made(served):
    served.write({".env": "V=dev\n"})
    served.configure(pool=1)
    served.json("ws", "warm")
    served.write({".gitignore": ""})
    served.git("commit", "-qm", "Ignore nothing", ".gitignore")
    assert served.git("status", "--porcelain", cwd=served.up()["path"]) == ""
