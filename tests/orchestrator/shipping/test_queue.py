import os
import signal

import pytest

from support import eventually, kill
from support.shipping import PAUSE, hook, land, main, on_main, paused, queue, work

CHECK = ['echo "$COMMISSION_TASKS" >> "$OUT/verified"', "! git grep -q broken"]


def tasks(shop, *contents):
    """One task for each content, which it puts into a file of its own."""
    for number, content in enumerate(contents, 1):
        work(shop, {f"file{number}": content})
    return [f"shop-{number}" for number in range(1, len(contents) + 1)]


def verified(shop):
    return [line.replace("shop-", "") for line in (shop.out / "verified").read_text().splitlines()]


def land_all(shop, ids, code=0):
    return {each["task"]: each["state"] for each in shop.json("workspace", "land", *ids, code=code)}


def test_lone_landing_verifies_once(served):
    served.configure(hooks={"verify": CHECK})
    land(served, *tasks(served, "good"))
    assert verified(served) == ["1"]


def test_what_waits_is_verified_together_in_the_order_it_came(shop):
    shop.configure(hooks={"verify": CHECK})
    tasks(shop, "good", "good", "good")
    land_all(shop, ["shop-3", "shop-1", "shop-2"])
    assert verified(shop) == ["3 1 2"]
    assert shop.git("log", "--format=%s", "-3").split()[1::2] == ["file2", "file1", "file3"]
    shop.assert_nothing_left()


def test_failing_batch_is_bisected_so_that_only_the_culprit_stays(served):
    served.configure(hooks={"verify": CHECK}, queue={"batch": 4})
    states = land_all(served, tasks(served, "good", "good", "broken", "good", "good", "good"), code=2)
    assert [task for task, state in states.items() if state != "landed"] == ["shop-3"]
    # The batch is halved after the failure.
    assert verified(served) == ["1 2 3 4", "1 2", "3", "4 5", "6"]
    for commit in served.git("log", "-g", "--format=%H", "main").split():
        served.sh(f"! git grep -q broken {commit}")


def test_task_that_conflicts_only_with_one_that_fails_still_lands(served):
    served.configure(hooks={"verify": CHECK})
    work(served, {"app.py": "broken"})
    work(served, {"app.py": "good"})
    assert land_all(served, ["shop-1", "shop-2"], code=2) == {"shop-1": "refused", "shop-2": "landed"}


def test_batch_is_verified_again_without_a_task_that_is_rejected_meanwhile(served):
    served.configure(hooks={"verify": [*CHECK, PAUSE]})
    with paused(served, "workspace", "land", *tasks(served, "good", "good", "good")):
        assert queue(served) == [(f"shop-{number}", "verifying") for number in (1, 2, 3)]
        served.json("reject", "shop-2", "-m", "Not so")
    assert (verified(served), on_main(served) - {"app.py", ".gitignore"}) == (
        ["1 2 3", "1 3"],
        {"file1", "file3"},
    )


def test_commit_that_comes_after_the_request_stops_the_landing(served):
    served.configure(hooks={"verify": [PAUSE]})
    base, path = main(served), work(served, {"one": ""})
    with paused(served, "workspace", "land", "shop-1") as landing:
        served.commit({"two": ""}, cwd=path)
    assert (landing.result["error"]["code"], main(served)) == ("version_conflict", base)


@pytest.mark.parametrize(("retries", "code"), [(0, 2), (1, 0)])
def test_check_that_fails_once_is_repeated_only_if_the_config_says_so(served, retries, code):
    served.configure(hooks={"verify": ['! mkdir "$OUT/failed"']}, queue={"retries": retries})
    land(served, *tasks(served, "good"), code=code)
    assert ("file1" in on_main(served)) == (code == 0)


def test_red_base_is_verified_once_for_its_commit(served):
    served.commit({"app.py": "broken"})
    served.configure(hooks={"verify": ['git rev-parse HEAD >> "$OUT/commits"', *CHECK]})
    for task in tasks(served, "good", "good"):
        assert "by itself" in served.refused("hook_failed", "workspace", "land", task)["message"]
    assert ((served.out / "commits").read_text().count(main(served)), queue(served)) == (1, [])


