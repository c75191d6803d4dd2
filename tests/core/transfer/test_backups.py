import json
import sys
from contextlib import closing
from pathlib import Path
from subprocess import Popen

import pytest

import commission as c
from commission.core.query.search import search
from commission.core.transfer import backups
from commission.db import MIGRATIONS, dump, open_store
from commission.refusal import Code
from support import eventually
from support.graph import Caller, ids, refused

STORED = Path(__file__).parents[2] / "stored"
NEXT_LEVEL = (*MIGRATIONS, "ALTER TABLE labels ADD COLUMN colour TEXT NOT NULL DEFAULT 'grey'")


def rows(store):
    return {table: store.rows(f"SELECT * FROM {table}") for table in dump.tables(store)}


def written(ctx):
    return [line.encode() for line in backups.backup(ctx)]


@pytest.fixture
def full():
    """A store with rows in every table, from the backup that is kept of the first schema level."""
    ctx = Caller.fresh()
    backups.restore(ctx, (STORED / "level-1.backup").read_bytes().splitlines())
    return ctx


@pytest.mark.parametrize("level", range(1, len(MIGRATIONS) + 1))
def test_what_each_schema_level_stored_opens_whole(ctx, tmp_path, level):
    lines = (STORED / f"level-{level}.backup").read_bytes().splitlines()
    path = str(tmp_path / "commission.db")
    with closing(open_store(path, MIGRATIONS[:level])) as old, old.write():
        dump.load(old, (dump.TablePage(**json.loads(line)) for line in lines[1:-1]))
        assert all(rows(old).values())
    assert backups.restore(ctx, lines).rows.items() >= json.loads(lines[-1])["rows"].items()
    with closing(open_store(path)) as migrated:
        assert rows(migrated) == rows(ctx.store)
    assert c.show(ctx, "shop-1").title == "Cache the catalogue"


def test_every_row_comes_back_and_search_works(full, ctx):
    ctx.project()
    backups.restore(ctx, [b"\xef\xbb\xbf", *(line.replace(b"\n", b"\r\n") for line in written(full)), b"\n"])
    assert rows(ctx.store) == rows(full.store)
    assert ids(search(ctx, "catalogue")) == ["shop-1"]


def test_older_backup_is_migrated_on_the_way_in(full):
    newer = Caller(open_store(":memory:", NEXT_LEVEL), full.clock)
    backups.restore(newer, written(full), NEXT_LEVEL)
    assert newer.store.rows("SELECT label, colour FROM labels") == [("api", "grey")]


def test_store_with_data_a_newer_format_and_damage_are_refused(full, ctx):
    lines = written(full)
    refused(Code.NOT_EMPTY, backups.restore, full, lines)
    for name in ("version", "schema"):
        head = json.dumps(json.loads(lines[0]) | {name: 99}).encode()
        refused(Code.STORE_TOO_NEW, backups.restore, ctx, [head, *lines[1:]])
    whole = b"".join(lines)
    damaged = [whole[:size] for size in range(0, len(whole) - 1, 97)]
    damaged += [whole.replace(b"catalogue", b"catalogs"), whole + lines[1], whole.replace(lines[-2], b"")]
    for each in damaged:
        refused(Code.INVALID, backups.restore, ctx, each.splitlines())


def test_backup_is_of_one_moment_while_others_write(shop, new_machine):
    shop.add()
    program = (
        "import commission as c\nwith c.connect() as s:\n  while True: c.add(s, 'More', labels=['a', 'b'])"
    )
    with Popen([sys.executable, "-c", program], cwd=shop.root, env=shop.machine.env) as writer:
        try:
            eventually(lambda: shop.sql("SELECT count(*) FROM tasks")[0][0] > 50)
            counts = shop.json("backup", "../copy")["rows"]
        finally:
            writer.kill()
    assert (counts["labels"], counts["events"]) == (2 * counts["tasks"] - 2, counts["tasks"])
    assert (shop.out / "copy").stat().st_mode & 0o777 == 0o600

    moved = new_machine(daemon=False).repository("moved")
    assert moved.json("restore", shop.out / "copy")["rows"]["tasks"] == counts["tasks"]


def test_backup_replaces_only_a_backup_and_a_moved_repository_gets_its_tasks(shop, new_machine):
    shop.add()
    for path in ("app.py", shop.machine.env["COMMISSION_DB"], "nowhere/copy"):
        shop.refused("invalid", "backup", path)
    shop.run("backup", "../copy")
    shop.run("backup", "../copy")
    moved = new_machine(daemon=False).repository("moved")
    shop.root.rename(shop.out / "gone")
    assert "init --prefix shop" in moved.run("restore", shop.out / "copy").stderr
    moved.run("init", "--prefix", "shop")
    assert moved.ready_ids() == ["shop-1"]
