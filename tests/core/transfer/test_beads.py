import json
from datetime import UTC, datetime
from itertools import permutations

import pytest
from hypothesis import given, settings, strategies as st

import commission as c
from commission.core.editing.edits import edit
from commission.core.graph import cycles
from commission.core.query.search import search
from commission.core.transfer.beads import loading, verifying
from commission.core.transfer.beads.exporter import export_beads
from commission.core.transfer.beads.importer import import_beads
from commission.refusal import Code, Refusal
from support.graph import Caller, contents, ready, refused

THEN, LATER = "2025-03-01T10:00:00+01:00", "2025-04-01T00:00:00Z"


def issue(name, *links, **fields):
    """A link is a type and a target."""
    dependencies = [{"issue_id": name, "depends_on_id": target, "type": kind} for kind, target in links]
    times = {"created_at": THEN, "updated_at": THEN}
    return {"id": name, "title": name, "priority": 2, **times, "dependencies": dependencies, **fields}


def file(*issues):
    return "".join(json.dumps(each) + "\n" for each in issues).encode()


def graph_of(ctx):
    return {task.id: vars(task) for task in c.list_tasks(ctx, finished=True)}


FULL = file(
    issue("bd-1", issue_type="epic"),
    issue(
        "bd-1.1",
        ("parent-child", "bd-1"),
        ("blocks", "bd-2"),
        ("discovered-from", "bd-3"),
        description="größer\u2028" * 30_000,
        acceptance_criteria="Fast",
        notes="Noted",
        design="Drawn",
        assignee="maintainer",
        labels=["api", "with space"],
        estimated_minutes=30,
        comments=[{"author": "reviewer", "text": "Looks right", "created_at": LATER}],
    ),
    issue("bd-2", status="closed", closed_at=LATER, close_reason="Shipped"),
    issue("bd-3", status="tombstone", deleted_at=LATER, delete_reason="Filed twice", original_type="bug"),
)


def test_everything_survives(ctx):
    assert import_beads(ctx, FULL).imported == 4
    tasks = {task.id: task for task in c.list_tasks(ctx, finished=True)}
    child, later = tasks["bd-1.1"], datetime(2025, 4, 1, tzinfo=UTC)
    assert (child.parent, child.after, child.owner) == ("bd-1", ("bd-2",), "maintainer")
    assert (child.description, child.acceptance) == ("größer\u2028" * 30_000, "Fast")
    assert (set(child.labels), child.estimate_minutes) == ({"api", "with space"}, 30)
    assert child.created_at == datetime(2025, 3, 1, 9, tzinfo=UTC)
    closed, deleted = tasks["bd-2"], tasks["bd-3"]
    assert (closed.status, closed.close_reason, closed.closed_at) == ("done", "Shipped", later)
    assert (deleted.status, deleted.close_reason) == ("cancelled", "Filed twice")
    assert ctx.store.rows("SELECT actor, occurred_at < ts FROM events WHERE type = 'commented'") == [
        ("reviewer", 1)
    ]
    assert ready(ctx) == ["bd-1.1"]
    assert [task.id for task in search(ctx, "looks")] == ["bd-1.1"]


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbf" + FULL,
        FULL.replace(b"\n", b"\r\n"),
        FULL.replace(b"\n", b"\r"),
        b"\n" + FULL.replace(b"\n", b"\n \n"),
        FULL.decode().encode("utf-16"),
        FULL.replace(b'"closed"', b'"Closed"').replace(b"T00:00:00Z", b" 00:00:00z").rstrip(),
    ],
    ids=["BOM", "CRLF", "CR", "blank lines", "UTF-16", "spellings"],
)
def test_file_as_people_save_it_gives_the_same_graph(ctx, saved):
    clean = Caller.fresh()
    import_beads(clean, FULL)
    import_beads(ctx, saved)
    assert graph_of(ctx) == graph_of(clean)


@pytest.mark.parametrize(
    ("fields", "covers_children"),
    [
        *(({"status": each}, False) for each in ("in_progress", "hooked", "blocked", "pinned", "triage")),
        *(({flag: True}, False) for flag in ("pinned", "ephemeral", "is_template")),
        *(({"issue_type": each}, False) for each in ("gate", "message", "merge-request")),
        ({"status": "deferred"}, True),
        ({"defer_until": "2090-01-01T00:00:00Z"}, True),
    ],
    ids=str,
)
def test_what_beads_would_not_offer_is_not_ready_now_or_later(ctx, fields, covers_children):
    import_beads(ctx, file(issue("a", **fields), issue("b", ("parent-child", "a"))))
    assert ready(ctx) == ([] if covers_children else ["b"])
    c.transition(ctx.person, "b", "cancelled", reason="Not needed")
    assert ready(ctx) == []