def test_task_that_turns_a_red_base_green_lands_with_those_that_waited(served):
    served.commit({"app.py": "broken"})
    served.configure(hooks={"verify": CHECK})
    ids = tasks(served, "good", "broken")
    work(served, {"app.py": "repaired"})
    assert land_all(served, [*ids, "shop-3"], code=2) == {
        "shop-1": "landed",
        "shop-2": "refused",
        "shop-3": "landed",
    }


def test_daemon_drives_a_queue_that_nobody_waits_on(served):
    served.commit({"app.py": "broken"})
    served.configure(hooks={"verify": CHECK})
    assert land(served, *tasks(served, "good"), "--no-wait")["status"] == "review"
    eventually(lambda: queue(served) == [("shop-1", "base_red")])
    served.commit({"app.py": "repaired"})
    eventually(lambda: served.records() == [])
    assert (served.json("show", "shop-1")["status"], served.branches()) == ("done", ["main"])


def test_queue_outlasts_a_crash_and_needs_no_daemon(served):
    served.configure(hooks={"verify": [*CHECK, PAUSE]})
    ids = tasks(served, "good", "good", "good")
    served.machine.go_without_daemon()
    land(served, ids[1], "--no-wait")
    with paused(served, "workspace", "land", ids[0]):
        served.machine.lose_power()
    assert [(each["task"], each["position"]) for each in served.json("workspace", "queue")] == [
        (ids[1], 1),
        (ids[0], 2),
    ]
    land(served, ids[2])
    assert (verified(served), served.json("list")) == (["2 1", "2 1 3"], [])


def test_one_that_waits_takes_over_from_a_driver_that_is_killed(served):
    served.configure(hooks={"verify": [PAUSE]})
    tasks(served, "good", "good")
    served.machine.go_without_daemon()
    with paused(served, "workspace", "land", "shop-1") as driver:
        waiter = served.start("workspace", "land", "shop-2")
        eventually(lambda: len(queue(served)) == 2)
        kill(driver.pid)
    waiter.communicate(timeout=60)
    assert (waiter.returncode, served.json("list")) == (0, [])


def test_ctrl_c_takes_the_task_out_of_the_queue(served):
    served.configure(hooks={"verify": [PAUSE]})
    with paused(served, "workspace", "land", *tasks(served, "good")) as landing:
        landing.send_signal(signal.SIGINT)
        assert landing.wait(60) == 130
    assert (queue(served), served.json("show", "shop-1")["status"]) == ([], "in_progress")


def test_task_can_be_taken_out_of_the_queue(served):
    served.configure(hooks={"verify": [PAUSE]})
    with paused(served, "workspace", "land", *tasks(served, "good")) as landing:
        assert served.json("workspace", "queue", "--remove", "shop-1") == []
    assert landing.result["error"]["code"] == "dequeued"


def test_edit_that_is_in_the_way_of_one_task_stops_no_other(served):
    served.configure()
    work(served, {"app.py": "ours"})
    work(served, {"other": ""})
    served.write({"app.py": "the user's"})
    assert land_all(served, ["shop-1", "shop-2"], code=2) == {"shop-1": "refused", "shop-2": "landed"}


def test_git_hook_that_hangs_is_stopped_at_the_deadline(served):
    served.configure(land="squash", timeout=1)
    tasks(served, "good")
    hook(served, "pre-commit", "exec sleep 600")
    assert "was stopped after" in served.refused("git_failed", "workspace", "land", "shop-1")["message"]
    os.unlink(served.root / ".git/hooks/pre-commit")
    assert land(served)["status"] == "done"


def test_base_that_has_passed_is_found_red_when_it_fails_without_a_commit(served):
    served.configure(hooks={"verify": ['test ! -f "$OUT/database-is-down"']})
    tasks(served, "good", "good")
    land(served)
    (served.out / "database-is-down").touch()
    assert "by itself" in served.refused("hook_failed", "workspace", "land", "shop-2")["message"]


def test_refusal_that_nobody_waited_for_is_in_the_inbox(served):
    served.configure(hooks={"verify": CHECK})
    land(served, *tasks(served, "broken"), "--no-wait")
    (item,) = eventually(lambda: served.json("inbox"))
    assert "verify hook" in item["message"]
    assert "verify hook" in served.follow(item).stdout
