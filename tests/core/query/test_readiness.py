"""The task graph's rules, on a real store with a clock that the test moves."""

from dataclasses import replace

import pytest

import commission as c
from commission.core.model.enums import Status
from commission.refusal import Code
from support.graph import ready, refused


def test_frontier_is_ordered_by_priority_then_age(ctx):
    for priority in (2, 0, 2, 1):
        c.add(ctx, "A task", priority=priority)
    assert ready(ctx) == ["shop-2", "shop-4", "shop-1", "shop-3"]


def test_children_wait_on_their_ancestors_blockers_and_parents_on_their_children(ctx):
    c.add(ctx, "Blocker")
    c.add(ctx, "Epic", after=["shop-1"])
    c.add(ctx, "Part", parent="shop-2")
    c.add(ctx, "Detail", parent="shop-3")
    assert ready(ctx) == ["shop-1"]
    assert refused(Code.BLOCKED, c.claim, ctx, "shop-4").missing == ("shop-1",)
    c.transition(ctx, "shop-1", Status.DONE)
    assert ready(ctx) == ["shop-4"]
    assert refused(Code.OPEN_CHILDREN, c.transition, ctx, "shop-3", Status.DONE).missing == ("shop-4",)
    refused(Code.OPEN_CHILDREN, c.claim, ctx, "shop-3")
    c.transition(ctx, "shop-4", Status.CANCELLED, reason="Not needed")
    assert ready(ctx) == ["shop-3"]


def test_loop_through_a_parent_and_a_third_task_is_refused_and_printed(ctx):
    c.add(ctx, "Epic")
    c.add(ctx, "Follow-up", after=["shop-1"])
    refusal = refused(Code.CYCLE, c.add, ctx, "Part", parent="shop-1", after=["shop-2"])
    assert "shop-3 -> shop-2 -> shop-1 -> shop-3" in refusal.message
    refused(Code.CYCLE, c.add, ctx, "Part", parent="shop-1", after=["shop-1"])


def test_lease_lapses_with_no_write_and_a_heartbeat_extends_it(ctx):
    c.add(ctx, "A task")
    version = c.claim(ctx, "shop-1", 60).version
    events = ctx.store.rows("SELECT * FROM events")
    ctx.wait(50)
    assert c.heartbeat(ctx, "shop-1").version == version
    ctx.wait(50)
    assert ready(ctx) == []
    ctx.wait(11)
    task = c.show(ctx, "shop-1")
    assert (task.status, task.ready, task.claim) == (Status.IN_PROGRESS, True, None)
    assert ctx.store.rows("SELECT * FROM events") == events


def test_lease_of_zero_never_lapses(ctx):
    c.add(ctx, "A task")
    c.claim(ctx, "shop-1", 0)
    ctx.wait(10**9)
    assert c.heartbeat(ctx, "shop-1").claim.expires_at is None


def test_live_claim_cannot_be_claimed_even_by_its_holder(ctx):
    c.add(ctx, "A task")
    c.claim(ctx, "shop-1")
    refused(Code.HELD, c.claim, ctx, "shop-1")


def test_only_the_holder_or_a_human_moves_a_claimed_task(ctx):
    c.add(ctx, "A task")
    claim = c.claim(ctx.called("agent", session="one"), "shop-1").claim
    for stranger in (ctx.called("other"), ctx.called("agent", session="two"), replace(ctx, inside="shop-1")):
        refused(Code.HELD, c.transition, stranger, "shop-1", Status.DONE)
        refused(Code.HELD, c.release, stranger, "shop-1")
        refused(Code.HELD, c.heartbeat, stranger, "shop-1")
    for holder in (
        ctx.called("agent", session="one"),
        ctx.called("x", claim=claim.id),
        replace(ctx.person, inside="shop-1"),
    ):
        assert c.heartbeat(holder, "shop-1").claim.id == claim.id
    assert c.release(ctx.called("person", human=True), "shop-1").task.ready


