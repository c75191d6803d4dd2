"""Writes: what they hold, their limits, plans, and repeating them safely."""

import json
from datetime import timedelta

import pytest

import commission as c
from commission import Code, Retry, Status
from commission.core.editing.plans import read_plan
from support.graph import contents, ids, ready, refused


def test_task_holds_all_that_it_was_given(ctx):
    texts = {name: f"{name}\n" * 5000 for name in ("description", "acceptance", "notes", "design")}
    metadata = {"card": {"size": [1, 2.5, None, "é"]}}
    c.add(ctx, "First")
    links = [{"type": "discovered-from", "task": "shop-1"}]
    task = c.add(
        ctx,
        "Second",
        **texts,
        type="bug",
        estimate_minutes=0,
        labels=["b", "a"],
        links=links,
        metadata=metadata,
    )
    assert {name: getattr(task, name) for name in texts} == texts
    assert (task.type, task.estimate_minutes, task.labels, task.metadata) == ("bug", 0, ("a", "b"), metadata)
    assert (task.version, task.ready, task.links) == (1, True, (c.Link("discovered-from", "shop-1"),))
    assert c.detail(ctx, "shop-1").linked_from == [c.Link("discovered-from", "shop-2")]


def test_edit_raises_the_version_once_and_logs_what_was_there(ctx):
    c.add(
        ctx,
        "Old",
        labels=["a"],
        metadata={"keep": 1, "drop": 2},
        criteria=["x", "y", "z"],
        touches=["a", "b"],
    )
    task = c.edit(
        ctx,
        "shop-1",
        title="New",
        labels=["b"],
        remove_labels=["a"],
        metadata={"drop": None, "new": 3},
        check=[2],
        remove_criteria=[0],
        criteria=["w"],
        remove_touches=["a"],
        comment="Why",
    ).task
    assert (task.version, task.labels, task.metadata, task.touches) == (
        2,
        ("b",),
        {"keep": 1, "new": 3},
        ("b",),
    )
    assert [(each.text, each.checked) for each in task.criteria] == [("y", False), ("z", True), ("w", False)]
    edited, commented = c.log(ctx, "shop-1")[1:]
    assert (edited.payload["old"]["title"], edited.payload["new"]["title"], commented.type) == (
        "Old",
        "New",
        "commented",
    )


def test_write_that_changes_nothing_stores_nothing_and_says_so(ctx):
    c.add(ctx, "First")
    fields = {"labels": ["a"], "after": ["shop-1"], "metadata": {"k": 1}, "criteria": ["x"], "touches": ["t"]}
    fields["urls"] = [{"url": "https://a.test/", "title": "A page"}]
    c.add(ctx, "Second", **fields)
    c.attach(ctx, "shop-2", proof := [{"kind": "test", "ref": "1"}])
    before = contents(ctx.store)
    for change in (
        c.edit(
            ctx, "shop-2", title=" Second ", priority=2, parent=None, evidence=proof, uncheck=[0], **fields
        ),
        c.edit(ctx, "shop-2", urls=[{"url": "HTTPS://a.test:443"}], remove_labels=["b"]),
        c.remove_link(ctx, "shop-1", "shop-2"),
        c.resume(ctx, "shop-1"),
        c.release(ctx, "shop-1"),
        c.transition(ctx, "shop-1", Status.OPEN),
    ):
        assert not change.changed
    assert contents(ctx.store) == before


def test_stale_version_is_refused_even_if_nothing_would_change(ctx):
    c.edit(ctx, c.add(ctx, "Old").id, title="New", if_version=1)
    refused(Code.VERSION_CONFLICT, c.edit, ctx, "shop-1", title="New", if_version=1)
    refused(Code.VERSION_CONFLICT, c.transition, ctx, "shop-1", Status.DONE, if_version=1)


