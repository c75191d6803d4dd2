"""An agent ships, removes, purges and runs commands only for a task that it holds."""

import shutil
import subprocess

import pytest

from support import eventually
from support.shipping import AGENT, COMMIT, fleet, logged, on_main, work

ACTS = (
    "land {}",
    "submit {}",
    "down {} --force",
    "purge {}",
    "stop {}",
    "exec {} -- true",
    "queue --remove {}",
)


def test_agent_does_nothing_to_an_unclaimed_task_until_it_claims_it(served):
    served.configure(hooks={"submit": ["true"]})
    work(served, {"one": ""})
    served.json("release", "shop-1")
    for act in ACTS:
        refusal = served.refused("not_claimed", "workspace", *act.format("shop-1").split(), env=AGENT)
    served.follow(refusal, env=AGENT)
    assert served.json("workspace", "land", "shop-1", env=AGENT)["status"] == "done"


def test_launched_agent_acts_for_no_other_task_even_from_inside_it(served):
    served.configure(hooks={"submit": ["true"]})
    path = work(served, {"one": ""})
    served.json("release", "shop-1")
    acts = [
        *(f"workspace {act.format('shop-1')}" for act in ACTS),
        "workspace run shop-1 -- true",
        "fleet -- true",
        "claim shop-1",
        "done shop-1",
    ]
    tries = "".join(
        f"commission {act} && echo 'could {act}';" for act in [*acts, "workspace run --new Helper -- true"]
    )
    script = f"cd {path}; {tries} true"
    assert "could" not in served.run("workspace", "run", "--new", "Mine", "--", "sh", "-c", script).stdout
    assert "one" not in on_main(served)


def test_agent_lands_its_own_task_after_down(served):
    served.configure()
    script = f'{COMMIT}; cd "$COMMISSION_ROOT"; commission workspace down; commission workspace land'
    served.run("workspace", "run", "--new", "Mine", "--", "sh", "-ec", script)
    assert "shop-1" in on_main(served)


def test_agent_lands_on_no_other_tasks_branch(served):
    served.configure()
    work(served, {"one": ""})
    work(served, {"two": ""}, env=AGENT)
    served.refused("held", "workspace", "land", "shop-2", "--into", "task/shop-1", env=AGENT)


def test_agent_that_a_person_starts_in_their_workspace_holds_its_task(served):
    served.configure()
    path = work(served, {"one": ""})
    assert served.json("workspace", "land", cwd=path, env={"GEMINI_CLI": "1"})["status"] == "done"


@pytest.mark.parametrize("inside", [False, True])
def test_two_agents_of_one_kind_are_two_holders(served, inside):
    gemini = shutil.copy(shutil.which("sh"), served.out / "gemini")
    served.add()
    how = {"cwd": served.root, "env": served.machine.env | {"GEMINI_CLI": "1"}}
    script = 'commission ws up shop-1 > "$OUT/up"; read _; commission done shop-1; exit $?'
    with subprocess.Popen([gemini, "-c", script], stdin=subprocess.PIPE, **how) as first:
        path = eventually(lambda: (served.out / "up").exists() and (served.out / "up").read_text().strip())
        second = subprocess.run(
            [gemini, "-c", f"cd {path if inside else '.'}; commission done shop-1; exit $?"], **how
        )
        first.communicate(b"\n")
    assert (second.returncode, first.returncode) == (2, 0)


def test_log_names_who_really_acted(served):
    served.configure(hooks={"verify": ["true"]})
    served.write({"draft": ""}, cwd=served.up(env=AGENT)["path"])
    served.run(
        "workspace",
        "exec",
        "shop-1",
        "--",
        "commission",
        "note",
        "By a person",
        env={"COMMISSION_ACTOR": "ops"},
        code=2,
    )
    served.run("workspace", "exec", "shop-1", "--", "commission", "note", "By a person")
    served.json("workspace", "down", "shop-1", "--force", env=AGENT)
    served.json("workspace", "purge", "shop-1", env=AGENT)
    served.run("workspace", "run", "--new", "Mine", "--", "sh", "-c", "commission note 'By an agent'")
    person = served.json("show", "shop-2")["filed_by"]
    assert [event["actor"] for event in logged(served, "commented")] == [person, "sh"]
    assert [event["actor"] for event in logged(served, "purged")] == ["worker"]


def test_landing_is_logged_for_whoever_asked_and_not_for_the_driver(served):
    served.configure()
    work(served, {"one": ""}, env=AGENT)
    work(served, {"two": ""})
    served.machine.go_without_daemon()
    served.json("workspace", "land", "shop-1", "--no-wait", env=AGENT)
    served.json("workspace", "land", "shop-2")
    assert served.json("show", "shop-1")["closed_by"] == "worker"
    served.assert_nothing_left()


@pytest.mark.parametrize("mode", [(), ("--submit",)], ids=["review", "submit"])
def test_agent_does_not_land_in_a_fleet_that_was_not_told_to(served, mode):
    served.configure(hooks={"submit": ["true"]})
    served.add()
    fleet(served, f"{COMMIT}; commission note Trying; ! commission workspace land", *mode)
    assert ("shop-1" in on_main(served), [event["actor"] for event in logged(served, "commented")]) == (
        False,
        ["sh"],
    )


def test_agent_lands_for_the_owner_who_launched_it(served):
    served.configure()
    owner = served.json("show", served.add())["filed_by"]
    served.json("edit", "shop-1", "--owner", owner, "--owner-only")
    served.run("workspace", "run", "shop-1", "--", "sh", "-ec", f"{COMMIT}; commission workspace land")
    assert served.json("show", "shop-1")["closed_by"] == "sh"