def test_deferral_ends_by_itself_and_a_pinned_issue_does_not_block(ctx):
    soon = datetime.fromtimestamp(ctx.now() / 1e6 + 60, UTC).isoformat()
    import_beads(
        ctx, file(issue("a", defer_until=soon), issue("pin", status="pinned"), issue("b", ("blocks", "pin")))
    )
    assert ready(ctx) == ["b"]
    ctx.wait(61)
    assert ready(ctx) == ["a", "b"]


def test_conditions_hold_until_they_are_met(ctx):
    import_beads(
        ctx,
        file(
            issue("failed", status="closed", close_reason="Failed twice"),
            issue("passed", status="closed", close_reason="Fine"),
            issue("spawner", status="closed"),
            issue("part", ("parent-child", "spawner")),
            issue("fallback", ("conditional-blocks", "failed")),
            issue("needless", ("conditional-blocks", "passed")),
            issue("gather", ("waits-for", "spawner")),
        ),
    )
    assert ready(ctx) == ["part", "fallback"]


ODD = file(
    issue("a", ("blocks", "b"), ("blocks", "gone"), ("tracks", "c"), mood="calm"),
    issue("b", ("blocks", "a")),
    issue("c", ("parent-child", "d"), ("parent-child", "e"), status="triage", issue_type="spike"),
    issue("d", description="a\0b"),
    issue("e"),
    {"_type": "memory", "key": "deploys", "value": "On Tuesdays"},
)
ODD_KINDS = {
    "loop",
    "missing_target",
    "link_type",
    "field",
    "second_parent",
    "status",
    "type",
    "text",
    "memory",
}


def test_what_has_no_equivalent_is_kept_and_named_or_refused_if_strict(ctx):
    assert len(refused(Code.INVALID, import_beads, ctx, ODD, strict=True).missing) == len(ODD_KINDS)
    assert {note.kind for note in import_beads(ctx, ODD).notes} == ODD_KINDS | {"hold"}
    kept = graph_of(ctx)["a"]["metadata"]["beads"]
    assert kept["mood"] == "calm"
    assert {link["depends_on_id"] for link in kept["dependencies"]} >= {"gone", "c"}
    assert ready(ctx) == []
    assert "On Tuesdays" in "".join(export_beads(ctx))


def test_every_problem_is_listed_in_one_run_and_nothing_is_stored(ctx):
    faulty = file(
        issue("fine"), issue("a", priority=9), issue("b", created_at="03/04/25"), issue("c", deps=["a"])
    )
    listed = refused(Code.INVALID, import_beads, ctx, faulty + b'<<<<<<< HEAD\n{"id": "d", \n[1]\n').missing
    places = ["line 2 (a)", "line 3 (b)", "line 4 (c)", "line 5", "line 6 (d)", "line 7"]
    assert [each.partition(":")[0] for each in listed] == places
    assert "other tracker" in listed[2]


def test_check_stores_nothing(ctx):
    before = contents(ctx.store)
    assert import_beads(ctx, FULL, check=True).imported == 4
    assert contents(ctx.store) == before


def test_verifier_takes_a_faulty_import_back(ctx, monkeypatch):
    monkeypatch.setattr(loading, "_write_links", lambda *_: None)
    with pytest.raises(verifying.Mismatch, match=r"the link from bd-1\.1 to bd-2"):
        import_beads(ctx, FULL)
    assert graph_of(ctx) == {}


def test_importing_again_adds_what_is_new_and_reverts_nothing(ctx):
    first = file(issue("a"), issue("b", ("blocks", "c"), labels=["old"]), issue("c"), issue("d"))
    import_beads(ctx, first)
    c.transition(ctx, "a", "done")
    edit(ctx, "b", remove_labels=["old"], unlink=["c"])
    before = contents(ctx.store)
    assert import_beads(ctx, first).unchanged == 4
    assert contents(ctx.store) == before

    second = file(
        issue("a", title="Renamed", updated_at=LATER, comments=[{"text": "Late", "created_at": LATER}]),
        issue("d", status="closed", updated_at=LATER),
        issue("e", ("blocks", "c")),
    )
    result = import_beads(ctx, second)
    assert (result.imported, result.updated) == (1, 2)
    assert [note.tasks for note in result.notes if note.kind == "changed_here"] == [["a"]]
    import_beads(ctx, first)
    tasks = graph_of(ctx)
    assert [(tasks[each]["status"], tasks[each]["title"]) for each in "ad"] == [("done", "a"), ("done", "d")]
    assert ready(ctx) == ["b", "c"]