def test_one_write_changes_up_to_500_other_tasks_or_none(ctx):
    c.apply(ctx, {"tasks": [{"title": "A task"}] * 502})
    others = [{"id": f"shop-{n}", "if_version": 1, "comment": "Decided"} for n in range(2, 503)]
    others[0] = {"id": "shop-2", "if_version": 1, "priority": 0}
    refused(Code.INVALID, c.edit, ctx, "shop-1", others=others)
    c.edit(ctx, "shop-501", title="Moved since")
    refused(Code.VERSION_CONFLICT, c.edit, ctx, "shop-1", move={"to": "done"}, others=others[:500])
    others[499]["if_version"] = 2
    assert c.edit(ctx, "shop-1", move={"to": "done"}, others=others[:500]).task.status is Status.DONE
    assert [
        (c.show(ctx, task).version, len(c.detail(ctx, task).comments)) for task in ("shop-2", "shop-3")
    ] == [(2, 0), (1, 1)]


def test_task_links_to_another_once_and_only_blocks_holds_it_back(ctx):
    c.apply(ctx, {"tasks": [{"title": "A task"}] * 6})
    for number, kind in enumerate(c.LinkType, 2):
        c.add_link(ctx, f"shop-{number}", "shop-1", kind)
    assert ready(ctx) == ["shop-1", "shop-3", "shop-4", "shop-5", "shop-6"]
    assert (
        refused(Code.INVALID, c.add_link, ctx, "shop-3", "shop-1").hint == "commission unlink shop-3 shop-1"
    )
    refused(Code.CYCLE, c.add_link, ctx, "shop-1", "shop-1")
    refused(Code.NOT_FOUND, c.add, ctx, "Names its own id", after=["shop-7"])
    assert c.add_link(ctx, "shop-1", "shop-3").task.blocked
    assert c.remove_link(ctx, "shop-2", "shop-1").task.ready


def test_parent_cannot_wait_on_its_descendant_even_through_a_third_task(ctx):
    c.add(ctx, "Epic")
    c.add(ctx, "Part", parent="shop-1")
    c.add(ctx, "Detail", parent="shop-2")
    c.add(ctx, "Third", after=["shop-3"])
    loop = refused(Code.CYCLE, c.add_link, ctx, "shop-1", "shop-4").message
    assert loop.endswith("shop-1 -> shop-4 -> shop-3 -> shop-2 -> shop-1")
    refused(Code.CYCLE, c.edit, ctx, "shop-1", parent="shop-3")
    refused(Code.CYCLE, c.edit, ctx, "shop-3", parent="shop-4")
    refused(Code.INVALID, c.edit, ctx, "shop-4", parent=c.add(ctx.elsewhere, "Another project's").id)
    assert c.edit(ctx, "shop-3", parent=None).task.parent is None
    assert c.add_link(ctx, "shop-1", "shop-4").changed


def test_loop_of_thousands_is_found_and_printed_in_short(ctx):
    c.apply(
        ctx, {"tasks": [{"ref": str(n), "title": "A step", "after": [str(n - 1)][:n]} for n in range(3000)]}
    )
    assert "shop-1 -> shop-3000 -> shop-2999" in (
        message := refused(Code.CYCLE, c.add_link, ctx, "shop-1", "shop-3000").message
    )
    assert "(2,960 more)" in message


def test_hold_covers_descendants_and_ends_with_no_write(ctx):
    c.add(ctx, "Epic")
    c.add(ctx, "Part", parent="shop-1")
    c.hold(ctx, "shop-1", "Waiting for legal", until="1h")
    assert "Waiting for legal" in refused(Code.ON_HOLD, c.claim, ctx, "shop-2").message
    assert refused(Code.ON_HOLD, c.resume, ctx, "shop-2").hint == "commission resume shop-1"
    before = contents(ctx.store)
    ctx.wait(3599)
    assert ready(ctx) == []
    ctx.wait(1)
    assert (ready(ctx), c.show(ctx, "shop-1").hold, contents(ctx.store)) == (["shop-2"], None, before)
    c.hold(ctx, "shop-1", "Not the parts", only=True)
    assert not c.hold(ctx, "shop-1", "Not the parts", only=True).changed
    c.transition(ctx, c.claim_next(ctx).id, Status.DONE)
    assert ready(ctx) == []
    c.transition(ctx, "shop-1", Status.DONE)
    assert c.transition(ctx, "shop-1", Status.OPEN).task.ready


