"""The fleet's decisions, with no process, store or clock: facts go in, and actions come out."""

import random
from collections import Counter, defaultdict
from dataclasses import replace

import pytest

from commission.core.model.enums import Status
from commission.core.model.fleets import MOST_ATTEMPTS, Bounds, Outcome, RedBase
from commission.core.model.shipping import QueueState
from commission.orchestrator.fleet.machine import FleetMachine
from commission.orchestrator.fleet.messages import (
    Announce,
    BeginStep,
    BeginSync,
    Candidate,
    CheckActivity,
    CloseParent,
    HandToPerson,
    LetGo,
    News,
    Now,
    RecordAttempt,
    RepairState,
    Retake,
    StepResult,
    Take,
    TerminateStep,
    Verb,
)
from commission.orchestrator.fleet.options import FleetOptions
from commission.orchestrator.fleet.progress import RunPhase
from commission.workspace.state.exits import Cause, Exit

OPTIONS = FleetOptions("f", None, ["agent"], 2, "land", Bounds([], None), None, None, 0, 0, wait=False)
STARTED, WORKED, LANDED = (StepResult(each) for each in (Outcome.STARTED, Outcome.WORKED, Outcome.LANDED))
CRASHED = StepResult(Outcome.FAILED, "The agent exited with 1", exit=Exit.of_code(1))
AT_ONCE = replace(CRASHED, idle=True)


def machine(**options):
    return FleetMachine(replace(OPTIONS, **options), Now(1000.0, 0.0))


def wait(fleet, seconds):
    fleet.now = Now(fleet.now.wall + seconds, fleet.now.awake + seconds)


def ready(task, **traits):
    return Candidate(task, "A task", **traits)


def working(fleet, task, failures=0, **traits):
    assert fleet.taken(ready(task, **traits), failures) == [BeginStep(task, Verb.START)]
    fleet.step_ended(task, STARTED, 0)
    return fleet


def collected(fleet, task, result, failures=0):
    assert fleet.agent_seen(task, alive=False) == [BeginStep(task, Verb.COLLECT)]
    return fleet.step_ended(task, result, failures)


def fail_at_once(fleet, task, failures=0):
    collected(fleet, task, AT_ONCE, failures)
    fleet.retaken(task, failures + 1, 0.0)


def test_task_goes_from_ready_to_landed():
    fleet = machine()
    assert fleet.offered(ready("a")) == [Take(ready("a"))]
    assert collected(working(fleet, "a"), "a", WORKED) == [BeginStep("a", Verb.SHIP)]
    assert fleet.step_ended("a", replace(LANDED, reason="abc"), 0) == [
        RecordAttempt("a", Outcome.LANDED, "abc"),
        LetGo("a", None),
        Announce(News.LANDED, "a", "abc"),
    ]
    assert (fleet.runs, fleet.summary.landed) == ({}, ["a"])


def test_fleet_ends_only_after_a_look_that_found_nothing():
    fleet = working(machine(ship=None), "a")
    collected(fleet, "a", WORKED)
    assert not fleet.finished
    fleet.looking()
    assert fleet.finished


def test_waiting_fleet_stays_until_it_has_had_its_tasks():
    patient, sated = machine(wait=True), machine(wait=True, max_tasks=0)
    patient.looking()
    sated.looking()
    assert (patient.finished, sated.finished) == (False, True)


@pytest.mark.parametrize("options", [{"max_tasks": 0}, {"until": 1000.0}], ids=str)
def test_nothing_is_taken_beyond_a_bound(options):
    assert machine(**options).offered(ready("a")) == []


def test_task_that_was_taken_before_does_not_count_twice():
    fleet = working(machine(max_tasks=1), "a")
    collected(fleet, "a", StepResult(Outcome.DROPPED, "it is on hold"))
    assert (fleet.offered(ready("b")), fleet.offered(ready("a"))) == ([], [Take(ready("a"))])


def test_no_more_agents_start_than_were_asked_for():
    assert working(working(machine(), "a"), "b").offered(ready("c")) == []


def test_no_agent_starts_while_work_piles_up_before_the_base():
    fleet = machine(agents=1)
    for task in "ab":
        assert fleet.has_room
        collected(working(fleet, task), task, WORKED)
    assert not fleet.has_room


