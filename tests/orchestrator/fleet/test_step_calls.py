"""How a fleet's steps reach a process, and in which order."""

import pytest

from commission.home import Home
from commission.orchestrator.fleet.step_calls import StepCall, StepLine
from support import eventually


@pytest.fixture
def line(served, monkeypatch):
    monkeypatch.delenv("COMMISSION_NO_DAEMON", raising=False)
    return StepLine(Home(served.machine.env["COMMISSION_DB"]))


def call(shop, *words, urgent=False):
    return StepCall(list(words), str(shop.root), shop.machine.env, urgent=urgent)


def answers(line, *calls):
    def all_ended():
        line.advance(all_at_once=False)
        return all(each.has_ended() for each in calls)

    eventually(all_ended)
    return [each.answer() for each in calls]


def test_urgent_step_begins_before_those_that_came_earlier(served, line):
    calls = [line.add(call(served, "add", title, urgent=title == "Urgent")) for title in ("Early", "Urgent")]
    assert [task["title"] for task in answers(line, *calls)] == ["Early", "Urgent"]
    assert calls[1].began < calls[0].began


def test_step_that_is_terminated_while_it_waits_never_runs(served, line):
    waiting = line.add(call(served, "add", "A task"))
    waiting.terminate(kill=False)
    assert (answers(line, waiting), served.ready_ids()) == ([None], [])


def test_step_that_a_worker_declines_runs_in_a_child(served, line):
    # A fleet asks for a process of its own before it looks at its options.
    (answer,) = answers(line, line.add(call(served, "fleet", "--agents", "0")))
    assert answer["error"]["code"] == "invalid"
