"""What `done` takes, and what only people may do."""

import pytest

import commission as c
from commission import Code, Status
from commission.core.views import agent_context
from support.graph import ids, ready, refused

PROOF = [{"kind": "test", "ref": "run 7"}, {"kind": "commit", "ref": "abc1234"}]


def inbox(ctx):
    return [(item.task, item.kind) for item in c.inbox(ctx)]


@pytest.fixture
def demanding(ctx):
    c.set_gate(ctx, "shipped", ["test", "commit"])
    c.add(ctx, "Parent", criteria=["It rounds", "No floats"], gate="shipped", needs_approval=True)
    c.add(ctx, "Child", parent="shop-1")
    return ctx


def test_done_names_all_that_is_missing_and_is_refused_for_the_first(demanding):
    ctx = demanding
    refusal = refused(Code.OPEN_CHILDREN, c.transition, ctx, "shop-1", Status.DONE)
    assert refusal.missing == (
        *("shop-2", "criterion 0: It rounds", "criterion 1: No floats"),
        *("approval", "evidence.test", "evidence.commit"),
    )
    c.transition(ctx, "shop-2", Status.DONE)
    assert refused(Code.UNCHECKED_CRITERIA, c.transition, ctx, "shop-1", Status.DONE).hint.endswith(
        "shop-1 0 1"
    )
    c.check(ctx, "shop-1", [0, 1])
    refused(Code.NEEDS_APPROVAL, c.transition, ctx, "shop-1", Status.DONE)
    c.attach(ctx, "shop-1", PROOF[:1])
    c.approve(ctx.person, "shop-1")
    assert refused(Code.MISSING_EVIDENCE, c.transition, ctx, "shop-1", Status.DONE).missing == (
        "evidence.commit",
    )
    c.attach(ctx, "shop-1", PROOF)
    c.approve(ctx.person, "shop-1")
    assert c.transition(ctx, "shop-1", Status.DONE).task.resolution == "completed"


def test_only_criteria_and_evidence_can_be_forced_and_only_with_a_reason(demanding):
    ctx, force = demanding, {"force": True, "reason": "Obsolete"}
    refused(Code.OPEN_CHILDREN, c.transition, ctx.person, "shop-1", Status.DONE, **force)
    assert c.transition(ctx, "shop-2", Status.DONE, **force).task.resolution == "completed"
    assert refused(Code.NEEDS_APPROVAL, c.transition, ctx.person, "shop-1", Status.DONE, **force).missing == (
        "approval",
    )
    c.approve(ctx.person, "shop-1")
    refused(Code.INVALID, c.transition, ctx, "shop-1", Status.DONE, force=True, reason=" ")
    assert c.transition(ctx, "shop-1", Status.DONE, **force).task.resolution == "forced"
    logged = c.log(ctx, "shop-1")[-1].payload
    assert (logged["reason"], len(logged["forced"])) == ("Obsolete", 4)
    assert [(each.kind, each.task) for each in c.divergences(ctx)] == [("forced_done", "shop-1")]


def test_every_route_to_done_passes_the_same_checks(demanding):
    done = {"to": Status.DONE}
    refused(Code.OPEN_CHILDREN, c.edit, demanding, "shop-1", move=done)
    refused(
        Code.UNCHECKED_CRITERIA,
        c.edit,
        demanding,
        "shop-2",
        move=done,
        others=[{"id": "shop-1", "move": done}],
    )
    refused(Code.OPEN_CHILDREN, c.apply, demanding, {"edits": [{"id": "shop-1", "move": done}]})
    refused(Code.NOT_CLAIMED, c.edit, demanding, "shop-2", move={"to": Status.IN_PROGRESS})
    refused(Code.INVALID, c.edit, demanding, "shop-2", status="done")


@pytest.mark.parametrize(
    "change",
    [
        {"title": "Another"},
        {"description": "More"},
        {"design": "Otherwise"},
        {"criteria": ["And this"]},
        {"uncheck": [0]},
        {"remove_criteria": [0]},
        {"evidence": PROOF},
        {"touches": ["src/**"]},
    ],
    ids=str,
)
def test_approval_goes_stale_when_the_work_changes(ctx, change):
    c.check(ctx, c.add(ctx, "A task", criteria=["It works"], needs_approval=True).id, [0])
    c.approve(ctx.person, "shop-1")
    assert inbox(ctx) == []
    c.edit(ctx, "shop-1", **change)
    assert (
        "stale"
        in refused(Code.NEEDS_APPROVAL, c.transition, ctx, "shop-1", "done", force=True, reason="x").message
    )
    assert inbox(ctx) == [("shop-1", "approval")]
    assert [each.kind for each in c.divergences(ctx)] == ["stale_approval"]


