"""The loop that drives a fleet's state machine: it gathers facts, and carries out the actions."""

import os
import time
from functools import cache, partial
from typing import Protocol, assert_never

from commission.core.model.enums import Status
from commission.core.model.fleets import FleetClaim, Outcome
from commission.orchestrator.context.session import Session
from commission.orchestrator.fleet import activity, messages, selection, steps
from commission.orchestrator.fleet.driver import Driver
from commission.orchestrator.fleet.machine import FleetMachine
from commission.orchestrator.fleet.messages import Action, Announce, News
from commission.orchestrator.fleet.options import FleetOptions
from commission.orchestrator.fleet.progress import RunPhase, Summary
from commission.orchestrator.fleet.step_calls import StepCall, StepLine
from commission.orchestrator.shipping import queue_driver
from commission.orchestrator.supervision.leases import LEASE
from commission.refusal import Refusal
from commission.workspace.config.schema import WorkspaceConfig

# Seconds between rounds. An idle fleet also looks this often at whether anyone has written to the store.
_TICK, _IDLE_TICK = 0.02, 0.5
# A base can move with no write to the store.
_QUEUE_LOOK_EVERY = 0.5
NO_VERIFY_HOOK = "There is no verify hook, so work lands unchecked. Add one as workspace.hooks.verify"
_RENEW_EVERY = LEASE / 6
# A fleet may have been started inside a workspace. Its steps must not inherit that workspace's task or claim.
_NOT_INHERITED = ("COMMISSION_CLAIM", "COMMISSION_TASK")


class Observer(Protocol):
    def announce(self, event: Announce) -> None: ...

    def refresh(self, session: Session, fleet: FleetMachine) -> None: ...