@pytest.mark.parametrize(
    "until", ["2030-01-31T08:00Z", "2030-01-31 09:00:00+01:00", " 2030-01-31t08:00:00.000z "]
)
def test_end_of_a_hold_may_be_spelled_in_several_ways(ctx, until):
    assert (
        c.hold(ctx, c.add(ctx, "A task").id, "Later", until=until).task.hold.until.isoformat()
        == "2030-01-31T08:00:00+00:00"
    )


@pytest.mark.parametrize(
    "until", ["01/02/2030", "2020-01-01", "soon", "0", "2030-13-01", "9999-12-31T23:59-23:00"]
)
def test_end_that_is_unclear_or_past_is_refused(ctx, until):
    refused(Code.INVALID, c.hold, ctx, c.add(ctx, "A task").id, "Later", until=until)


def test_helper_and_work_details_live_and_die_with_the_claim(ctx):
    c.add(ctx, "A task")
    refused(Code.NOT_CLAIMED, c.edit, ctx, "shop-1", work={"next": "start"})
    version = c.claim(ctx, "shop-1", 60, helper="aide").version
    refused(Code.HELD, c.edit, ctx.called("other"), "shop-1", helper="me")
    refused(Code.INVALID, c.edit, ctx, "shop-1", work={"mood": "good"})
    task = c.note(ctx, "shop-1", "Half way", work={"branch": "fix", "next": "test"}).task
    assert (task.version, task.claim.helper, task.claim.work) == (
        version + 1,
        "aide",
        {"branch": "fix", "next": "test"},
    )
    assert c.note(ctx, "shop-1", "Still", helper="aide", work={"next": "test"}).task.version == version + 1
    ctx.wait(61)
    taken = c.claim(ctx.called("other"), "shop-1").claim
    assert (taken.helper, taken.work) == (None, {})
    c.edit(ctx.called("other"), "shop-1", helper="theirs")
    c.release(ctx.person, "shop-1")
    assert ctx.store.rows("SELECT helper, work FROM claims") == [(None, None)]


def test_last_activity_is_the_holders_latest_write(ctx):
    claim = c.claim(ctx, c.add(ctx, "A task").id).claim
    ctx.wait(10)
    c.note(ctx, "shop-1", "Mine")
    ctx.wait(10)
    c.note(ctx.person, "shop-1", "Someone else's")
    assert c.heartbeat(ctx, "shop-1").claim.last_activity == claim.claimed_at + timedelta(seconds=10)


def test_superseded_claim_cannot_write_to_its_task_at_all(ctx):
    late = ctx.called("first", claim=c.claim(ctx, c.add(ctx, "A task", criteria=["x"]).id, 1).claim.id)
    ctx.wait(2)
    c.claim(ctx.called("second"), "shop-1")
    for call, *args in ((c.note, "Late"), (c.check, [0]), (c.ask, "Late?"), (c.hold, "Late"), (c.resume,)):
        refused(Code.SUPERSEDED, call, late, "shop-1", *args)


def test_external_link_has_one_spelling(ctx):
    c.add(ctx, "A task", urls=[{"url": "HTTPS://Bücher.test:443/a/../b c"}])
    c.edit(
        ctx, "shop-1", urls=[{"url": "https://xn--bcher-kva.test/b%20c", "title": "Spec", "kind": "document"}]
    )
    assert c.detail(ctx, "shop-1").urls == [c.Url("https://xn--bcher-kva.test/b%20c", "Spec", "document")]
    assert ids(c.list_tasks(ctx, url="https://bücher.test/b c")) == ["shop-1"]
    refused(Code.INVALID, c.edit, ctx, "shop-1", urls=[{"url": f"https://a.test/{n}"} for n in range(32)])
    c.edit(ctx, "shop-1", remove_urls=["https://bücher.test/b c"])
    assert c.detail(ctx, "shop-1").urls == []


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


