"""Approvals and fingerprints, against real branches and files."""

import json

import pytest

AGENT = {"COMMISSION_ACTOR": "worker"}
LINES = "".join(f"line {number}\n" for number in range(12))


@pytest.fixture
def approved(served):
    """A workspace with a commit, approved."""
    served.configure()
    served.commit({"text": LINES})
    path = served.up(served.add("A task", "--needs-approval"))["path"]
    served.commit({"text": LINES.replace("line 5\n", "    mine\n")}, cwd=path)
    served.json("review", "shop-1")
    served.follow(served.json("inbox")[0])
    assert [item["kind"] for item in served.json("inbox")] == ["approved"]
    return served, path


@pytest.mark.parametrize(
    "script",
    [
        "git commit -q --amend -m Reworded",
        "git rebase -q main",
        "git merge -q --no-edit main",
        'git rebase -q main && git -C "$OUT/shop" merge -q --ff-only task/shop-1',
        'git -C "$OUT/shop" merge -q --no-edit task/shop-1',
    ],
)
def test_approval_outlasts_a_clean_rebase_or_merge(approved, script):
    shop, path = approved
    # Close enough to change the lines around the approved change, and so its patch id.
    shop.commit({"text": LINES.replace("line 3\n", "theirs\n")})
    shop.sh(script, cwd=path)
    assert shop.json("divergences") == []
    assert shop.json("done", "shop-1")["status"] == "done"


@pytest.mark.parametrize(
    "script",
    [
        "echo more > new && git add new && git commit -qm More",
        "sed -i 's/    mine/mine/' text && git commit -qa --amend -m 'White space'",
        "chmod +x text && git commit -qa --amend -m Mode",
        "git reset -q --hard main",
        'echo more > new && git add new && git commit -qm More && git -C "$OUT/shop" merge -q task/shop-1',
        "echo more > new && git add new && git commit -qm More && commission workspace down",
    ],
)
def test_approval_goes_stale_when_the_branch_changes(approved, script):
    shop, path = approved
    shop.sh(script, cwd=path)
    assert "branch" in shop.refused("needs_approval", "done", "shop-1")["message"]
    assert [each["kind"] for each in shop.json("divergences")] == ["stale_approval"]


def test_approval_given_before_the_work_does_not_cover_it(served):
    served.json("approve", served.add("A task", "--needs-approval"))
    path = served.up("shop-1")["path"]
    assert served.json("why", "shop-1")["to_finish"] == []
    served.commit({"new": "work"}, cwd=path)
    served.refused("needs_approval", "done", cwd=path)


def test_declared_actor_may_approve_and_an_agent_may_not(served):
    served.add("A task", "--needs-approval")
    served.refused("human_only", "approve", "shop-1", env=AGENT)
    served.write({".commission.json": json.dumps({"actors": {"worker": "human"}})})
    served.refused("human_only", "approve", "shop-1", env=AGENT | {"GEMINI_CLI": "1"})
    assert served.json("approve", "shop-1", env=AGENT)["changed"]


def test_agent_that_a_person_starts_is_not_given_work_for_people(served):
    served.add("For people", "--human-only")
    served.add("For anyone")
    assert served.detach("true", "--next")["task"] == "shop-2"


def test_claim_notices_when_tracked_guidance_changes(shop):
    shop.commit({"AGENTS.md": "Be brief.\n"})
    shop.json("claim", shop.add())
    shop.write({"CLAUDE.md": "Not tracked.\n", "app.py": ""})
    assert shop.json("divergences") == []
    shop.commit({"AGENTS.md": "Be thorough.\n"})
    assert [(each["task"], each["message"].split()[0]) for each in shop.json("divergences")] == [
        ("shop-1", "AGENTS.md")
    ]

    shop.json("done", "shop-1")
    shop.commit({".commission.json": json.dumps({"guidance": ["docs/rules.md"]}), "docs/rules.md": "One\n"})
    shop.add()
    shop.json("next", "--claim")
    shop.write({"AGENTS.md": "No longer watched.\n"})
    assert shop.json("divergences") == []
    shop.git("rm", "-q", "docs/rules.md")
    assert len(shop.json("divergences")) == 1


def test_task_of_a_repository_that_is_gone_can_be_claimed_and_never_warns(served):
    served.commit({"AGENTS.md": "Be brief.\n"})
    served.json("claim", served.add())
    served.add()
    served.root.rename(served.out / "away")
    assert served.json("claim", "shop-2", cwd=served.out)["claim"]
    assert served.json("divergences", cwd=served.out) == []
