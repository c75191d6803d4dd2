"""Agents, services and fleets that were recorded in another pid namespace, as a sandbox has."""

import json
import shlex

import psutil
import pytest

from support import alive, eventually, freeze, kill, linux_only, pid_namespace

pytestmark = [linux_only, pytest.mark.thorough]

AGENT = "commission ws run --new A -- sh -c 'sleep 601 & : > $OUT/started; exec sleep 600'"
OTHER = {"COMMISSION_ACTOR": "other"}


@pytest.fixture
def shop(new_machine):
    """Without a daemon, so that no process in between clears anything away."""
    repository = new_machine(daemon=False).repository()
    repository.configure()
    return repository


def in_sandbox(script):
    return shlex.join([*pid_namespace(), "sh", "-c", script])


def begin(shop, script):
    shop.sh(f"{script} >/dev/null 2>&1 &")
    eventually(lambda: any("process" in each.get("agent", {}) for each in shop.records()))
    eventually(lambda: running(shop, "sleep 600"))


def running(shop, words):
    """The pids of the processes whose command line is these words, or ends in them after a script's path."""
    found = shop.machine.running(words)
    return [pid for pid in found if " ".join(psutil.Process(pid).cmdline()) == words]


def agent_in(listing):
    return json.loads(listing)[0]["agent"]


@pytest.mark.parametrize("sandbox", ["ends", "stays"])
def test_agent_that_died_in_a_sandbox_gives_its_task_back(shop, sandbox):
    begin(shop, in_sandbox(f"{AGENT} & exec sleep 700"))
    assert shop.json("workspace", "list")[0]["agent"]
    (agent,) = running(shop, "sleep 600")
    kill(*running(shop, "sleep 700") if sandbox == "ends" else (psutil.Process(agent).ppid(), agent))
    eventually(lambda: not alive(agent))
    assert shop.json("workspace", "list")[0]["agent"] is None
    assert shop.up("shop-1", env=OTHER)["claim"]["actor"] == "other"


def test_agent_in_a_sandbox_is_stopped_from_outside(shop):
    begin(shop, in_sandbox(f"{AGENT.replace('exec sleep', 'exec env -i HOME=$HOME sleep')} & exec sleep 700"))
    shop.json("workspace", "stop", "shop-1")
    assert running(shop, "sleep 600") == []
    assert running(shop, "sleep 700") != []


@pytest.mark.parametrize("agent_is", ["outside", "in another sandbox"])
def test_caller_in_a_sandbox_tells_whether_an_agent_that_it_cannot_see_lives(shop, agent_is):
    script = "commission ws run --new A -- sleep 600"
    begin(shop, script if agent_is == "outside" else in_sandbox(f"{script} & exec sleep 700"))
    (agent,) = running(shop, "sleep 600")
    look = in_sandbox("commission ws list --json")
    kill(psutil.Process(agent).ppid())
    assert agent_in(shop.sh(look))
    kill(agent)
    assert agent_in(shop.sh(look)) is None


def test_caller_in_a_sandbox_neither_stops_nor_replaces_an_agent_outside(shop):
    begin(shop, "commission ws run --new A -- sleep 600")
    freeze(psutil.Process(*running(shop, "sleep 600")).ppid())
    script = "commission ws stop shop-1 --json; commission release shop-1 >/dev/null"
    answers = shop.sh(in_sandbox(f"{script}; COMMISSION_ACTOR=other commission ws up shop-1 --json; true"))
    assert [json.loads(line)["error"]["code"] for line in answers.splitlines()] == ["agent_running"] * 2


@pytest.mark.parametrize(
    "naming",
    [
        "commission ws up --new A --watch-pid $$",
        "CLAUDE_CODE_CHILD_SESSION=1 CLAUDE_PID=$$ commission ws up --new A",
    ],
)
def test_pid_that_a_caller_in_a_sandbox_names_is_one_of_that_sandbox(served, naming):
    begin(served, in_sandbox(f"{naming}; exec sleep 600"))
    (agent,) = running(served, "sleep 600")
    assert served.json("workspace", "list")[0]["agent"] == {"pid": agent}
    kill(agent)
    eventually(lambda: served.ready_ids() == ["shop-1"])


def test_detached_agent_outlives_its_keeper_for_a_caller_in_a_sandbox(served):
    agent = served.detach("exec sleep 600")["agent"]["pid"]
    kill(psutil.Process(agent).ppid())
    assert agent_in(served.sh(in_sandbox("COMMISSION_NO_DAEMON=1 commission ws list --json")))


def test_service_and_fleet_that_ended_with_their_sandbox_are_not_running(shop):
    shop.configure(services={"worker": {"run": "sleep 800", "autostart": True}})
    shop.add()
    begin(shop, in_sandbox("commission fleet -- sleep 600 & exec sleep 700"))
    look = in_sandbox("commission ws list --json")
    assert json.loads(shop.sh(look))[0]["services"][0]["running"]
    assert "a fleet runs" in shop.sh(in_sandbox("commission uninstall --dry-run 2>&1 || true"))
    kill(*running(shop, "sleep 700"))
    eventually(lambda: not shop.machine.processes())
    assert not json.loads(shop.sh(look))[0]["services"][0]["running"]
    shop.sh(in_sandbox("commission uninstall --dry-run"))
