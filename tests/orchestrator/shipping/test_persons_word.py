"""A rejection, a hold, a question and a rewrite hold until the base moves."""

import pytest

from support.shipping import (
    AGENT,
    COMMIT,
    COUNT,
    PAUSE,
    add_remote,
    fleet,
    hook,
    land,
    main,
    on_main,
    paused,
    runs,
    work,
)

WORDS = {
    "reject": ("reject", "shop-2", "-m", "Not so"),
    "hold": ("hold", "shop-2", "-m", "Wait"),
    "hold the parent": ("hold", "shop-1", "-m", "Wait"),
    "ask": ("ask", "shop-2", "Is that right?"),
    "rewrite": ("edit", "shop-2", "--title", "Do the opposite"),
    "cancel": ("cancel", "shop-2", "-m", "Not needed"),
}


def part_of_an_epic(shop, **hooks):
    shop.configure(hooks={"submit": [{"recipe": "push"}], **hooks})
    shop.add("Epic")
    return work(shop, {"one": ""}, "--parent", "shop-1", env=AGENT)


@pytest.mark.parametrize("word", WORDS)
@pytest.mark.parametrize("command", ["land", "submit"])
def test_word_that_comes_during_verify_wins(served, word, command):
    remote, base = add_remote(served), main(served)
    part_of_an_epic(served, verify=[PAUSE])
    with paused(served, "workspace", command, "shop-2", env=AGENT) as shipping:
        served.json(*WORDS[word])
    assert shipping.returncode == 2
    served.run("done", "shop-2", env=AGENT, code=2)
    served.run("workspace", command, "shop-2", env=AGENT, code=2)
    assert (main(served), remote.branches()) == (base, ["main"])


def test_word_that_comes_while_the_base_moves_is_told_that_it_is_too_late(served):
    part_of_an_epic(served)
    hook(served, "reference-transaction", f'grep -q " refs/heads/main$" || exit 0; {PAUSE}')
    with paused(served, "workspace", "land", "shop-2", env=AGENT) as landing:
        for words in WORDS.values():
            served.refused("too_late", *words)
    assert landing.result["status"] == "done"
    served.refused("too_late", *WORDS["reject"])


def test_agent_gets_around_a_persons_hold_in_no_way(served):
    part_of_an_epic(served)
    served.json(*WORDS["hold the parent"])
    served.refused("human_only", "resume", "shop-1", env=AGENT)
    served.refused("human_only", "hold", "shop-1", "-m", "Briefly", "--until", "1s", env=AGENT)
    served.refused("on_hold", "cancel", "shop-1", "-m", "To end the hold", env=AGENT)
    served.refused("on_hold", "edit", "shop-2", "--parent", served.add("Another epic"), env=AGENT)
    served.json("resume", "shop-1")
    assert land(served, "shop-2", env=AGENT)["status"] == "done"


def test_hold_above_a_task_that_was_done_early_stops_its_landing(served):
    part_of_an_epic(served)
    served.json("done", "shop-2", env=AGENT)
    served.json(*WORDS["hold the parent"])
    served.refused("on_hold", "workspace", "land", "shop-2", env=AGENT)


def test_after_a_rejection_only_an_approval_lets_an_agent_finish(served):
    path = part_of_an_epic(served)
    served.json(*WORDS["reject"])
    served.refused("needs_approval", "workspace", "land", "shop-2")
    served.up("shop-2", env=AGENT)
    served.commit({"two": ""}, cwd=path)
    served.follow(served.refused("needs_approval", "workspace", "land", "shop-2", env=AGENT), env=AGENT)
    (item,) = served.json("inbox")
    served.follow(item)
    assert land(served, "shop-2", env=AGENT)["status"] == "done"


def test_rejected_work_does_not_land_under_another_task(served):
    part_of_an_epic(served)
    served.json(*WORDS["reject"])
    served.git("merge", "-q", "--no-edit", "task/shop-2", cwd=work(served, {"two": ""}, env=AGENT))
    assert "shop-2" in served.refused("needs_approval", "workspace", "land", "shop-3", env=AGENT)["message"]


def test_approved_work_stays_in_the_inbox_until_it_has_landed(served):
    served.configure()
    work(served, {"one": ""}, "--needs-approval")
    served.json("approve", "shop-1")
    for step in (("done", "shop-1"), ("workspace", "down", "shop-1")):
        served.json(*step)
        (item,) = served.json("inbox")
        assert item["kind"] == "approved"
    served.follow(item)
    assert (served.json("inbox"), "one" in on_main(served)) == ([], True)


def test_command_that_the_inbox_gives_approves_no_later_commit(served):
    path = work(served, {"one": ""}, "--needs-approval")
    (item,) = served.json("inbox")
    served.commit({"two": ""}, cwd=path)
    served.follow(item, code=2)
    served.follow(*served.json("inbox"))
    assert served.json("show", "shop-1")["verdict"]["stale"] is None