@pytest.mark.parametrize(
    "fields",
    [
        {"description": "x" * 65_537},
        {"notes": "a\0b"},
        {"type": "saga"},
        {"priority": -1},
        {"priority": 1.5},
        {"estimate_minutes": -1},
        {"labels": "one"},
        {"labels": [""]},
        {"labels": [str(n) for n in range(101)]},
        {"criteria": [str(n) for n in range(101)]},
        {"after": ["shop-1"] * 501},
        {"metadata": nested(40)},
        {"metadata": {"a": float("nan")}},
        {"metadata": {"a": "x" * 65_536}},
        {"urls": [{"url": "javascript:alert(1)"}]},
        {"urls": [{"url": "https://user:secret@a.test/"}]},
        {"urls": [{"url": "https://a.test/" + "x" * 2048}]},
        {"urls": [{"url": "https://a.test/", "title": "x" * 513}]},
        {"colour": "red"},
    ],
    ids=lambda fields: str(fields)[:40],
)
def test_value_past_a_limit_is_refused_by_add_and_edit_alike(ctx, fields):
    c.add(ctx, "A task", description="é" * 65_536)
    assert "secret" not in refused(Code.INVALID, c.add, ctx, "Another", **fields).message
    refused(Code.INVALID, c.edit, ctx, "shop-1", **fields)


@pytest.fixture
def fielded(ctx):
    for key, kind in (("note", "text"), ("points", "number"), ("urgent", "boolean")):
        c.define_field(ctx, key, kind)
    c.define_field(ctx, "team", "choice", options=["web", "api"])
    c.define_field(ctx, "on", "choices", options=["ios", "android", "web"], name="Platforms")
    c.add(ctx, "One", fields={"note": "7", "points": "3", "urgent": "yes", "team": "web", "on": "web, ios"})
    c.add(ctx, "Two", fields={"points": 0.5, "urgent": False, "team": "api", "on": ["web"]})
    return ctx


def test_custom_values_take_their_fields_type_and_can_be_filtered_by(fielded):
    assert c.show(fielded, "shop-1").fields == {
        "note": "7",
        "points": 3,
        "urgent": True,
        "team": "web",
        "on": ["ios", "web"],
    }
    for wanted, numbers in (
        ({"points": "3.0"}, [1]),
        ({"urgent": "false"}, [2]),
        ({"note": "7"}, [1]),
        ({"note": None}, [2]),
        ({"on": "web"}, [1, 2]),
        ({"on": ["web", "ios"]}, [1]),
        ({"on": "web", "team": "api"}, [2]),
    ):
        expected = [f"shop-{number}" for number in numbers]
        assert (
            ids(c.list_tasks(fielded, fields=wanted))
            == ids(c.board(fielded, where={"fields": wanted}).ready)
            == expected
        )


@pytest.mark.parametrize(
    "values",
    [
        {"points": "many"},
        {"points": True},
        {"points": "inf"},
        {"urgent": 3},
        {"team": "ops"},
        {"on": ["tv"]},
        {"note": 7},
        {"team": ["web"]},
    ],
    ids=str,
)
def test_custom_value_of_the_wrong_kind_is_refused(fielded, values):
    assert next(iter(values)) in refused(Code.INVALID, c.edit, fielded, "shop-1", fields=values).message


