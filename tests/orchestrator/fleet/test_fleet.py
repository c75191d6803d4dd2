import json
import os
import pty
import select
import signal
import subprocess
from datetime import datetime
from pathlib import Path

import pytest

from support import DAEMON, Repository, alive, eventually, kill, pid_in
from support.shipping import COMMIT, COUNT, fleet, runs

EXAMPLES = Path(__file__).parents[3] / "examples"
WAIT = 'echo $$ > "$OUT/$COMMISSION_TASK.pid"; until [ -f "$OUT/go" ]; do sleep 0.05; done'


@pytest.fixture
def crew(served):
    served.configure()
    return served


def begin(shop, script, *options, **how):
    with open(shop.out / "fleet.err", "a") as errors:
        return shop.start("fleet", "--json", *options, "--", "sh", "-ec", script, **{"stderr": errors} | how)


def ended(process, code=0):
    out, _ = process.communicate(timeout=120)
    assert process.returncode == code, out
    return json.loads(out)


def prompt(shop, number, task="shop-1"):
    return (shop.out / f"{task}.{number}").read_text()


def failures(shop):
    outcomes = [event["payload"].get("outcome") for event in shop.json("log")]
    return outcomes.count("failed") - outcomes.count("excused")


def test_fleet_lands_a_backlog_in_order_and_closes_parents_itself(shop):
    shop.configure(hooks={"verify": ["true"]})
    shop.add("Epic")
    shop.add("First", "--parent", "shop-1", "-d", "Make it fast")
    shop.add("Second", "--parent", "shop-1", "--after", "shop-2")
    shop.add("For a person", "--human-only")
    script = f'{COUNT}; [ "$COMMISSION_TASK" = shop-2 ] || test -f shop-2; case "$0" in *"# $COMMISSION_TASK"*) ;; *) exit 1;; esac; {COMMIT}'
    summary = shop.json("fleet", "--land", "--", "sh", "-ec", script, "{prompt}")
    assert (summary["landed"], summary["finished"], summary["failed_attempts"]) == (
        ["shop-2", "shop-3"],
        ["shop-1"],
        0,
    )
    assert "Make it fast" in prompt(shop, 1, "shop-2") and not (shop.out / "shop-1.runs").exists()
    assert shop.ready_ids() == ["shop-4"]
    shop.assert_nothing_left()


def test_without_land_work_goes_to_review_even_if_the_agent_called_done(crew):
    crew.add("Plain")
    crew.add("Eager")
    crew.add("Waits", "--after", "shop-2")
    summary = fleet(crew, f'{COMMIT}; [ "$COMMISSION_TASK" = shop-1 ] || commission done')
    assert (
        sorted(summary["review"])
        == sorted(item["task"] for item in crew.json("inbox"))
        == ["shop-1", "shop-2"]
    )
    assert [task["claim"] for task in crew.json("list")] == [None] * 3
    assert fleet(crew, "false", "--land")["landed"] == []


def test_tasks_that_touch_the_same_files_never_run_together_even_in_two_fleets(crew):
    for number in range(8):
        crew.add("A task", "--touches", ("src/**", "src/a.py", "docs/")[number % 3])
    area = "case $COMMISSION_TASK in shop-3|shop-6) area=docs;; *) area=src;; esac"
    script = f'{area}; {COUNT}; mkdir "$OUT/$area"; sleep 0.1; {COMMIT}; rmdir "$OUT/$area"'
    summaries = [ended(each) for each in [begin(crew, script, "--land") for _ in range(2)]]
    assert sorted(summaries[0]["landed"] + summaries[1]["landed"]) == [
        f"shop-{number}" for number in range(1, 9)
    ]
    assert [runs(crew, f"shop-{number}") for number in range(1, 9)] == [1] * 8