def test_superseded_claim_cannot_touch_its_task_but_can_others(ctx):
    c.add(ctx, "A task")
    late = replace(ctx.called("first", claim=c.claim(ctx, "shop-1", 10).claim.id), inside="shop-1")
    ctx.wait(11)
    c.claim(ctx, "shop-1")
    refused(Code.SUPERSEDED, c.transition, late, "shop-1", Status.DONE)
    refused(Code.SUPERSEDED, c.heartbeat, late, "shop-1")
    refused(Code.SUPERSEDED, c.release, late, "shop-1")
    assert c.transition(late, c.add(late, "Another").id, Status.DONE).changed


def test_released_claim_cannot_be_revived(ctx):
    c.add(ctx, "A task")
    c.claim(ctx, "shop-1")
    c.release(ctx, "shop-1")
    refused(Code.NOT_CLAIMED, c.heartbeat, ctx, "shop-1")
    assert not c.release(ctx, "shop-1").changed


def test_review_keeps_the_claim_and_release_keeps_the_review(ctx):
    c.add(ctx, "A task")
    c.claim(ctx, "shop-1")
    assert c.transition(ctx, "shop-1", Status.REVIEW).task.claim
    task = c.release(ctx, "shop-1").task
    assert (task.status, task.claim, task.ready) == (Status.REVIEW, None, False)


def test_cancelling_needs_a_reason_or_a_replacement_that_takes_the_dependents(ctx):
    c.add(ctx, "Old")
    c.add(ctx, "Dependent", after=["shop-1"])
    c.add(ctx, "New")
    c.add(ctx, "Later still", after=["shop-2"])
    refused(Code.INVALID, c.transition, ctx, "shop-1", Status.CANCELLED, reason="  ")
    refused(Code.CYCLE, c.transition, ctx, "shop-1", Status.CANCELLED, replaced_by="shop-4")
    c.transition(ctx, "shop-1", Status.CANCELLED, replaced_by="shop-3")
    assert c.show(ctx, "shop-2").after == ("shop-3",)
    assert ready(ctx) == ["shop-3"]
    refused(Code.WRONG_STATUS, c.transition, ctx, "shop-1", Status.DONE)


def test_log_tells_each_change_in_order_even_if_the_clock_goes_back(ctx):
    c.add(ctx, "A task")
    ctx.wait(-100)
    c.claim(ctx, "shop-1")
    c.transition(ctx, "shop-1", Status.DONE)
    events = ctx.store.rows("SELECT type, ts FROM events ORDER BY cursor")
    assert [kind for kind, _ in events] == ["created", "claimed", "transition", "transition"]
    assert len({ts for _, ts in events}) == 1


@pytest.mark.parametrize(
    "fields",
    [{"title": " "}, {"title": "x" * 501}, {"title": "a\udcff"}, {"title": "A task", "priority": 5}],
)
def test_bad_task_is_refused(ctx, fields):
    refused(Code.INVALID, c.add, ctx, **fields)


@pytest.mark.parametrize("stop", [None, "blocked", "on_hold"])
def test_what_stops_a_root_reaches_the_foot_of_a_deep_tree(ctx, stop):
    tasks = [
        {"ref": str(n), "title": "A step", "parent": str(n - 1) if n % 600 else None} for n in range(1200)
    ]
    c.apply(ctx, {"tasks": tasks})
    if stop == "blocked":
        c.add_link(ctx, "shop-601", "shop-1")
    elif stop:
        c.hold(ctx, "shop-601", "Later")
    assert ready(ctx) == ["shop-600", "shop-1200"][: 1 if stop else 2]


@pytest.mark.parametrize("lease", [0, 60])
def test_claim_returns_the_task_as_it_is_stored(ctx, lease):
    c.add(ctx, "A task")
    ctx.wait(5)
    assert c.claim(ctx.called("agent", model="large"), "shop-1", lease, helper=" aide") == c.show(
        ctx, "shop-1"
    )