def test_retired_field_keeps_its_values_and_its_key(fielded):
    ctx = fielded
    assert c.retire_field(ctx, "team").changed and not c.retire_field(ctx, "team").changed
    refused(Code.INVALID, c.edit, ctx, "shop-1", fields={"team": "api"})
    refused(Code.INVALID, c.define_field, ctx, "team", "text")
    refused(Code.NOT_FOUND, c.add, ctx.elsewhere, "Another project's", fields={"note": "x"})
    assert ids(c.list_tasks(ctx, fields={"team": "web"})) == ["shop-1"]
    assert "team" not in c.edit(ctx, "shop-1", fields={"team": None}).task.fields
    refused(Code.INVALID, c.define_field, ctx, "size", "choice")
    for number in range(59):
        c.define_field(ctx, f"f{number}", "text")
    refused(Code.INVALID, c.define_field, ctx, "one_more", "text")


PLAN = {
    "tasks": [
        {"ref": "api", "title": "API", "parent": "epic", "after": ["schema", "shop-1"]},
        {"ref": "schema", "title": "Schema", "parent": "epic", "links": [{"type": "related", "task": "api"}]},
        {"ref": "epic", "title": "Checkout", "type": "epic"},
    ],
    "edits": [{"id": "shop-2", "if_version": 1, "move": {"to": "cancelled", "replaced_by": "epic"}}],
}


def test_plan_is_filed_in_its_order_with_references_in_any(ctx):
    c.add(ctx, "Before")
    c.add(ctx, "Outdated")
    before = contents(ctx.store)
    rehearsed = c.apply(ctx, PLAN, dry_run=True)
    assert contents(ctx.store) == before
    ctx.wait(1)
    applied = c.apply(ctx, PLAN)
    assert (applied.created, applied.edited) == (rehearsed.created, ["shop-2"])
    assert [(each.id, each.ref) for each in applied.created] == [
        ("shop-3", "api"),
        ("shop-4", "schema"),
        ("shop-5", "epic"),
    ]
    assert ids(c.list_tasks(ctx)) == ["shop-1", "shop-3", "shop-4", "shop-5"]
    api = c.show(ctx, "shop-3")
    assert (api.version, api.parent, set(api.after)) == (1, "shop-5", {"shop-1", "shop-4"})
    assert (c.show(ctx, "shop-2").replaced_by, ids(c.search(ctx, "checkout"))) == ("shop-5", ["shop-5"])


@pytest.mark.parametrize(
    ("code", "told", "tasks"),
    [
        (Code.CYCLE, "a -> b -> a", [{"ref": "a", "after": ["b"]}, {"ref": "b", "after": ["a"]}]),
        (Code.CYCLE, "a", [{"ref": "a", "parent": "b"}, {"ref": "b", "parent": "a"}]),
        (Code.CYCLE, "tasks.0 -> shop-1", [{"parent": "shop-1", "after": ["shop-1"]}]),
        (Code.NOT_FOUND, "shop-2", [{}, {"after": ["shop-2"]}]),
        (Code.INVALID, "'a'", [{"ref": "a"}, {"ref": "a"}]),
        (Code.INVALID, "'shop-1'", [{"ref": "shop-1"}]),
        (Code.INVALID, "tasks.1: the priority", [{}, {"priority": 9}]),
    ],
)
@pytest.mark.parametrize("dry_run", [False, True])
def test_bad_plan_stores_nothing_and_names_the_place(ctx, code, told, tasks, dry_run):
    c.add(ctx, "Before")
    plan = {"tasks": [{"title": "A task", **entry} for entry in tasks]}
    assert told in refused(code, c.apply, ctx, plan, dry_run=dry_run).message


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_plan_file_is_read_however_it_was_saved(encoding):
    saved = "\r\n" + json.dumps(PLAN, indent=2).replace("\n", "\r\n") + "\r\n\r\n"
    assert read_plan(saved.encode(encoding)) == PLAN
    assert read_plan(json.dumps(PLAN["tasks"]).encode(encoding)) == {"tasks": PLAN["tasks"]}