class Engine(Driver):
    def __init__(self, session: Session, options: FleetOptions, observer: Observer) -> None:
        super().__init__(session, options)
        self._observer = observer
        # Signal handlers add to this: one for Ctrl-C, and two for any other signal.
        self.interrupts = 0
        self._line = StepLine(session.home)
        self._steps: dict[str, StepCall] = {}
        self._sync: StepCall | None = None
        self._drive: StepCall | None = None
        self._next_queue_look = 0.0
        self._writes_seen = -1
        self._next_renewal = 0.0

    def work(self) -> Summary:
        fleet, started = self._fleet, time.monotonic()
        if warning := self._warning():
            self._observer.announce(Announce(News.WARNING, detail=warning))
        while True:
            self._round()
            if fleet.finished:
                break
            self._observer.refresh(self._session, fleet)
            self._rest()
        fleet.summary.warning = warning or self._warning()
        fleet.summary.seconds = time.monotonic() - started
        return fleet.summary

    def _rest(self) -> None:
        """Wait until the next round is due, or a step has ended, or something may have given an idle fleet work."""
        if not self._fleet.idle:
            self._line.wait(_TICK)
            return
        due, interrupts = time.monotonic() + _IDLE_TICK, self.interrupts
        while time.monotonic() < due and self.interrupts == interrupts:
            time.sleep(_TICK)
            if self._tasks.write_counter() != self._writes_seen:
                return

    def _warning(self) -> str | None:
        config = self._config()
        return NO_VERIFY_HOOK if self._options.ship == "land" and config and not config.hooks.verify else None

    def _config(self) -> WorkspaceConfig | None:
        """The config as it is now. None if it is broken, which the next step reports."""
        self._session.configs.forget()
        try:
            return self._session.configs.of(self._session.repository()).workspace
        except Refusal:
            return None

    def _round(self) -> None:
        fleet = self._fleet
        fleet.now = self._clock.now()
        self._do(fleet.interrupted(self.interrupts))
        self._renew_leases()
        self._watch_runs()
        self._watch_side_jobs()
        writes = self._tasks.write_counter()
        store_changed, self._writes_seen = writes != self._writes_seen, writes
        if fleet.queued and (store_changed or fleet.has_acted or fleet.now.awake >= self._next_queue_look):
            self._watch_queue()
        self._do(fleet.tick())
        if fleet.wants_to_look(store_changed=store_changed):
            self._look()
        self._do(fleet.round_over())
        self._line.advance(all_at_once=fleet.stopping)

    def _renew_leases(self) -> None:
        # Use the wall clock, so that a renewal is due at once after the computer has slept.
        if time.time() >= self._next_renewal:
            self._next_renewal = time.time() + _RENEW_EVERY
            if config := self._config():
                self._fleet.step_limit = steps.limit(config)
            self._tasks.renew_leases(self._tasks.own_claims(list(self._fleet.runs)), LEASE)

    def _watch_runs(self) -> None:
        for task, run in list(self._fleet.runs.items()):
            if task in self._steps:
                if self._steps[task].has_ended():
                    self._step_ended(task)
            elif run.phase is RunPhase.WORKING:
                self._watch_agent(task)

    def _step_ended(self, task: str) -> None:
        answer = self._steps.pop(task).answer()
        if answer is None or "error" in answer:
            self._do(self._fleet.step_died(task, answer and answer["error"]["message"]))
            return
        result = steps.RESULTS.validate_python(answer)
        failures = self._tasks.attempts_spent(task) if result.outcome is Outcome.FAILED else 0
        self._do(self._fleet.step_ended(task, result, failures))

    def _watch_queue(self) -> None:
        fleet, session = self._fleet, self._session
        self._next_queue_look = fleet.now.awake + _QUEUE_LOOK_EVERY
        # Whether a base is known to fail depends on the hooks, which may have changed.
        session.configs.forget()
        red_base = cache(partial(queue_driver.red_base, session, session.repository()))
        for task, entry in self._tasks.entries_of(fleet.queued).items():
            red = red_base(entry.base) if entry.red_commit else None
            waits_on = red if red and red.commit == entry.red_commit else None
            is_repair = waits_on is not None and self._tasks.repaired_base(task) == entry.base
            self._do(fleet.queue_seen(task, entry.state, waits_on, is_repair=is_repair))
        if fleet.may_drive and queue_driver.needs_a_driver(session, self._tasks.own_project()):
            self._do(fleet.needs_driving())

    def _watch_side_jobs(self) -> None:
        if self._drive and self._drive.has_ended():
            answer, self._drive = self._drive.answer(), None
            fault = answer["error"]["message"] if isinstance(answer, dict) else None
            self._do(self._fleet.drive_ended(died=not isinstance(answer, list), fault=fault))
        if self._sync and self._sync.has_ended():
            answer, self._sync = self._sync.answer(), None
            # A sync that was refused, as when the remote cannot be reached, has merged nothing.
            synced = answer if isinstance(answer, list) else []
            merged = {each["task"]: each["commit"] for each in synced if each["status"] == Status.DONE}
            self._do(self._fleet.sync_ended(merged))

    def _adopt(self, orphan: FleetClaim) -> bool:
        # Its lease may be about to lapse.
        self._next_renewal = 0.0
        return self._tasks.adopt(orphan)

    def _take_for_shipping(self, task: str) -> bool:
        return self._tasks.take_for_shipping(task, LEASE)

    def _carry_out(self, action: Action) -> list[Action]:
        """What the store refuses for one task, as when a person has just changed it, concerns only that task."""
        try:
            return self._perform(action)
        except Refusal as refusal:
            match action:
                case messages.Take(candidate) | messages.CloseParent(candidate):
                    return self._fleet.passed_over(candidate.task, refusal.message)
                case messages.Retake(task):
                    return self._fleet.retake_refused(task, refusal.message)
                case messages.CheckActivity(task):
                    return self._fleet.activity_seen(task, 0.0)
                case messages.HandToPerson(task):
                    return [messages.LetGo(task, refusal.message)]
            return [Announce(News.WARNING, getattr(action, "task", ""), refusal.message)]

    def _perform(self, action: Action) -> list[Action]:
        fleet, session, tasks = self._fleet, self._session, self._tasks
        match action:
            case messages.BeginStep(task):
                self._steps[task] = self._line_up(action, urgent=fleet.is_urgent(action))
            case messages.TerminateStep(task, kill):
                self._steps[task].terminate(kill=kill)
            case messages.TerminateSideJobs(kill):
                for job in filter(None, (self._sync, self._drive)):
                    job.terminate(kill=kill)
            case messages.BeginDrive():
                self._drive = self._line_up("drive")
            case messages.BeginSync():
                self._sync = self._line_up("sync")
            case messages.CheckActivity(task):
                if workspace := session.state.for_task(task):
                    active = activity.last_activity(session, workspace)
                    return fleet.activity_seen(task, self._clock.awake_at(active))
            case messages.Take(candidate):
                failures = tasks.take(candidate.task, LEASE, selection.with_workspace(session))
                if failures is not None:
                    return fleet.taken(candidate, failures)
            case messages.Retake(task, delay):
                if why_not := tasks.retake(task, LEASE, reopen=True):
                    return fleet.retake_refused(task, why_not)
                fleet.retaken(task, tasks.attempts_spent(task), delay)
            case messages.CloseParent(candidate):
                if closed := tasks.close_parent(candidate.task, selection.with_workspace(session)):
                    return fleet.parent_closed(candidate, closed.reason)
            case messages.RecordAttempt(task, outcome, reason):
                tasks.record_attempt(task, outcome, reason)
            case messages.LetGo(task, reason):
                tasks.let_go(task, reason)
            case messages.HandToPerson(task):
                tasks.hand_to_person(task)
            case Announce():
                self._observer.announce(action)
            case _:
                assert_never(action)
        return []

    def _line_up(self, step: messages.BeginStep | steps.SideJob, *, urgent: bool = False) -> StepCall:
        environ = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
        environ["COMMISSION_DB"] = self._session.home.db
        words, folder = steps.words(self._options, step), self._session.repository().root
        return self._line.add(StepCall(words, folder, environ, urgent=urgent))
