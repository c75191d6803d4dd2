import shlex
import subprocess
import sys
from pathlib import Path

import apsw
import pytest

from commission.db import MIGRATIONS, open_store
from commission.refusal import Code, Refusal
from support import eventually

NEXT_LEVEL = (*MIGRATIONS, "CREATE TABLE later (n); INSERT INTO later VALUES (1);")


@pytest.fixture
def used(tmp_path):
    path = str(tmp_path / "commission.db")
    store = open_store(path)
    with store.write():
        store.change("INSERT INTO projects (name, prefix, created_at) VALUES ('shop', 'shop', 0)")
        store.change(
            "INSERT INTO tasks (id, project, priority, type, title, created_at, updated_at)"
            " VALUES ('shop-1', 1, 2, 'task', 'A task', 0, 0)"
        )
    store.close()
    return path


def test_newer_store_is_refused_and_not_touched(used):
    open_store(used, NEXT_LEVEL).close()
    before = Path(used).read_bytes()
    with pytest.raises(Refusal, match=f"level {len(NEXT_LEVEL)}") as refusal:
        open_store(used)
    assert refusal.value.code is Code.STORE_TOO_NEW
    assert Path(used).read_bytes() == before


def test_printed_command_restores_the_copy_taken_before_a_migration(used, capsys):
    open_store(used, NEXT_LEVEL).close()
    subprocess.run(capsys.readouterr().err.splitlines()[-1], shell=True, check=True)
    store = open_store(used)
    assert store.rows("SELECT id FROM tasks") == [("shop-1",)]
    assert store.row("PRAGMA journal_mode") == ("wal",)
    store.close()


def test_empty_store_is_not_copied(tmp_path):
    path = str(tmp_path / "commission.db")
    open_store(path).close()
    open_store(path, NEXT_LEVEL).close()
    assert list(tmp_path.glob("*.bak")) == []


def test_failed_migration_leaves_the_level_and_the_data(used):
    with pytest.raises(apsw.SQLError):
        open_store(used, (*MIGRATIONS, "CREATE TABLE later (n); no such statement"))
    store = open_store(used)
    assert store.rows("SELECT name FROM sqlite_schema WHERE name = 'later'") == []
    store.close()


@pytest.mark.parametrize("fresh", [True, False])
def test_racing_processes_take_each_step_once(used, fresh):
    path = used + ".other" if fresh else used
    program = f"from commission.db import *; print(flush=True); input(); open_store({path!r}, {NEXT_LEVEL!r})"
    racers = [
        subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        for _ in range(8)
    ]
    for racer in racers:
        racer.stdout.readline()
    for racer in racers:
        racer.stdin.write(b"\n")
        racer.stdin.flush()
    for racer in racers:
        racer.communicate()
    assert [racer.returncode for racer in racers] == [0] * 8
    store = open_store(path, NEXT_LEVEL)
    assert store.rows("SELECT n FROM later") == [(1,)]
    store.close()


@pytest.mark.parametrize("kind", ["text", "database"])
def test_someone_elses_file_is_refused_and_not_touched(tmp_path, kind):
    path = tmp_path / "other.db"
    if kind == "text":
        path.write_text("Not a database at all, but long enough to be read as one. " * 10)
    else:
        apsw.Connection(str(path)).execute("CREATE TABLE theirs (n)").connection.close()
    before = path.read_bytes()
    with pytest.raises(Refusal) as refusal:
        open_store(str(path))
    assert refusal.value.code is Code.STORE_UNUSABLE
    assert path.read_bytes() == before
    subprocess.run(shlex.split(refusal.value.hint), check=True, capture_output=True)


def test_migration_that_is_killed_midway_leaves_the_store_whole_and_can_be_run_again(used):
    endless = (
        "WITH RECURSIVE r (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r) INSERT INTO later SELECT n FROM r"
    )
    steps = (*MIGRATIONS, f"UPDATE tasks SET title = 'Half', version = 2; CREATE TABLE later (n); {endless}")
    program = f"from commission.db import *; open_store({used!r}, {steps!r})"
    with subprocess.Popen([sys.executable, "-c", program], stderr=subprocess.DEVNULL) as migrating:
        log = Path(used + "-wal")
        try:
            eventually(lambda: log.exists() and log.stat().st_size > 100_000)
        finally:
            migrating.kill()
    store = open_store(used, NEXT_LEVEL)
    assert store.rows("SELECT title, (SELECT count(*) FROM later) FROM tasks") == [("A task", 1)]
    assert store.damage() is None
    store.close()
