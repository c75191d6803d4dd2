"""A fleet that is left alone: what it commits, a red base, and tasks that must not end it."""

import signal
from pathlib import Path

import pytest

from support import alive, eventually, pid_in
from support.shipping import (
    COMMIT,
    COUNT,
    PAUSE,
    add_remote,
    fleet,
    hook,
    logged,
    on_main,
    paused,
    queue,
    runs,
)

GREEN = "test ! -f broken"
REPAIRS = 'case "$(cat "$COMMISSION_PROMPT")" in *"pass its checks again"*) git rm -q broken;; esac'


def left_by_a_person(shop, script):
    """Have a person change the workspace of a new task and let go of it."""
    shop.sh(script, cwd=shop.up()["path"])
    shop.json("release", "shop-1")


def test_output_of_hooks_is_not_taken_for_work(served):
    served.configure(hooks={"setup": ["echo lock > package-lock.json"], "post_up": ["echo more >> app.py"]})
    served.add()
    summary = fleet(served, f"{COUNT}; [ $n = 1 ] || touch one", "--land")
    assert (summary["landed"], summary["failed_attempts"]) == (["shop-1"], 1)
    assert served.git("show", "--name-only", "--format=", "main") == "one"
    (worked,) = (
        each["payload"] for each in logged(served, "attempt") if each["payload"]["outcome"] == "worked"
    )
    assert (worked["swept"], worked["left_out"]) == (["one"], ["app.py"])


def test_persons_drafts_are_kept_and_not_committed(served):
    served.configure()
    served.commit({"text": "".join(f"line {number}\n" for number in range(9))})
    left_by_a_person(
        served, "echo PERSON > staged; git add staged; echo PERSON > draft; sed -i '1s/.*/PERSON/' text"
    )
    assert fleet(served, "echo agent >> text; echo agent >> draft; touch staged", "--land")["landed"] == [
        "shop-1"
    ]
    assert (served.git("log", "-p", "main").count("PERSON"), served.git("show", "main:text").split()[-1]) == (
        0,
        "agent",
    )
    (kept,) = served.json("workspace", "list", "--kept")
    assert all(
        "PERSON" in Path(kept["path"], "files", name).read_text() for name in ("staged", "draft", "text")
    )


def test_what_an_earlier_attempt_left_is_the_agents_own(served):
    served.configure()
    served.add()
    assert fleet(served, f"{COUNT}; touch left$n; [ $n = 2 ]", "--land")["landed"] == ["shop-1"]
    assert {"left1", "left2"} <= on_main(served)


@pytest.mark.parametrize(
    ("script", "told"),
    [
        ('git clone -q "$COMMISSION_ROOT" vendor', "repository of its own"),
        ("git commit -q --allow-empty -m Done", "changed nothing"),
    ],
)
def test_result_that_is_no_work_fails_its_attempt(served, script, told):
    served.configure()
    served.add()
    summary = fleet(
        served, f"{COUNT}; if [ $n = 1 ]; then {script}; else rm -rf vendor; touch one; fi", "--land"
    )
    assert (summary["failed_attempts"], told in (served.out / "shop-1.2").read_text()) == (1, True)


def test_fleet_with_no_verify_hook_says_so_first_and_last(served):
    served.configure()
    served.add()
    done = served.run("fleet", "--land", "--", "sh", "-ec", COMMIT)
    assert "no verify hook" in done.stderr.splitlines()[0]
    assert "no verify hook" in done.stdout.splitlines()[-1]


def test_queued_tasks_take_no_agents_place(served):
    served.configure(hooks={"verify": ['echo >> "$OUT/verified"', PAUSE]})
    for _ in range(5):
        served.add()
    with paused(served, "fleet", "--agents", 1, "--land", "--", "sh", "-ec", COMMIT) as running:
        eventually(lambda: len(queue(served)) == 5)
    assert (len(running.result["landed"]), len((served.out / "verified").read_text())) == (5, 2)