def test_bounds_and_dry_run(crew):
    crew.add("Epic")
    crew.add("One", "--parent", "shop-1", "--touches", "a")
    crew.add("Two", "--parent", "shop-1", "--touches", "a")
    for _ in range(3):
        crew.add("Labelled", "--label", "now")
    log = crew.json("log")
    assert [each["action"] for each in fleet(crew, "false", "--dry-run", "--agents", 2)] == [
        "start",
        "wait",
        "start",
        "wait",
        "wait",
    ]
    assert crew.json("log") == log
    assert fleet(crew, COMMIT, "--land", "--until", 0)["landed"] == []
    assert sorted(fleet(crew, COMMIT, "--land", "--label", "now", "--max-tasks", 2)["landed"]) == [
        "shop-4",
        "shop-5",
    ]
    summary = fleet(crew, COMMIT, "--land", "--parent", "shop-1")
    assert (summary["landed"], summary["finished"], crew.ready_ids()) == (
        ["shop-2", "shop-3"],
        ["shop-1"],
        ["shop-6"],
    )


@pytest.mark.parametrize(
    ("bound", "starts"),
    [(("--max-tasks", 0), 0), (("--max-tasks", 1), 1), (("--until", 0), 0), (("--agents", 3), 2)],
)
def test_dry_run_starts_what_the_fleet_starts(crew, bound, starts):
    crew.add()
    crew.add()
    planned = [each["id"] for each in fleet(crew, COMMIT, "--dry-run", *bound) if each["action"] == "start"]
    assert planned == sorted(fleet(crew, COMMIT, *bound)["review"]) == ["shop-1", "shop-2"][:starts]


def test_parent_that_cannot_be_done_goes_to_a_person(crew):
    crew.add("Epic", "--criterion", "It all works")
    crew.add("Part", "--parent", "shop-1")
    assert fleet(crew, COMMIT, "--land")["review"] == ["shop-1"]


def planned(shop, *options):
    return {each["id"]: each["action"] for each in fleet(shop, "false", "--dry-run", *options)}


@pytest.mark.parametrize(("agent_lives", "action"), [(True, "wait"), (False, "start")])
def test_dry_run_counts_a_dead_fleets_agent_only_while_it_lives(crew, agent_lives, action):
    crew.add()
    crew.add()
    with begin(crew, WAIT, "--agents", 1) as dead:
        agent = pid_in(crew.out / "shop-1.pid")
        kill(dead.pid)
    if not agent_lives:
        kill(agent)
    eventually(lambda: planned(crew, "--agents", 1) == {"shop-2": action})


def test_dry_run_does_not_stop_a_fleet(crew):
    crew.refused("usage", "fleet", "--stop", "--dry-run")


def test_dry_run_tells_a_parent_that_is_closed_from_one_that_goes_to_a_person(crew):
    for parent in (crew.add("Plain"), crew.add("Strict", "--needs-approval")):
        crew.json("done", crew.add("Part", "--parent", parent))
    assert planned(crew) == {"shop-1": "close", "shop-2": "review"}


@pytest.mark.parametrize(("failed", "action"), [(1, "wait"), (3, "ask")])
def test_dry_run_treats_a_dead_fleets_task_as_the_next_fleet_does(crew, failed, action):
    crew.add()
    for _ in range(failed):
        payload = json.dumps({"outcome": "failed", "reason": "It crashed"})
        crew.sql("INSERT INTO events VALUES (NULL, 1, 1, 1, 1, 'fleet', 'attempt', ?)", payload)
    crew.json("claim", "shop-1", "--lease", "0.001", env={"COMMISSION_SESSION": "fleet:dead"})
    crew.add()
    assert planned(crew, "--agents", 1) == {"shop-1": action, "shop-2": "start"}
    summary = fleet(crew, f'echo "$COMMISSION_TASK" >> "$OUT/order"; {COMMIT}', "--agents", 1)
    assert summary["asked"] == ["shop-1"] * (action == "ask")
    assert (crew.out / "order").read_text().split()[0] == "shop-2"


