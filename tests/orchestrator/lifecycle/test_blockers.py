"""A task starts only from a commit that has its blockers' work, wherever that was merged."""

from pathlib import Path

import pytest

from support.shipping import AGENT, COMMIT, COUNT, add_remote, fleet, land, on_main, work


@pytest.fixture
def merged_on_the_remote(served):
    """The work of shop-1 is on the remote's main, and the local one has a commit that was never pushed."""
    served.configure(hooks={"submit": [{"recipe": "push"}]})
    remote = add_remote(served)
    work(served, {"api": ""})
    served.add("Use the API", "--after", "shop-1")
    served.json("workspace", "submit", "shop-1")
    served.commit({"private": ""})
    served.git("push", "-q", "origin", "task/shop-1:main")
    served.json("workspace", "sync")
    return served, remote


def test_base_that_has_diverged_from_the_merge_is_refused(merged_on_the_remote):
    shop, _ = merged_on_the_remote
    assert list(fleet(shop, COMMIT, "--land")["left"]) == ["shop-2"]
    shop.refused("base_lacks_blockers", "workspace", "up", "shop-2", "--base", "main", env=AGENT)
    path = shop.follow(shop.refused("base_lacks_blockers", "workspace", "up", "shop-2")).stdout.strip()
    assert Path(path, "api").exists()


def test_fleet_that_submits_starts_from_the_remotes_base(merged_on_the_remote):
    shop, remote = merged_on_the_remote
    assert fleet(shop, f"test -f api; {COMMIT}", "--submit")["submitted"] == ["shop-2"]
    assert "private" not in remote.git("log", "--all", "--name-only")


def test_merge_that_was_only_reported_is_fetched(served):
    served.configure()
    forge = add_remote(served).clone("forge")
    commit = forge.commit({"api": ""})
    forge.git("push", "-q")
    served.json("done", served.add("API"), "--commit", commit)
    served.json("delivery", "report", "merged", "--commit", commit)
    assert Path(served.up(served.add("Use it", "--after", "shop-1"))["path"], "api").exists()


def test_blocker_that_landed_on_another_branch_is_missed_on_main(served):
    served.configure()
    served.git("branch", "release")
    work(served, {"api": ""})
    land(served, "shop-1", "--into", "release")
    served.refused("base_lacks_blockers", "workspace", "up", served.add("Use it", "--after", "shop-1"))


@pytest.mark.parametrize("left_by", [("release",), ("workspace", "down")], ids=" ".join)
def test_work_that_is_taken_up_again_gets_its_new_blockers_work(served, left_by):
    served.configure()
    work(served, {"begun": ""})
    served.json(*left_by, "shop-1")
    work(served, {"api": ""})
    served.json("link", "shop-1", "--after", "shop-2")
    land(served, "shop-2")
    path = served.up("shop-1")["path"]
    assert (Path(path, "api").exists(), Path(path, "begun").exists()) == (True, True)


def test_conflict_with_a_new_blocker_is_left_to_the_agent(served):
    served.configure()
    served.add()
    script = f"""{COUNT}; case $COMMISSION_TASK.$n in
        shop-1.1) echo mine > app.py; commission add Blocker; commission edit --after shop-2;;
        shop-2.1) echo theirs > app.py;;
        shop-1.2) touch more;;
        *) echo both > app.py; git commit -qam Resolved;; esac"""
    summary = fleet(served, script, "--land")
    assert (summary["landed"], summary["failed_attempts"]) == (["shop-2", "shop-1"], 1)
    assert "resolve them" in (served.out / "shop-1.2").read_text()
    assert (served.git("show", "main:app.py"), "more" in on_main(served)) == ("both", True)


def test_blocker_with_no_commits_passes_on_its_own_blockers(served):
    work(served, {"schema": ""})
    served.json("done", "shop-1")
    served.json("done", served.add("Sign off", "--after", "shop-1"))
    served.refused("base_lacks_blockers", "workspace", "up", served.add("Use it", "--after", "shop-2"))


def test_blocker_that_is_done_with_its_work_uncommitted_is_missed(served):
    served.run("workspace", "run", "--new", "Schema", "--", "sh", "-c", "touch schema; commission done")
    served.refused("base_lacks_blockers", "workspace", "up", served.add("Use it", "--after", "shop-1"))
    served.json("workspace", "down", "shop-1", "--force")
    assert served.up("shop-2")["task"] == "shop-2"