def test_approval_outlasts_claims_moves_comments_and_scheduling(ctx):
    c.add(ctx, "A task", needs_approval=True)
    assert c.approve(ctx.person, "shop-1").changed
    c.claim(ctx, "shop-1")
    c.note(ctx, "shop-1", "Going well", work={"next": "land"})
    c.edit(ctx, "shop-1", title="A task", priority=0, labels=["now"], urls=[{"url": "https://a.test/pull/1"}])
    c.transition(ctx, "shop-1", Status.REVIEW)
    c.release(ctx, "shop-1")
    assert not c.approve(ctx.person, "shop-1").changed
    assert c.transition(ctx, "shop-1", Status.DONE).changed


def test_approval_that_nobody_asked_for_binds_too(ctx):
    c.approve(ctx.person, c.add(ctx, "A task").id)
    ctx.patches["shop-1"] = "a commit that came later"
    refused(Code.NEEDS_APPROVAL, c.transition, ctx, "shop-1", Status.DONE)


def test_only_a_person_decides_and_only_on_the_version_they_saw(ctx):
    seen = c.ask(ctx, c.add(ctx, "A task", needs_approval=True).id, "Which?").task.version
    assert "actors" in refused(Code.HUMAN_ONLY, c.approve, ctx, "shop-1").missing[0]
    refused(Code.HUMAN_ONLY, c.reject, ctx, "shop-1", "No")
    refused(Code.HUMAN_ONLY, c.answer, ctx, "shop-1", "This one")
    refused(Code.HUMAN_ONLY, c.set_policy, ctx, needs_approval=[])
    c.edit(ctx, "shop-1", title="Something else")
    refused(Code.VERSION_CONFLICT, c.approve, ctx.person, "shop-1", if_version=seen)
    refused(Code.VERSION_CONFLICT, c.reject, ctx.person, "shop-1", "No", if_version=seen)


def test_rejection_returns_the_task_to_the_frontier_with_its_reason(ctx):
    c.claim(ctx, c.add(ctx, "A task", needs_approval=True).id)
    c.transition(ctx, "shop-1", Status.REVIEW)
    refused(Code.INVALID, c.reject, ctx.person, "shop-1", " ")
    task = c.reject(ctx.person, "shop-1", "It lacks a test").task
    assert (task.status, task.claim, task.ready, inbox(ctx)) == (Status.OPEN, None, True, [])
    assert "It lacks a test" in agent_context.bundle(ctx, "shop-1").text
    refused(Code.NEEDS_APPROVAL, c.transition, ctx, "shop-1", Status.DONE)
    c.transition(ctx, "shop-1", Status.REVIEW)
    assert inbox(ctx) == [("shop-1", "approval")]


def test_question_keeps_a_task_off_the_frontier_until_it_is_answered(ctx):
    c.add(ctx, "A task")
    c.ask(ctx, "shop-1", "Which port?", choices=["2", "Any free one"])
    assert not c.ask(ctx, "shop-1", "Which port?", choices=["2", "Any free one"]).changed
    c.ask(ctx, "shop-1", "And why?")
    assert (ready(ctx), inbox(ctx)) == ([], [("shop-1", "question")] * 2)
    refused(Code.UNANSWERED, c.claim, ctx, "shop-1")
    assert len(refused(Code.INVALID, c.answer, ctx.person, "shop-1", "Yes").missing) == 2
    refused(Code.INVALID, c.answer, ctx.person, "shop-1", "80", number=1)
    c.answer(ctx.person, "shop-1", "2", number=1)
    assert c.answer(ctx.person, "shop-1", "Because").task.ready
    assert [each.answer for each in c.detail(ctx, "shop-1").questions] == ["2", "Because"]
    refused(Code.NOT_FOUND, c.answer, ctx.person, "shop-1", "Again")


@pytest.mark.parametrize(
    ("given", "other", "stored"), [("2", False, "No"), ("yes", False, "Yes"), ("Later", True, "Later")]
)
def test_choice_is_given_by_its_number_or_its_words(ctx, given, other, stored):
    c.ask(ctx, c.add(ctx, "A task").id, "Go on?", choices=["Yes", "No"])
    c.answer(ctx.person, "shop-1", given, other=other)
    assert c.detail(ctx, "shop-1").questions[0].answer == stored