@pytest.mark.parametrize(
    ("mishap", "told", "options"),
    [
        ("echo boom; exit 3", "exited with 3\n    | boom", ()),
        ("exit 0", "changed nothing", ()),
        ("commission done; exit 0", "changed nothing", ()),
        ("while :; do echo busy; sleep 0.1; done", "timed out after", ("--timeout", 2)),
        ("sleep 600", "stalled", ("--stall", 2)),
        (f"touch broken; {COMMIT}; commission done; exit 0", "test ! -f broken", ()),
        (
            'echo ours > app.py; git commit -qam Ours; cd "$COMMISSION_ROOT"; echo theirs > app.py; git commit -qam Theirs; exit 0',
            "conflicts with main",
            (),
        ),
        ("cp .env copy; exit 0", "copy: a value from an env file", ()),
        (
            "cp .env copy; git add copy; git commit -qm Oops; git rm -q copy; touch ok; exit 0",
            "copy: a value from an env file",
            (),
        ),
        ("commission release; exit 1", "exited with 1", ()),
    ],
    ids=lambda value: str(value)[:30],
)
def test_attempt_that_fails_is_repeated_in_the_same_workspace_with_the_reason(crew, mishap, told, options):
    crew.write({".env": "API_TOKEN=very-secret-value\n"})
    crew.configure(hooks={"verify": ["test ! -f broken"]})
    crew.add("A task")
    crew.add("Waits", "--after", "shop-1")
    first = f'if [ "$COMMISSION_TASK.$n" = shop-1.1 ]; then {mishap}; fi'
    script = f'{COUNT}; pwd >> "$OUT/$COMMISSION_TASK.places"; {first}; git reset -q --hard main; git clean -qf; [ "$COMMISSION_TASK" = shop-1 ] || test -f shop-1; {COMMIT}'
    summary = fleet(crew, script, "--land", *options)
    assert (summary["landed"], summary["failed_attempts"], runs(crew, "shop-2")) == (
        ["shop-1", "shop-2"],
        1,
        1,
    )
    assert told in prompt(crew, 2) and told not in prompt(crew, 1).partition("# shop-1")[2]
    assert len(set((crew.out / "shop-1.places").read_text().split())) == 1
    assert "very-secret" not in crew.git("log", "-p", "main") + json.dumps(crew.json("log")) + prompt(crew, 2)


def test_agent_that_is_silent_but_edits_has_not_stalled(crew):
    crew.add()
    assert (
        fleet(
            crew, "for i in 1 2 3 4 5 6 7 8 9 10; do echo $i > draft; sleep 0.4; done", "--land", "--stall", 3
        )["failed_attempts"]
        == 0
    )


def test_uncommitted_work_is_committed_unless_it_is_a_secret(crew):
    crew.commit({"name": "the-shops-own-name\n"})
    crew.write({".env": "APP=the-shops-own-name\n"})
    crew.add("Write the page")
    assert fleet(crew, "cp name page; rm app.py", "--land")["landed"] == ["shop-1"]
    assert crew.git("show", "--name-status", "--format=%s", "main").split("\n") == [
        "Write the page",
        "",
        "D\tapp.py",
        "A\tpage",
    ]


def test_after_three_attempts_a_person_is_asked_and_an_answer_gives_three_more(crew):
    crew.add()
    assert fleet(crew, f"{COUNT}; echo no luck; false", "--land")["asked"] == ["shop-1"]
    (item,) = crew.json("inbox")
    assert (runs(crew), item["kind"], item["message"].count("no luck"), crew.ready_ids()) == (
        3,
        "question",
        3,
        [],
    )
    attempts = [event for event in crew.json("log") if event["type"] == "attempt"]
    times = [datetime.fromisoformat(event["ts"]).timestamp() for event in attempts]
    assert times[2] - times[1] >= 1 and times[4] - times[3] >= 2
    crew.json("answer", "shop-1", "Use the other library")
    assert fleet(crew, f"{COUNT}; {COMMIT}", "--land")["landed"] == ["shop-1"]
    assert "Use the other library" in prompt(crew, 4)


