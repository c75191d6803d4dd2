"""The rules that hold whatever code writes to the store, tried with raw SQL."""

import re

import apsw
import pytest

import commission as c
from commission.core.graph import versions
from commission.core.query import reads
from support.graph import refused

CLOSE = "UPDATE tasks SET version = version + 1, status = 'done', closed_at = 1, resolution = 'completed'"
BUILT = f"{CLOSE}, stage = 'built', delivery_commit = 'abc1234'"
SET = "UPDATE tasks SET version = version + 1, "


@pytest.fixture
def store(ctx):
    c.define_field(ctx, "team", "choice", options=["web"])
    c.define_field(ctx, "old", "text")
    c.retire_field(ctx, "old")
    c.note(ctx, c.claim(ctx, c.add(ctx, "A task").id).id, "A comment", helper="aide", work={"next": "test"})
    return ctx.store


@pytest.mark.parametrize(
    ("table", "column", "words"),
    [
        ("tasks", "status", c.Status),
        ("tasks", "type", c.TaskType),
        ("tasks", "resolution", c.Resolution),
        ("tasks", "stage", c.Stage),
        ("links", "type", c.LinkType),
        ("events", "type", c.EventType),
        ("external_links", "kind", c.UrlKind),
        ("custom_fields", "type", c.FieldType),
        ("projects", "selection", c.Order),
    ],
)
def test_check_lists_hold_the_words_of_the_vocabulary(store, table, column, words):
    (sql,) = store.row("SELECT sql FROM sqlite_schema WHERE name = :table", table=table)
    listed = re.search(rf"CHECK \({column} IN \(([^)]*)\)", sql)[1]
    assert re.findall(r"'(.*?)'", listed) == list(words)


@pytest.mark.parametrize(
    "statement",
    [
        SET + "status = 'blocked'",
        SET + "type = 'saga'",
        SET + "priority = 5",
        # Closed exactly when it says when and how.
        SET + "status = 'done'",
        SET + "status = 'done', closed_at = 1",
        SET + "status = 'done', resolution = 'completed'",
        SET + "status = 'done', closed_at = 1, resolution = 'dropped'",
        SET + "status = 'cancelled', closed_at = 1, resolution = 'completed'",
        SET + "closed_at = 1, resolution = 'dropped'",
        *(SET + f"{detail} = 'x'" for detail in ("closed_by", "closed_model", "close_reason", "close_link")),
        SET + "replaced_by = 1",
        SET + "status = 'cancelled', closed_at = 1, resolution = 'dropped', close_link = 'https://a.test/'",
        # Delivery.
        SET + "stage = 'built', delivery_commit = 'abc1234'",
        SET
        + "status = 'cancelled', closed_at = 1, resolution = 'dropped', stage = 'built', pull_request = '1'",
        f"{CLOSE}, stage = 'built'",
        *(f"{CLOSE}, {column} = '1234567'" for column in ("delivery_commit", "merge_commit", "pull_request")),
        *(f"{CLOSE}, {column} = 1" for column in ("built_at", "merged_at", "live_at")),
        *(f"{BUILT}, merge_commit = '{commit}'" for commit in ("abc123", "ABC1234", "abc123g", "a" * 65)),
        f"{CLOSE}, stage = 'built', delivery_commit = 'main-branch'",
        f"{CLOSE}, stage = 'merged', pull_request = '1'",
        f"{CLOSE}, stage = 'live', pull_request = '1'",
        f"{BUILT}, live_at = 1",
        # Helper and work details.
        "UPDATE claims SET ended = 1, work = NULL",
        "UPDATE claims SET ended = 1, helper = NULL",
        f"{CLOSE}; UPDATE claims SET helper = 'aide'",
        f"{CLOSE}; UPDATE claims SET ended = 0",
        f"{CLOSE}; REPLACE INTO claims (task, id, actor, lease, claimed_at, heartbeat_at) VALUES (1, '', '', 0, 0, 0)",
        # Versions and identity.
        "UPDATE tasks SET title = 'No new version'",
        "UPDATE tasks SET version = version + 2",
        SET + "id = 'shop-2'",
        SET + "created_at = 0",
        f"INSERT INTO projects (name, prefix, created_at) VALUES ('b', 'b', 0); {SET} project = 2",
        # Nothing is lost.
        "DELETE FROM tasks",
        "DELETE FROM events",
        "DELETE FROM comments",
        "UPDATE events SET actor = 'another'",
        "UPDATE comments SET text = 'Something else'",
        "REPLACE INTO comments VALUES (1, 1, 'another', 0, 'Something else')",
        "UPDATE projects SET prefix = 'my-shop'",
        "INSERT INTO links VALUES (1, 1, 'blocks')",
        "INSERT INTO links VALUES (1, 2, 'blocks')",
        SET + "parent = 1",
        f"INSERT INTO external_links VALUES (1, 'https://{'a' * 2041}', '', NULL)",
        "INSERT INTO external_links VALUES (1, 'javascript:alert(1)', '', NULL)",
        # Custom fields.
        "UPDATE custom_fields SET key = key || 'x'",
        "UPDATE custom_fields SET type = 'choices' WHERE key = 'team'",
        "UPDATE custom_fields SET options = '[\"api\"]' WHERE key = 'team'",
        "INSERT INTO projects (name, prefix, created_at) VALUES ('b', 'b', 0); UPDATE custom_fields SET project = 2",
        "UPDATE custom_fields SET retired_at = NULL",
        "DELETE FROM custom_fields",
        "INSERT INTO custom_fields VALUES (1, 'a', 'a', 'choice', '[]', NULL)",
        "INSERT INTO custom_fields VALUES (1, 'a', 'a', 'text', '[\"a\"]', NULL)",
        SET + "fields = '[]'",
    ],
)
def test_schema_refuses_what_no_code_may_do(store, statement):
    with pytest.raises(apsw.ConstraintError), store.write():
        store.change(statement)