def test_red_base_gets_one_repair_and_spends_no_attempt(shop):
    shop.commit({"broken": ""})
    shop.configure(hooks={"verify": [GREEN]})
    ids = [shop.add("A task", "--label", "now") for _ in range(4)]
    summary = fleet(
        shop, f"{COUNT}; {REPAIRS}; {COMMIT}", "--land", "--agents", 2, "--label", "now", "--max-tasks", 4
    )
    assert (sorted(summary["landed"]), summary["failed_attempts"]) == ([*ids, "shop-5"], 0)
    assert [runs(shop, task) for task in summary["landed"]] == [1] * 5


def test_repair_that_fails_pauses_the_fleet_and_the_next_goes_on_without_agents(served):
    served.commit({"broken": ""})
    served.configure(hooks={"verify": [GREEN]})
    served.add()
    summary = fleet(served, f"{COUNT}; echo $n > $COMMISSION_TASK", "--land", code=2)
    assert (summary["asked"], list(summary["left"]), queue(served)) == (["shop-2"], ["shop-1"], [])
    served.sh("git rm -q broken; git commit -qm Repair")
    assert (fleet(served, COUNT, "--land")["landed"], runs(served)) == (["shop-1"], 1)
    assert served.json("show", "shop-2")["status"] == "cancelled"


def test_fleet_that_submits_files_a_repair_too(served):
    served.commit({"broken": ""})
    add_remote(served)
    served.configure(hooks={"verify": [GREEN], "submit": ['git push -q origin "HEAD:$COMMISSION_BASE"']})
    served.add()
    summary = fleet(served, f"{COUNT}; {REPAIRS}; {COMMIT}", "--submit")
    assert (summary["finished"], summary["failed_attempts"], runs(served)) == (["shop-2", "shop-1"], 0, 1)


def test_task_that_is_reserved_while_it_runs_ends_no_fleet(served):
    served.configure(hooks={"verify": ["test ! -f shop-1"]})
    served.add()
    served.add()
    with paused(served, "fleet", "--agents", 1, "--land", "--", "sh", "-ec", f"{PAUSE}; {COMMIT}") as running:
        served.json("edit", "shop-1", "--human-only")
    assert (running.returncode, running.result["landed"], list(running.result["left"])) == (
        0,
        ["shop-2"],
        ["shop-1"],
    )


def test_submit_hook_that_fails_for_one_task_ends_no_fleet(served):
    served.configure(hooks={"submit": ['[ "$COMMISSION_TASK" != shop-1 ]']})
    for _ in range(3):
        served.add()
    summary = fleet(served, COMMIT, "--submit", "--agents", 1)
    assert (summary["submitted"], list(summary["left"])) == (["shop-2", "shop-3"], ["shop-1"])


def test_file_name_that_is_not_text_ends_no_fleet(served):
    served.configure()
    served.add()
    assert fleet(served, r"touch $(printf 'caf\351') '*' ':(top)x'", "--land")["landed"] == ["shop-1"]
    assert len(logged(served, "attempt")[1]["payload"]["swept"]) == 3


def test_git_hook_that_hangs_costs_one_attempt(served):
    served.configure(timeout=1)
    served.add()
    hook(served, "pre-commit", '! mkdir "$OUT/hung" || exec sleep 600')
    summary = fleet(served, "touch one", "--land")
    assert (summary["landed"], summary["failed_attempts"]) == (["shop-1"], 1)


@pytest.mark.parametrize("where", ["pre-commit", "verify", "post-merge", "pre_down"])
def test_fleet_obeys_sigterm_whatever_hangs(served, where):
    hang = 'echo $$ > "$OUT/pid"; trap "" TERM; touch "$OUT/paused"; exec sleep 600'
    served.configure(hooks={} if "-" in where else {where: [hang]})
    hook(served, where, hang)
    served.add()
    with paused(served, "fleet", "--land", "--", "sh", "-ec", "touch one") as running:
        running.send_signal(signal.SIGTERM)
        assert running.wait(30) == 130
    eventually(lambda: not alive(pid_in(served.out / "pid")))
    assert (queue(served), served.json("show", "shop-1")["claim"]) == ([], None)