def test_approval_does_not_cover_the_same_lines_in_another_place(served):
    body = "    a()\n    b()\n    c()\n    require_admin()\n    d()\n    e()\n    f()\n"
    opened = body.replace("    require_admin()\n", "")
    served.commit({"app.py": f"def read():\n{body}def delete():\n{body}"})
    path = work(served, {"app.py": f"def read():\n{opened}def delete():\n{body}"})
    served.json("approve", "shop-1")
    served.commit({"app.py": f"def read():\n{body}def delete():\n{opened}"}, cwd=path)
    served.refused("needs_approval", "workspace", "land", "shop-1")


@pytest.mark.parametrize(
    "again", [("claim", "shop-1"), ("next", "--claim"), ("workspace", "up", "shop-1")], ids=" ".join
)
def test_new_claim_settles_a_rewrite_only_once_the_work_has_changed(served, again):
    served.configure()
    path = work(served, {"old": ""}, env=AGENT)
    served.json("edit", "shop-1", "-d", "Do something else")
    served.json("release", "shop-1", env=AGENT)
    served.json(*again, env=AGENT)
    served.refused("rewritten", "workspace", "land", "shop-1", env=AGENT)
    served.commit({"new": ""}, cwd=path)
    assert land(served, env=AGENT)["status"] == "done"


@pytest.mark.parametrize(
    ("afterwards", "counts"),
    [
        ("git add two; git commit -qm Two", True),
        ("rm two; git rebase -q main", True),
        ("rm two; echo 2 > one; git commit -qam Rework", False),
    ],
)
def test_evidence_is_for_the_work_that_it_was_given_for(served, afterwards, counts):
    served.configure()
    served.json("gate", "set", "tested", "test")
    path = work(served, {"one": "1"}, "--gate", "tested")
    served.commit({"theirs": ""})
    served.write({"two": ""}, cwd=path)
    served.json("evidence", "shop-1", "test=run-1")
    served.sh(afterwards, cwd=path)
    if not counts:
        served.refused("missing_evidence", "done", "shop-1")
        served.refused("missing_evidence", "workspace", "land", "shop-1")
        served.json("evidence", "shop-1", "test=run-1")
    assert land(served)["status"] == "done"


def test_agents_edit_of_its_own_task_is_no_rewrite(served):
    part_of_an_epic(served)
    served.json("edit", "shop-2", "-d", "What I found", env=AGENT)
    assert land(served, "shop-2", env=AGENT)["status"] == "done"


@pytest.mark.parametrize(
    ("second_run", "where"), [("git rm -q old; touch new", "landed"), ("true", "review")]
)
def test_fleet_runs_its_agent_again_after_a_rewrite(served, second_run, where):
    served.configure()
    served.add("Delete old users")
    script = f"{COUNT}; if [ $n = 1 ]; then {PAUSE}; touch old; else {second_run}; fi"
    with paused(served, "fleet", "--land", "--", "sh", "-ec", script) as running:
        served.json("edit", "shop-1", "--title", "Keep old users")
    assert (running.result[where], running.result["failed_attempts"], runs(served)) == (["shop-1"], 0, 2)
    assert "Keep old users" in (served.out / "shop-1.2").read_text()
    assert "old" not in on_main(served)


def test_fleet_hands_a_rejection_that_comes_during_verify_to_the_next_run(served):
    served.configure(hooks={"verify": [PAUSE]})
    served.add()
    with paused(served, "fleet", "--land", "--", "sh", "-ec", f"{COUNT}; echo $n > file") as running:
        served.json("reject", "shop-1", "-m", "Not so")
    assert (running.result["review"], running.result["failed_attempts"], "file" in on_main(served)) == (
        ["shop-1"],
        0,
        False,
    )
    assert "Not so" in (served.out / "shop-1.2").read_text()


def test_fleet_asks_for_the_approval_of_a_change_to_the_config(served):
    served.commit({".commission.json": '{"workspace": {"pool": 0}}'})
    served.add()
    assert fleet(served, f"echo {{}} > .commission.json; {COMMIT}", "--land")["review"] == ["shop-1"]
    (item,) = served.json("inbox")
    assert ".commission.json" in served.json("show", "shop-1")["comments"][0]["text"]
    served.follow(item)
    assert fleet(served, "false", "--land")["landed"] == ["shop-1"]


def test_held_work_does_not_land_from_a_scratch_workspace_on_its_branch(served):
    part_of_an_epic(served)
    served.json("workspace", "down", "shop-2")
    served.json(*WORDS["hold"])
    scratch = served.up("--branch", "task/shop-2", env=AGENT)["task"]
    assert "shop-2" in served.refused("needs_approval", "workspace", "land", scratch, env=AGENT)["message"]