def test_rounds_of_review_spend_no_attempts(crew):
    crew.add("Rejected")
    crew.add("Approved", "--needs-approval")
    script = f'{COUNT}; echo $n > "$COMMISSION_TASK"'
    for number in range(3):
        assert "shop-1" in fleet(crew, script)["review"]
        crew.json("reject", "shop-1", "-m", f"Objection {number}")
    assert "Objection 1" in prompt(crew, 3)
    crew.json("approve", "shop-2")
    summary = fleet(crew, script, "--land")
    assert (summary["review"], summary["landed"], runs(crew), runs(crew, "shop-2")) == (
        ["shop-1"],
        ["shop-2"],
        4,
        1,
    )


def test_agent_that_asks_or_is_overruled_spends_no_attempt(crew):
    for _ in range(3):
        crew.add()
    process = begin(
        crew,
        f'case $COMMISSION_TASK in shop-1) commission ask "Which one?";; *) {COMMIT}; {WAIT};; esac',
        "--land",
    )
    for task in ("shop-2", "shop-3"):
        pid_in(crew.out / f"{task}.pid")
    crew.json("cancel", "shop-2", "-m", "Not needed")
    crew.json("workspace", "stop", "shop-3")
    summary = ended(process)
    assert (sorted(summary["left"]), summary["landed"], failures(crew)) == (
        ["shop-1", "shop-2", "shop-3"],
        [],
        0,
    )


def test_what_cannot_work_is_refused_before_any_task_is_touched(crew):
    crew.add()
    log = crew.json("log")
    crew.refused("cannot_start", "fleet", "--", "no-such-agent")
    crew.refused("not_found", "fleet", "--agent", "nobody")
    crew.refused("bad_config", "fleet", "--submit", "--", "true")
    crew.configure(trust=False, hooks={"verify": ["true"]})
    crew.refused("untrusted", "fleet", "--", "true")
    assert crew.json("log") == log


@pytest.mark.parametrize("agents", [1, 4])
def test_quick_failures_across_tasks_pause_the_fleet_and_spend_no_attempt(crew, agents):
    for _ in range(12 if agents > 1 else 2):
        crew.add()
    summary = fleet(crew, "echo Limit reached; false", "--agents", agents, code=2)
    assert "Limit reached" in summary["paused"] and summary["error"]["code"] == "paused"
    assert (failures(crew), crew.json("inbox"), len(crew.ready_ids())) == (0, [], 12 if agents > 1 else 2)
    assert len(crew.worktrees()) < 12


def test_agent_that_says_it_is_logged_out_pauses_the_fleet_at_once(crew):
    crew.write({"bin/claude": "#!/bin/sh\necho 'Not logged in · Please run /login'; exit 1\n"}, cwd=crew.out)
    (crew.out / "bin/claude").chmod(0o755)
    crew.add()
    summary = crew.json(
        "fleet", "--agent", "claude", env={"PATH": f"{crew.out}/bin:{crew.machine.env['PATH']}"}, code=2
    )
    assert ("Not logged in" in summary["paused"], failures(crew), crew.ready_ids()) == (True, 0, ["shop-1"])


def test_checkout_in_the_way_pauses_and_the_next_run_lands_without_an_agent(crew):
    crew.add()
    crew.write({"app.py": "the user's edit"})
    summary = fleet(crew, f"{COUNT}; echo new > app.py", "--land", code=2)
    assert ("app.py" in summary["paused"], failures(crew), (crew.root / "app.py").read_text()) == (
        True,
        0,
        "the user's edit",
    )
    crew.git("checkout", "app.py")
    assert (fleet(crew, COUNT, "--land")["landed"], runs(crew)) == (["shop-1"], 1)