def test_id_of_a_task_that_was_filed_here_is_refused(ctx):
    task = c.add(ctx, "Ours")
    assert "filed here" in refused(Code.INVALID, import_beads, ctx, file(issue(task.id))).missing[0]


def test_our_own_graph_exports_and_comes_back_the_same(ctx):
    epic = c.add(ctx, "Epic", type="epic", labels=["x"], metadata={"n": 1})
    part = c.add(ctx, "Part", parent=epic.id, criteria=["Works"], touches=["src/"], needs_approval=True)
    c.add(ctx, "Next", after=[part.id], owner="first", owner_only=True)
    c.transition(ctx, c.add(ctx, "Dropped").id, "cancelled", reason="Not needed")
    other = Caller.fresh()
    import_beads(other, "".join(export_beads(ctx)).encode())
    assert graph_of(other) == {task: fields | {"version": 1} for task, fields in graph_of(ctx).items()}


NAMES = "abcdef"
LINKS = st.lists(st.tuples(st.sampled_from(["blocks", "parent-child"]), st.sampled_from(NAMES)), max_size=3)


@settings(max_examples=150)
@given(
    st.fixed_dictionaries(dict.fromkeys(NAMES, st.tuples(LINKS, st.sampled_from(["open", "open", "closed"]))))
)
def test_any_tangle_imports_with_no_loop_and_never_offers_what_is_blocked(tangle):
    ctx = Caller.fresh()
    raw = file(*(issue(name, *links, status=status) for name, (links, status) in tangle.items()))
    import_beads(ctx, raw)
    assert cycles.find(ctx, range(1, len(NAMES) + 1)) == []
    unfinished = {name for name, (_, status) in tangle.items() if status == "open"}
    while offered := ready(ctx):
        assert not {target for kind, target in tangle[offered[0]][0] if kind == "blocks"} & unfinished
        c.transition(ctx, offered[0], "done")
        unfinished.remove(offered[0])
    assert import_beads(ctx, raw).imported == 0


def test_command_shows_notes_and_the_tasks_get_workspaces(shop):
    shop.write({"full.jsonl": FULL, "odd.jsonl": ODD}, cwd=shop.out)
    assert "Would import 4 tasks" in shop.run("import", "beads", "../full.jsonl", "--check").stdout
    assert shop.sql("SELECT * FROM projects") == []
    assert shop.json("import", "beads", "../full.jsonl")["imported"] == 4
    assert "note: line 1 (a): the unknown field 'mood'" in shop.run("import", "beads", "../odd.jsonl").stdout
    assert shop.up("bd-1.1")["branch"] == "task/bd-1.1"


def test_priority_that_is_left_out_is_zero_only_in_a_file_that_never_writes_zero(ctx):
    bare = {"id": "bare", "title": "Bare"}
    import_beads(ctx, file(issue("a"), bare, issue("null", priority=None)))
    import_beads(ctx, file(issue("b", priority=0), bare | {"id": "other"}))
    assert [graph_of(ctx)[each]["priority"] for each in ("bare", "null", "other")] == [0, 2, 2]


JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.sampled_from(["", "a", "closed", THEN, "\0", "\ud800"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(
                ["text", "type", "depends_on_id", "created_at", "created_by", "commission", "beads"]
            ),
            inner,
        )
    ),
    max_leaves=6,
)
FIELDS = sorted(
    {name for line in FULL.splitlines() for name in json.loads(line)}
    | {"metadata", "defer_until", "_type", "external_ref", "deleted_by", "created_by"}
)


@settings(max_examples=400)
@given(st.dictionaries(st.sampled_from(FIELDS), JSON, max_size=3))
def test_any_values_are_imported_and_exported_or_refused(fields):
    ctx = Caller.fresh()
    try:
        import_beads(ctx, file(issue("a"), issue("b") | fields))
    except Refusal:
        assert graph_of(ctx) == {}
    else:
        assert import_beads(Caller.fresh(), "".join(export_beads(ctx)).encode()).imported == len(
            graph_of(ctx)
        )


@pytest.mark.parametrize("order", list(permutations("123")), ids="".join)
def test_every_version_of_a_repeated_issue_is_kept_in_any_order(ctx, order):
    versions = [
        issue("bd-1", title=f"Version {day}", updated_at=f"2026-01-0{day}T00:00:00Z") for day in order
    ]
    c.import_beads(ctx, file(*versions))
    task = c.show(ctx, "bd-1")
    earlier = task.metadata["beads"]["earlier_versions"]
    assert (task.title, sorted(each["title"] for each in earlier)) == (
        "Version 3",
        ["Version 1", "Version 2"],
    )