def test_task_waits_for_work_that_touches_the_same_files():
    fleet = machine(agents=9)
    fleet.globs_in_use(["docs/"])
    working(fleet, "a", touches=("src/**",))
    offers = [fleet.offered(ready("b", touches=(glob,))) for glob in ("src/a.py", "docs/x.md", "web/")]
    assert list(map(bool, offers)) == [False, False, True]


def test_parent_is_closed_without_an_agent():
    fleet, parent = machine(), ready("p", is_parent=True)
    assert fleet.offered(parent) == [CloseParent(parent)]
    fleet.parent_closed(parent, None)
    assert fleet.summary.finished == ["p"]


def test_task_whose_base_lacks_work_is_passed_over_for_a_minute():
    fleet = machine()
    assert fleet.offered(ready("b", obstacle="the base lacks the work of a")) == []
    assert (fleet.summary.left, fleet.passes_over()) == ({"b": "the base lacks the work of a"}, {"b"})
    wait(fleet, 60)
    assert fleet.passes_over() == set()


@pytest.mark.parametrize(("failures", "delay"), [(0, 1.0), (1, 2.0)])
def test_next_attempt_waits_twice_as_long_each_time(failures, delay):
    fleet = working(machine(), "a", failures)
    assert collected(fleet, "a", CRASHED, failures)[-1] == Retake("a", delay)
    fleet.retaken("a", failures + 1, delay)
    assert fleet.tick() == []
    wait(fleet, delay)
    assert fleet.tick() == [BeginStep("a", Verb.START)]


def test_task_goes_to_a_person_when_its_attempts_are_spent():
    fleet = machine()
    assert fleet.taken(ready("a"), MOST_ATTEMPTS) == []
    assert fleet.round_over() == [HandToPerson("a"), Announce(News.ASKED, "a", "it is in the inbox")]


def test_agent_is_stopped_at_the_timeout():
    fleet = working(machine(timeout=600), "a")
    wait(fleet, 600)
    assert fleet.agent_seen("a", alive=True) == []
    wait(fleet, 1)
    assert fleet.agent_seen("a", alive=True) == [BeginStep("a", Verb.COLLECT, Exit(Cause.TIMED_OUT, "10m"))]


def test_sleep_is_neither_a_stall_nor_a_timeout():
    fleet = working(machine(stall=300, timeout=600), "a")
    fleet.now = Now(fleet.now.wall + 8 * 3600, fleet.now.awake + 1)
    assert fleet.agent_seen("a", alive=True) == []


def test_agent_has_stalled_only_if_its_last_activity_is_that_old():
    fleet = working(machine(stall=300), "a")
    wait(fleet, 301)
    assert fleet.agent_seen("a", alive=True) == [CheckActivity("a")]
    assert fleet.activity_seen("a", fleet.now.awake - 5) == []
    wait(fleet, 296)
    assert fleet.activity_seen("a", fleet.now.awake - 301) == [
        BeginStep("a", Verb.COLLECT, Exit(Cause.STALLED, "5m"))
    ]


def test_quick_failures_on_several_tasks_make_agents_start_one_at_a_time():
    fleet = machine(agents=8)
    for task in "abc":
        fail_at_once(working(fleet, task), task)
    assert fleet.tick() == [BeginStep("a", Verb.START)]


def test_outage_gives_the_attempts_back():
    fleet = machine(agents=8)
    for task in "abcdef":
        fail_at_once(working(fleet, task), task)
        fleet.runs[task].due += 1
    actions = fleet.tick()
    assert [each.task for each in actions if getattr(each, "outcome", None) is Outcome.EXCUSED] == list(
        "abcdef"
    )
    assert (actions[-1].news, fleet.summary.failed_attempts, fleet.draining) == (News.PAUSED, 0, True)


def test_waiting_fleet_pauses_twice_as_long_each_time():
    fleet = machine(wait=True)
    for seconds in (15, 30, 60):
        collected(working(fleet, "a"), "a", StepResult(Outcome.DROPPED, "At its limit", outage=True))
        wait(fleet, seconds - 1)
        assert not fleet.has_room
        wait(fleet, 1)
        assert fleet.has_room


def test_one_task_that_keeps_failing_is_no_outage():
    fleet = working(machine(), "a")
    for failures in range(MOST_ATTEMPTS):
        fail_at_once(fleet, "a", failures)
        if fleet.tick():
            fleet.step_ended("a", STARTED, 0)
    assert (fleet.summary.paused, fleet.round_over()[0]) == (None, HandToPerson("a"))