def test_config_that_loses_its_trust_on_the_way_pauses_the_fleet(crew):
    crew.add()
    crew.add()
    config = json.dumps({"workspace": {"hooks": {"verify": ["true"]}}})
    summary = fleet(
        crew,
        f"{COMMIT}; echo '{config}' > \"$COMMISSION_ROOT/.commission.json\"",
        "--land",
        "--agents",
        1,
        code=2,
    )
    assert (summary["hint"], failures(crew)) == ("commission trust", 0)


def test_one_interrupt_drains_and_two_stop(crew):
    for _ in range(3):
        crew.add()
    for interrupts, task in ((2, "shop-1"), (1, "shop-1")):
        (crew.out / f"{task}.pid").unlink(missing_ok=True)
        process = begin(crew, f"touch draft; {WAIT}; {COMMIT}", "--land", "--agents", 1)
        agent = pid_in(crew.out / f"{task}.pid")
        seen = (crew.out / "fleet.err").read_text().count("draining")
        process.send_signal(signal.SIGINT)
        eventually(lambda seen=seen: (crew.out / "fleet.err").read_text().count("draining") > seen)
        if interrupts == 2:
            process.send_signal(signal.SIGINT)
            assert ended(process, 130)["stopped"]
            assert (alive(agent), len(crew.ready_ids()), crew.json("workspace", "list")[0]["changed"]) == (
                False,
                3,
                1,
            )
    (crew.out / "go").touch()
    assert (ended(process)["landed"], crew.ready_ids(), failures(crew)) == (
        ["shop-1"],
        ["shop-2", "shop-3"],
        0,
    )


@pytest.mark.parametrize("meanwhile", ["still runs", "ends", "calls done", "reboot"])
def test_fleet_that_was_killed_is_resumed(crew, meanwhile):
    crew.add()
    script = f"{COUNT}; {WAIT}; {COMMIT}" + ("; commission done" if meanwhile == "calls done" else "")
    with begin(crew, script, "--land") as first:
        agent = pid_in(crew.out / "shop-1.pid")
        eventually(lambda: crew.json("workspace", "list")[0]["agent"])
        crew.machine.lose_power() if meanwhile == "reboot" else kill(first.pid)
    if meanwhile != "still runs":
        (crew.out / "go").touch()
        eventually(lambda: not alive(agent))
    second = begin(crew, script, "--land")
    eventually(lambda: "resumed" in (crew.out / "fleet.err").read_text())
    (crew.out / "go").touch()
    assert (ended(second)["landed"], runs(crew), failures(crew)) == (
        ["shop-1"],
        1 + (meanwhile == "reboot"),
        0,
    )


def test_detached_fleet_waits_for_work_sizes_the_pool_and_drains_when_told(served):
    served.add("Held", "--needs-approval")
    started = fleet(served, COMMIT, "--land", "--detach", "--wait", "--agents", 3)
    eventually(lambda: served.json("show", "shop-1")["status"] == "review")
    eventually(lambda: sum(each["phase"] == "spare" for each in served.records()) == 3)
    served.add("Filed later")
    served.json("approve", "shop-1")
    eventually(lambda: served.json("list") == [])
    served.refused("agent_running", "uninstall")
    assert served.json("fleet", "--stop")["pids"] == [started["pid"]]
    eventually(lambda: not alive(started["pid"]))
    assert "2 landed" in Path(started["log"]).read_text()
    # Those that were built for the fleet go at once, and recycled ones when they have grown idle.
    eventually(lambda: sum(not each.get("recycled") for each in served.records()) <= 1)


def test_fleet_submits_and_syncs_as_it_goes(crew):
    remote = crew.clone("remote.git", "--bare")
    crew.sh(f"git remote add origin {remote.root}; git fetch -q; git branch -qu origin/main")
    merge_at_once = (
        'git push -q origin "HEAD:$COMMISSION_BASE"; echo "https://forge.test/pull/${COMMISSION_TASK#shop-}"'
    )
    crew.configure(hooks={"submit": [merge_at_once]})
    crew.add("First")
    crew.add("Second", "--after", "shop-1")
    assert fleet(crew, f'[ "$COMMISSION_TASK" = shop-1 ] || test -f shop-1; {COMMIT}', "--submit")[
        "finished"
    ] == ["shop-1", "shop-2"]
    assert crew.json("show", "shop-2")["delivery"]["pull_request"] == "https://forge.test/pull/2"
    crew.assert_nothing_left()