def test_owner_is_apart_from_the_claim_unless_the_task_is_for_them_alone(ctx):
    c.add(ctx, "Owned", owner="person")
    c.add(ctx, "Theirs alone", owner="person", owner_only=True, priority=0)
    c.add(ctx, "For people", human_only=True, priority=1)
    assert (ready(ctx), ready(ctx, mine=True)) == (["shop-2", "shop-3", "shop-1"], ["shop-1"])
    task = c.claim_next(ctx)
    assert (task.id, task.owner, task.claim.actor) == ("shop-1", "person", "first")
    assert "reserved" in refused(Code.NOTHING_READY, c.claim_next, ctx).message
    for code, reserved in ((Code.OWNER_ONLY, "shop-2"), (Code.HUMAN_ONLY, "shop-3")):
        assert refused(code, c.claim, ctx, reserved).message == c.why(ctx, reserved).reserved
        refused(code, c.transition, ctx, reserved, Status.DONE)
    assert inbox(ctx) == [("shop-3", "task")]
    assert c.claim_next(ctx.called("guest", human=True)).id == "shop-3"
    assert c.claim_next(ctx.person).id == "shop-2"
    refused(Code.INVALID, c.add, ctx, "Nobody's", owner_only=True)


def test_policy_says_which_work_needs_a_person(ctx):
    c.set_policy(ctx.person, human_only=["type:decision"], needs_approval=["label:security", "priority:0"])
    assert not c.set_policy(ctx.person, human_only=["type:decision"]).changed
    for fields in ({"type": "decision"}, {"labels": ["security"]}, {"priority": 0}, {}):
        c.add(ctx, "A task", **fields)
    flags = [
        (task.human_only, task.needs_approval) for task in (c.show(ctx, f"shop-{n}") for n in range(1, 5))
    ]
    assert flags == [(True, False), (False, True), (False, True), (False, False)]
    assert not c.add(ctx.elsewhere, "Another project's", priority=0).needs_approval
    assert inbox(ctx) == [("shop-1", "task")]
    c.transition(ctx, "shop-2", Status.REVIEW)
    c.transition(ctx, "shop-4", Status.REVIEW)
    assert inbox(ctx) == [("shop-2", "approval"), ("shop-4", "review"), ("shop-1", "task")]
    refused(Code.INVALID, c.set_policy, ctx.person, human_only=["colour:red"])
    c.set_policy(ctx.person, needs_approval=["all"])
    refused(Code.NEEDS_APPROVAL, c.transition, ctx, "shop-4", Status.DONE)


@pytest.mark.parametrize(
    ("fields", "escape"),
    [
        ({"needs_approval": True}, {"needs_approval": False}),
        ({"human_only": True}, {"human_only": False}),
        ({"labels": ["security"]}, {"remove_labels": ["security"]}),
        ({"owner": "person", "owner_only": True}, {"owner": "first"}),
        ({"owner": "person", "owner_only": True}, {"owner_only": False}),
    ],
    ids=str,
)
def test_agent_cannot_edit_its_way_around_a_person(ctx, fields, escape):
    c.set_policy(ctx.person, needs_approval=["label:security"])
    c.add(ctx, "A task", **fields)
    refused(Code.HUMAN_ONLY, c.edit, ctx, "shop-1", **escape)
    assert c.edit(ctx.person, "shop-1", **escape).changed


@pytest.mark.parametrize(
    ("order", "numbers"), [("priority", [2, 3, 1]), ("age", [1, 2, 3]), ("unblocks", [3, 2, 1])]
)
def test_policy_orders_the_frontier_and_why_gives_each_its_place(ctx, order, numbers):
    for priority in (3, 1, 1):
        c.add(ctx, "A task", priority=priority)
    c.add(ctx, "Waits", after=["shop-3"])
    c.set_policy(ctx.person, order=order)
    expected = [f"shop-{number}" for number in numbers]
    assert ready(ctx) == ids(c.board(ctx).ready) == expected
    assert [c.why(ctx, task).position for task in expected] == [1, 2, 3]
    first = c.page(ctx, limit=2, ready=True)
    assert ids(first.tasks + c.page(ctx, limit=2, ready=True, cursor=first.next).tasks) == expected
    assert c.claim_next(ctx).id == expected[0]