def test_agent_whose_own_landing_meets_a_red_base_spends_no_attempt(served):
    served.commit({"broken": ""})
    served.configure(hooks={"verify": [GREEN]})
    served.add()
    summary = fleet(served, f"{COUNT}; {REPAIRS}; {COMMIT}; commission workspace land", "--land")
    assert (sorted(summary["landed"]), summary["failed_attempts"], runs(served)) == (
        ["shop-1", "shop-2"],
        0,
        1,
    )


@pytest.mark.parametrize(
    ("name", "script"),
    [
        ("notes.log", "echo .env > .gitignore"),
        ("draft", "mkdir docs; mv draft docs/"),
        ("draft", """echo 'git add -A' > "$COMMISSION_ROOT/.git/hooks/pre-commit" """),
    ],
    ids=["no longer ignored", "moved", "staged by a hook"],
)
def test_persons_file_is_not_swept_up_by_a_detour(served, name, script):
    served.configure()
    hook(served, "pre-commit", "")
    left_by_a_person(served, f"echo PERSON > {name}")
    assert fleet(served, f"touch one; {script}", "--land")["landed"] == ["shop-1"]
    assert ("one" in on_main(served), "PERSON" in served.git("log", "-p", "main")) == (True, False)


def test_agents_own_file_is_swept_up_once_it_is_no_longer_ignored(served):
    served.configure(hooks={"verify": ["test ! -f one || test -f data.log"]})
    served.add()
    fleet(
        served, f"{COUNT}; if [ $n = 1 ]; then touch one data.log; else echo .env > .gitignore; fi", "--land"
    )
    assert ("data.log" in on_main(served), runs(served)) == (True, 2)


def test_agents_file_lands_without_the_line_that_a_person_added_to_it(served):
    served.configure()
    served.add()
    fleet(served, "seq 9 > feature; commission ask Right?", "--land")
    served.sh("echo PERSON >> feature", cwd=served.json("workspace", "path", "shop-1")["path"])
    served.json("answer", "shop-1", "Yes")
    fleet(served, "touch docs", "--land")
    assert served.git("show", "main:feature").split() == list("123456789")


def test_evidence_counts_beside_a_file_that_is_not_swept_up(served):
    served.configure(hooks={"setup": ["echo lock > package-lock.json"]})
    served.json("gate", "set", "linted", "lint")
    served.add("A task", "--gate", "linted")
    assert fleet(served, "touch one; commission evidence lint=ok", "--land")["failed_attempts"] == 0


def test_folder_that_becomes_a_link_is_swept_up(served):
    served.configure()
    served.commit({"lib/a": ""})
    served.add()
    fleet(served, "mv lib src; ln -s src lib; commission workspace diff", "--land")
    assert on_main(served) == {".gitignore", "app.py", "lib", "src/a"}


def test_agent_cannot_call_the_repair_off(served):
    served.commit({"broken": ""})
    served.configure(hooks={"verify": [GREEN]})
    served.add()
    script = (
        f'[ $COMMISSION_TASK = shop-1 ] || {{ commission cancel -m "Works for me" || rm broken; }}; {COMMIT}'
    )
    assert sorted(fleet(served, script, "--land")["landed"]) == ["shop-1", "shop-2"]


def test_base_whose_setup_fails_spends_no_attempt(served):
    served.configure(hooks={"setup": ["false"]})
    served.add()
    summary = fleet(served, COMMIT, "--land", code=2)
    assert (summary["failed_attempts"], "setup hook" in summary["paused"]) == (0, True)