def test_terminal_gets_a_live_table_and_a_pipe_plain_lines(crew):
    crew.add("Fix the login")
    ours, theirs = pty.openpty()
    process = begin(
        crew,
        f"printf 'Thinking \\033]0;title\\007hard\\n'; {WAIT}; {COMMIT}",
        "--land",
        stderr=theirs,
        env={"TERM": "xterm"},
    )
    seen = bytearray()

    def shows(text):
        while select.select([ours], [], [], 0)[0]:
            seen.extend(os.read(ours, 1 << 16))
        return text in seen

    eventually(lambda: shows(b"hard"))
    assert all(
        text in seen for text in (b"LAST LINE", b"working", str(pid_in(crew.out / "shop-1.pid")).encode())
    )
    assert b"\x1b]0" not in seen
    (crew.out / "go").touch()
    eventually(lambda: shows(b"landed"))
    ended(process)
    os.close(ours)
    os.close(theirs)
    crew.add()
    crew.configure(hooks={"verify": ["true"]})
    piped = crew.run("fleet", "--land", "--", "sh", "-ec", COMMIT)
    assert [line.split()[1] for line in piped.stderr.splitlines()] == ["started", "landed"]
    assert "\x1b" not in piped.stderr and "1 landed" in piped.stdout


@pytest.mark.parametrize("seed", os.environ.get("FLEET_SEEDS", "1").split())
@pytest.mark.thorough
def test_forty_tasks_with_crashes_conflicts_failed_checks_and_a_daemon_killed_twice(new_machine, seed):
    machine = new_machine(daemon=True)
    env = machine.env | {"DEMO_FOLDER": str(machine.folder), "AGENT_SECONDS": "0.3", "AGENT_SEED": seed}
    shop = Repository(machine, machine.folder / "shop")
    with open(machine.folder / "errors", "w") as errors:
        demo = subprocess.Popen(
            [EXAMPLES / "demo.sh", "--json"], env=env, stdout=subprocess.PIPE, stderr=errors
        )
    for landings in (4, 14):
        eventually(lambda n=landings: (machine.folder / "errors").read_text().count("landed") >= n, 180)
        kill(*eventually(lambda: machine.running(DAEMON)))
    out, _ = demo.communicate(timeout=300)
    assert demo.returncode == 0, out

    tasks, inbox = shop.json("list", "--all"), {item["task"] for item in shop.json("inbox")}
    subjects = shop.git("log", "--format=%s", "main").splitlines()
    by_id = {task["id"]: task for task in tasks}

    def waits_on_a_person(task):
        parts = [each["id"] for each in tasks if each["parent"] == task["id"]]
        return task["id"] in inbox or any(waits_on_a_person(by_id[each]) for each in (*task["after"], *parts))

    for task in tasks:
        assert task["claim"] is None
        assert (task["status"] == "done") != waits_on_a_person(task), task
        assert subjects.count(task["title"]) == (task["status"] == "done" and task["type"] != "epic"), task
    log = json.dumps(shop.json("log"))
    assert "STARTED WITHOUT" not in log
    assert [
        each for each in ("killed by signal 9", "conflicts with main", "verify hook") if each not in log
    ] == []
    for commit in shop.git("log", "-g", "--format=%H", "main").split():
        shop.sh(f"! git grep -q broken {commit} -- parts")
    assert {each["task"] for each in shop.json("workspace", "list")} == inbox
    eventually(lambda: machine.running().keys() == machine.running(DAEMON).keys())