def test_gate_must_exist_and_cannot_go_while_a_task_needs_it(ctx):
    c.add(ctx, "A task")
    refused(Code.NOT_FOUND, c.edit, ctx, "shop-1", gate="shipped")
    assert c.set_gate(ctx, "shipped", ["test"]).changed
    assert not c.set_gate(ctx, "shipped", ["test", "test"]).changed
    c.edit(ctx, "shop-1", gate="shipped")
    refused(Code.INVALID, c.remove_gate, ctx, "shipped")
    c.edit(ctx, "shop-1", gate=None)
    c.remove_gate(ctx, "shipped")
    assert c.list_gates(ctx) == []


def test_close_records_who_how_and_with_which_model_and_reopening_clears_it(ctx):
    c.add(ctx.called("filer", model="small"), "A task")
    worker = ctx.called("worker", model="large")
    assert c.claim(worker, "shop-1").claim.model == "large"
    task = c.transition(
        worker, "shop-1", "done", reason="Fixed", commit="ABC1234", link="https://A.test"
    ).task
    assert (task.filed_by, task.filed_model, task.closed_by, task.closed_model) == (
        "filer",
        "small",
        "worker",
        "large",
    )
    assert (task.close_reason, task.close_link, task.delivery.commit) == (
        "Fixed",
        "https://a.test/",
        "abc1234",
    )
    task = c.transition(ctx, "shop-1", Status.OPEN).task
    assert (task.closed_at, task.closed_by, task.resolution, task.close_link, task.delivery) == (None,) * 5
    refused(Code.INVALID, c.transition, ctx, "shop-1", "cancelled", reason="No", commit="abc1234")


def test_duplicate_hands_its_dependents_to_the_original(ctx):
    c.add(ctx, "Original")
    c.add(ctx, "Again")
    c.add(ctx, "Waits", after=["shop-2"], links=[{"type": "related", "task": "shop-1"}])
    task = c.transition(ctx, "shop-2", Status.CANCELLED, duplicate_of="shop-1").task
    assert (task.resolution, task.replaced_by) == ("duplicate", "shop-1")
    assert (c.show(ctx, "shop-3").after, ready(ctx)) == (("shop-1",), ["shop-1"])


def test_delivery_moves_forward_by_commit_prefix_or_pull_request(ctx):
    closes = [{"commit": "abc1234def"}, {"commit": "abc1234"}, {"commit": "abc1234999"}]
    closes += [{"pull_request": "https://a.test/shop/pull/12"}, {"pull_request": "#112"}, {}]
    for closing in closes:
        c.transition(ctx, c.add(ctx, "A task").id, Status.DONE, **closing)
    c.transition(ctx, c.add(ctx.elsewhere, "Another project's").id, Status.DONE, commit="abc1234")
    assert sorted(ids(c.report_delivery(ctx, "merged", commits=["abc1234def567"]))) == ["shop-1", "shop-2"]
    assert (
        c.report_delivery(ctx, "merged", commits=["abc1234d"], pull_requests=["https://b.test/pull/12"]) == []
    )
    (merged,) = c.report_delivery(ctx, "merged", pull_requests=["12"], merge_commit="fedcba9876")
    assert (merged.id, merged.delivery.merge_commit) == ("shop-4", "fedcba9876")
    assert c.log(ctx, "shop-4")[-1].payload["new"] == "merged"
    refused(Code.INVALID, c.report_delivery, ctx, "live", commits=["fedcba9"])
    refused(Code.INVALID, c.report_delivery, ctx, "merged", commits=["abc123"])
    c.set_policy(ctx.person, deploys=True)
    (live,) = c.report_delivery(ctx, "live", commits=["fedcba9"])
    assert live.delivery.live_at and live.delivery.merged_at
    assert c.report_delivery(ctx, "merged", pull_requests=["12"]) == []
    assert ids(c.list_tasks(ctx, stage=["built"])) == ["shop-5", "shop-3"]


def test_approval_that_comes_while_git_is_read_is_judged_like_any_other(ctx):
    c.add(ctx, "A task", needs_approval=True)
    ctx.patches["shop-1"] = "first"
    c.approve(ctx.person, "shop-1")
    ctx.patches["shop-1"] = "second"
    person, read_git = ctx.person, ctx.read_git

    def approved_meanwhile(needs):
        facts = read_git(needs)
        c.approve(person, "shop-1")
        return facts

    ctx.read_git = approved_meanwhile
    assert c.transition(ctx, "shop-1", Status.DONE).task.status is Status.DONE