def test_first_interrupt_lets_running_work_be_shipped():
    fleet = working(machine(), "a")
    fleet.interrupted(1)
    assert (fleet.agent_seen("a", alive=True), fleet.offered(ready("b"))) == ([], [])
    assert collected(fleet, "a", WORKED) == [BeginStep("a", Verb.SHIP)]


def test_second_interrupt_stops_agents_and_steps():
    fleet = working(machine(), "a")
    fleet.taken(ready("b"), 0)
    fleet.interrupted(2)
    halted = Exit(Cause.STOPPED_WITH_FLEET)
    assert fleet.agent_seen("a", alive=True) == [BeginStep("a", Verb.COLLECT, halted)]
    assert fleet.tick() == [TerminateStep("b")]
    assert fleet.step_died("b", None) == [BeginStep("b", Verb.COLLECT, halted)]


def test_step_that_dies_is_repeated_five_times():
    fleet = machine()
    step = fleet.taken(ready("a"), 0)
    assert [fleet.step_died("a", None) for _ in range(5)] == [step] * 5
    assert fleet.step_died("a", "Boom")[-1].news is News.LEFT


def test_adopted_agent_that_is_gone_spends_no_attempt():
    fleet = machine()
    fleet.adopted("a", "A task", Status.IN_PROGRESS, Outcome.STARTED, 0)
    assert collected(fleet, "a", replace(CRASHED, exit=Exit(Cause.GONE))) == [Retake("a", 0.0)]


def test_adopted_agent_that_only_prints_is_gone_spends_an_attempt():
    fleet = machine()
    fleet.adopted("a", "A task", Status.IN_PROGRESS, Outcome.STARTED, 0)
    collected(fleet, "a", replace(CRASHED, reason="The agent exited with 1\n  | The file is gone"))
    assert fleet.summary.failed_attempts == 1


@pytest.mark.parametrize(
    ("status", "outcome", "action"),
    [
        (Status.REVIEW, Outcome.WORKED, BeginStep("a", Verb.SHIP)),
        (Status.REVIEW, Outcome.SUBMITTED, LetGo("a", None)),
        (Status.REVIEW, Outcome.FAILED, Retake("a", 0.0)),
        (Status.IN_PROGRESS, None, Retake("a", 0.0)),
    ],
)
def test_adopted_task_goes_on_where_its_fleet_died(status, outcome, action):
    assert machine().adopted("a", "A task", status, outcome, 0)[1:] == [action]


def test_fleet_that_submits_syncs_once_more_before_it_ends():
    fleet = working(machine(ship="submit"), "a")
    assert fleet.round_over() == [BeginSync()]
    fleet.sync_ended({})
    assert fleet.round_over() == []
    collected(fleet, "a", WORKED)
    fleet.step_ended("a", StepResult(Outcome.SUBMITTED), 0)
    assert fleet.round_over() == [BeginSync()]
    fleet.sync_ended({"a": "0123456789abcdef"})
    assert (fleet.summary.submitted, fleet.summary.finished) == ([], ["a"])