@pytest.mark.parametrize(
    "statement",
    [
        BUILT,
        f"{CLOSE}, stage = 'merged', pull_request = '1', merged_at = 1",
        f"{CLOSE}, stage = 'live', delivery_commit = '{'a' * 64}', live_at = 1",
        SET + f"description = '{'x' * 200_000}'",
        SET + 'fields = \'{"old": "kept"}\'',
        "UPDATE custom_fields SET name = 'Renamed'",
    ],
    ids=lambda statement: statement[-60:],
)
def test_schema_takes_what_is_within_its_rules(store, statement):
    with store.write():
        assert store.change(statement)


def test_closing_a_task_by_any_means_clears_its_holders_details(store):
    with store.write():
        store.change(CLOSE)
    assert store.rows("SELECT ended, helper, work FROM claims") == [(1, None, None)]


@pytest.mark.parametrize("refusal", ["not_found", "version_conflict", "cycle"])
def test_write_guard_fails_the_whole_batch_when_an_update_misses(store, refusal):
    guard = f"INSERT INTO write_guard (ok, refusal) VALUES (changes() = 1, '{refusal}')"
    with pytest.raises(apsw.ConstraintError, match=f"commission refused: {refusal}"), store.write():
        store.change(f"{SET} title = 'First'; {guard}; {SET} title = 'Second' WHERE version = 99; {guard}")
    assert store.rows("SELECT title FROM tasks") == [("A task",)]


def test_write_from_an_old_read_is_stopped_by_the_guard(ctx, store):
    old = reads.show(ctx, "shop-1")
    c.edit(ctx, "shop-1", priority=0)

    def late(ctx):
        with ctx.store.write():
            ctx.store.change("INSERT INTO labels VALUES (1, 'lost')")
            versions.advance(ctx, old, title="Late")

    refused(c.Code.VERSION_CONFLICT, late, ctx)