@pytest.mark.parametrize(
    ("raw", "told"),
    [
        (b'[{"title": "A", "afer": []}]', "tasks.0.afer: unknown key"),
        (b'[{"title": "A", "title": "B"}]', "twice"),
        (b'[{"priority": 1}]', "tasks.0.title"),
        (b'{"tasks": [}', "line 1 column 12"),
        (b"[" * 100_000, "nested"),
        (b"\xff\xfe\xfd", "decode"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_plan_file_is_refused_with_the_cause(raw, told):
    with pytest.raises(c.Refusal, match=told):
        read_plan(raw)


def test_chosen_key_gives_the_first_answer_for_good_and_serves_one_request(ctx):
    first = c.once(ctx, Retry("k"), c.add, "A task", labels=["a"], criteria=["x"])
    c.edit(ctx, "shop-1", title="Changed since")
    ctx.wait(10**7)
    before = contents(ctx.store)
    assert c.once(ctx, Retry("k"), c.add, "A task", criteria=["x"], labels=["a"]) == first
    assert contents(ctx.store) == before
    refused(Code.RETRY_CONFLICT, c.once, ctx, Retry("k"), c.add, "Another")
    for other in (ctx.elsewhere, ctx.called("other")):
        refused(Code.RETRY_CONFLICT, c.once, other, Retry("k"), c.add, "A task", labels=["a"], criteria=["x"])


def test_retry_is_answered_before_the_rule_that_its_own_write_broke(ctx):
    c.add(ctx, "A task")
    assert c.once(ctx, Retry("c"), c.claim, "shop-1") == c.once(ctx, Retry("c"), c.claim, "shop-1")
    for retry in (Retry("f"), Retry()):
        key = retry.key or "derived"
        assert c.once(ctx, retry, c.define_field, key, "text") == c.once(
            ctx, retry, c.define_field, key, "text"
        )


def test_key_of_a_write_that_changed_nothing_is_used_up_and_that_of_a_refused_one_is_not(ctx):
    c.add(ctx, "A task")
    refused(Code.INVALID, c.once, ctx, Retry("k"), c.edit, "shop-1", title="")
    assert not c.once(ctx, Retry("k"), c.edit, "shop-1", title="A task").changed
    assert (c.show(ctx, "shop-1").version, len(c.log(ctx))) == (1, 1)
    refused(Code.RETRY_CONFLICT, c.once, ctx, Retry("k"), c.edit, "shop-1", title="New")


def test_derived_key_answers_while_its_tasks_stand_as_it_left_them(ctx):
    c.add(ctx, "A task")
    for _ in range(2):
        c.once(ctx, Retry(), c.note, "shop-1", "Tests pass")
    ctx.wait(10**7)
    c.once(ctx, Retry(), c.note, "shop-1", "Tests pass")
    assert len(c.detail(ctx, "shop-1").comments) == 1
    c.edit(ctx, "shop-1", priority=0)
    for _ in range(2):
        c.once(ctx, Retry(), c.note, "shop-1", "Tests pass")
    assert len(c.detail(ctx, "shop-1").comments) == 2


def test_derived_key_of_a_new_task_lasts_a_day_and_is_the_callers_own(ctx):
    def file(caller):
        return c.once(caller, Retry(), c.add, "A task").id

    assert [file(ctx), file(ctx), file(ctx.called("first", session="two"))] == ["shop-1", "shop-1", "shop-2"]
    ctx.wait(24 * 3600)
    assert [file(ctx), file(ctx)] == ["shop-3", "shop-3"]


def test_derived_key_does_not_hand_back_a_claim_that_has_lapsed(ctx):
    c.add(ctx, "A task")
    first = c.once(ctx, Retry(), c.claim_next, 60)
    assert c.once(ctx, Retry(), c.claim_next, 60) == first
    ctx.wait(61)
    assert c.once(ctx, Retry(), c.claim_next, 60).claim.id != first.claim.id


def test_words_in_a_plan_may_have_other_letter_case(ctx):
    c.apply(ctx, read_plan(b'[{"title": "A", "type": "Bug"}]'))
    assert c.show(ctx, "shop-1").type is c.TaskType.BUG