class World:
    """Tasks, steps and agents that behave at random, driven as the engine drives the real ones."""

    def __init__(self, seed):
        self.chance = chance = random.Random(seed)
        self.fleet = machine(agents=chance.randint(1, 4), ship=chance.choice(["land", None]), timeout=60)
        self.open = {f"t{number}" for number in range(chance.randint(1, 12))}
        self.held, self.steps, self.failures = set(), {}, defaultdict(int)
        self.badness = chance.choice([0.1, 0.5, 1.0])

    def do(self, actions):
        for action in actions:
            match action:
                case Take(candidate):
                    self.open.remove(candidate.task)
                    self.held.add(candidate.task)
                    self.do(self.fleet.taken(candidate, self.failures[candidate.task]))
                case BeginStep(task, verb):
                    assert task in self.held and task not in self.steps
                    assert verb is not Verb.START or self.failures[task] < MOST_ATTEMPTS
                    self.steps[task] = verb
                case RecordAttempt(task, outcome):
                    self.failures[task] += {Outcome.FAILED: 1, Outcome.EXCUSED: -1}.get(outcome, 0)
                case Retake(task, delay):
                    self.fleet.retaken(task, self.failures[task], delay)
                case LetGo(task) | HandToPerson(task):
                    assert task not in self.steps
                    self.held.remove(task)

    def end_step(self, task):
        verb, chance = self.steps.pop(task), self.chance
        if chance.random() < 0.05:
            return self.fleet.step_died(task, None)
        good = {Verb.START: STARTED, Verb.COLLECT: WORKED, Verb.SHIP: LANDED}[verb]
        bad = chance.choice([CRASHED, AT_ONCE, AT_ONCE, AT_ONCE, StepResult(Outcome.DROPPED, "On hold")])
        return self.fleet.step_ended(
            task, bad if chance.random() < self.badness else good, self.failures[task]
        )

    def round(self, interrupts):
        fleet, chance = self.fleet, self.chance
        wait(fleet, chance.choice([0.1, 1, 10]))
        self.do(fleet.interrupted(interrupts))
        for task, run in list(fleet.runs.items()):
            if task in self.steps and chance.random() < 0.6:
                self.do(self.end_step(task))
            elif run.phase is RunPhase.WORKING:
                self.do(fleet.agent_seen(task, alive=chance.random() < 0.6))
        self.do(fleet.tick())
        if fleet.wants_to_look(store_changed=True):
            fleet.looking()
            for task in sorted(self.open - fleet.passes_over()):
                self.do(fleet.offered(ready(task)))
        self.do(fleet.round_over())


@pytest.mark.parametrize("first_seed", range(0, 400, 100))
def test_whatever_happens_the_fleet_ends_with_every_task_accounted_for(first_seed):
    for seed in range(first_seed, first_seed + 100):
        world = World(seed)
        fleet, interrupted_at = world.fleet, world.chance.choice([5, 20, 10_000])
        for number in range(2000):
            world.round(interrupts=min(2, number // interrupted_at))
            phases = Counter(run.phase for run in fleet.runs.values())
            assert phases[RunPhase.STARTING] + phases[RunPhase.WORKING] <= fleet.options.agents, seed
            assert fleet.runs.keys() == world.held, seed
            if fleet.finished:
                break
        summary = fleet.summary
        assert (fleet.finished, world.held, world.steps) == (True, set(), {}), seed
        assert summary.failed_attempts == sum(world.failures.values()), seed
        assert not world.open or fleet.draining, seed
        assert all(world.failures[task] == MOST_ATTEMPTS for task in summary.asked), seed


RED = RedBase("refs/heads/main", "0123456789", "It fails")


def queued(fleet, task):
    collected(working(fleet, task), task, WORKED)
    fleet.step_ended(task, StepResult(Outcome.QUEUED), 0)
    return fleet


def test_step_is_terminated_at_its_deadline_and_then_killed():
    fleet = machine()
    fleet.step_limit = 100
    fleet.taken(ready("a"), 0)
    seen = []
    for seconds in (99, 1, 10):
        wait(fleet, seconds)
        seen += fleet.tick()
    assert seen == [TerminateStep("a"), TerminateStep("a", kill=True)]
    assert (fleet.step_died("a", None)[-1].news, fleet.summary.paused) == (News.LEFT, None)


def test_third_task_in_a_row_that_meets_a_possible_outage_pauses_the_fleet():
    fleet, suspect = machine(), StepResult(Outcome.DROPPED, "The push failed", maybe_outage=True)
    news = [collected(working(fleet, task), task, suspect)[-1].news for task in "abc"]
    assert news == [News.LEFT, News.LEFT, News.PAUSED]


def test_only_the_repair_starts_while_the_base_is_red():
    fleet = queued(machine(max_tasks=2), "a")
    fleet.queue_seen("a", QueueState.BASE_RED, RED, is_repair=False)
    assert fleet.offered(ready("b")) == []
    assert fleet.repair_seen(ready("fix"), RepairState.READY)[-1] == Take(ready("fix"))
    working(fleet, "fix").queue_seen("a", QueueState.VERIFYING, None, is_repair=False)
    assert fleet.offered(ready("b")) == [Take(ready("b"))]


def test_waiting_fleet_keeps_its_queued_work_while_a_person_repairs_the_base():
    fleet = queued(machine(wait=True), "a")
    fleet.queue_seen("a", QueueState.BASE_RED, RED, is_repair=False)
    fleet.repair_seen(ready("fix"), RepairState.NEEDS_A_PERSON)
    assert (fleet.tick(), fleet.queued, fleet.finished) == ([], ["a"], False)
