"""The fleet's loop: keep the agents busy, and see each task through to its end."""

import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Protocol

from commission import core
from commission.core.history import attempts
from commission.core.history.attempts import Engagement, Outcome
from commission.core.model.enums import Status
from commission.core.workflow import questions
from commission.orchestrator.context.session import Session
from commission.orchestrator.fleet import runs, selection, steps
from commission.orchestrator.fleet.circuit_breaker import QUICK, Streak
from commission.orchestrator.fleet.options import Orders, Result, Step, Verb
from commission.orchestrator.fleet.runs import Command, Phase, Run
from commission.orchestrator.fleet.syncing import Syncing
from commission.orchestrator.supervision import leases
from commission.refusal import command
from commission.text import durations

_TICK = 0.02
# A hold or a lease can end with no write, so the frontier is looked at this often even if nothing has changed.
_LOOK_EVERY = 1.0
_AVOID_FOR = 60.0
_FIRST_PAUSE, _LONGEST_PAUSE = 15.0, 900.0
_MOST_DEATHS = 5
_PHASES: dict[Verb, Phase] = {"start": Phase.STARTING, "collect": Phase.COLLECTING, "ship": Phase.SHIPPING}


@dataclass
class Summary:
    landed: list[str] = field(default_factory=list)
    submitted: list[str] = field(default_factory=list)
    review: list[str] = field(default_factory=list)
    # Out of attempts, with a question in the inbox.
    asked: list[str] = field(default_factory=list)
    # Parents that were closed, and submitted tasks that were merged.
    finished: list[str] = field(default_factory=list)
    # Tasks that it could not start or see through, with the reason.
    left: dict[str, str] = field(default_factory=dict)
    failed_attempts: int = 0
    seconds: float = 0.0
    # Why it could not go on, and a command that helps.
    paused: str | None = None
    hint: str | None = None
    stopped: bool = False


class Audience(Protocol):
    def news(self, task: str, what: str, detail: str = "") -> None: ...

    def refresh(self, fleet: "Fleet") -> None: ...


class Fleet:
    def __init__(self, session: Session, orders: Orders, audience: Audience) -> None:
        self.session, self.orders, self.audience = session, orders, audience
        self.summary = Summary()
        self.runs: dict[str, Run] = {}
        # Counted up by signals: at 1 it drains, and from 2 it stops.
        self.interrupts = 0
        self._streak = Streak()
        self._taken: set[str] = set()
        self._avoided: dict[str, float] = {}
        self._sync = Syncing(session, orders)
        self._data_version = -1
        self._next_look = self._next_renewal = self._resume_at = self._pause = 0.0
        self._announced = 0

    @property
    def draining(self) -> bool:
        late = self.orders.until is not None and time.time() >= self.orders.until
        return bool(self.interrupts or late or (self.summary.paused and not self.orders.wait))

    def work(self) -> Summary:
        started = time.monotonic()
        while self._tick():
            self.audience.refresh(self)
            time.sleep(_TICK)
        self.summary.seconds, self.summary.stopped = time.monotonic() - started, self.interrupts > 1
        return self.summary

    def _tick(self) -> bool:
        """Whether there is reason to go on."""
        if self.interrupts > self._announced:
            self._announced = self.interrupts
            told = "agents finish, and none starts. Ctrl-C again stops them" if self.interrupts == 1 else ""
            self.audience.news("", "draining" if told else "stopping", told)
        self._renew()
        for run in list(self.runs.values()):
            self._advance(run)
        self._judge_streak()
        (version,) = self.session.store.row("PRAGMA data_version")
        looked = version != self._data_version or time.monotonic() >= self._next_look or not self.runs
        if looked and not self.draining:
            self._data_version, self._next_look = version, time.monotonic() + _LOOK_EVERY
            self._look()
        self._hand_over_spent()
        self._keep_in_sync()
        busy = bool(self.runs or self._sync.command)
        if not busy and self.orders.wait and not self.draining and not self._satisfied():
            time.sleep(5 * _TICK)
            return True
        return busy or (self._next_look == 0.0 and not self.draining)

    def _renew(self) -> None:
        if time.time() >= self._next_renewal:
            self._next_renewal = time.time() + leases.LEASE / 6
            with self.session.store.write():
                for each in self._ours(list(self.runs)):
                    core.renew(self.session, each.task, each.claim, leases.LEASE)

    def _ours(self, tasks: list[str]) -> list[Engagement]:
        found = attempts.engagements(self.session, tasks).values()
        return [each for each in found if each.session == self.session.actor.session]

    def _advance(self, run: Run) -> None:
        if run.command:
            if run.command.ended:
                self._heed(run)
            elif self.interrupts > 1 and run.phase is not Phase.COLLECTING:
                run.command.process.terminate()
        elif run.phase is Phase.WORKING:
            self._attend(run)
        elif run.phase is Phase.RESTING and self.draining:
            self._let_go(run, "the fleet has ended")
        elif run.phase is Phase.RESTING and time.time() >= run.due and self._has_room():
            self._begin(run, "start")

    def _attend(self, run: Run) -> None:
        workspace, orders, now = self.session.state.for_task(run.task), self.orders, time.time()
        run.lasted = now - run.since
        if not (workspace and workspace.agent and workspace.agent.alive):
            self._begin(run, "collect")
            return
        if run.lasted > QUICK and not run.vouched:
            run.vouched = True
            self._healthy()
        if orders.stall and now - max(run.since, run.active) > orders.stall:
            run.active = runs.last_activity(self.session, workspace)
        if self.interrupts > 1:
            self._begin(run, "collect", steps.HALTED)
        elif orders.timeout and run.lasted > orders.timeout:
            self._begin(run, "collect", f"timed out after {durations.spell(orders.timeout)}")
        elif orders.stall and now - max(run.since, run.active) > orders.stall:
            self._begin(
                run, "collect", f"stalled: it showed no sign of life for {durations.spell(orders.stall)}"
            )

    def _begin(self, run: Run, verb: Verb, stop: str | None = None) -> None:
        run.command = Command(self.session, Step(self.orders, verb, run.task, stop))
        run.enter(_PHASES[verb])
        self._next_look = 0.0

    def _heed(self, run: Run) -> None:
        assert run.command
        step = run.command.step
        answer, run.command, self._next_look = run.command.answer(), None, 0.0
        if answer and "outcome" in answer:
            run.deaths = 0
            self._conclude(run, Result(**answer | {"outcome": Outcome(answer["outcome"])}))
        elif self.interrupts > 1 and run.phase is Phase.STARTING:
            # Its agent may have started all the same.
            self._begin(run, "collect", steps.HALTED)
        elif self.interrupts > 1 and run.phase is Phase.SHIPPING:
            self._let_go(run, "the fleet was stopped")
        elif run.deaths < _MOST_DEATHS:
            # Its worker was killed, as happens when someone kills the daemon by name.
            run.deaths += 1
            run.command = Command(self.session, step)
        else:
            fault = answer["error"]["message"] if answer else "it died"
            reason = f"commission's own step failed again and again while {run.phase}: {fault}"
            self._conclude(run, Result(Outcome.DROPPED, reason, command("doctor"), outage=True))

    def _conclude(self, run: Run, result: Result) -> None:
        match result.outcome:
            case Outcome.STARTED:
                run.enter(Phase.WORKING)
                run.vouched = run.adopted = False
                self.audience.news(
                    run.task, "started" if run.attempt == 1 else f"attempt {run.attempt}", run.title
                )
            case Outcome.WORKED:
                self._healthy()
                if self.orders.ship and self.interrupts < 2:
                    self._begin(run, "ship")
                elif self.orders.ship:
                    self._let_go(run, "the fleet was stopped")
                else:
                    self._conclude(run, Result(Outcome.REVIEW))
            case Outcome.LANDED | Outcome.SUBMITTED | Outcome.REVIEW:
                attempts.record(self.session, run.task, result.outcome, result.reason or None)
                self._let_go(run)
                self._avoided.clear()
                self._sync.owed |= result.outcome is Outcome.SUBMITTED
                if self.orders.wait and result.outcome is not Outcome.REVIEW:
                    self.summary.paused = self.summary.hint = None
                self._tell(run.task, result.outcome, result.reason)
            case Outcome.FAILED if self.interrupts < 2 and not (run.adopted and leases.GONE in result.reason):
                self._fail(run, result)
            case Outcome.FAILED:
                run.adopted = False
                self._rest(run, 0.0)
            case _:
                # Work that could not be shipped stays marked as waiting for that.
                if run.phase is not Phase.SHIPPING:
                    attempts.record(self.session, run.task, Outcome.DROPPED, result.reason)
                self._let_go(run, result.reason)
                if result.avoid:
                    self._avoided[run.task] = time.monotonic() + _AVOID_FOR
                if result.outage:
                    self._suspend(result.reason, result.hint or command("workspace", "logs", run.task))
                else:
                    self.audience.news(run.task, "left", result.reason)

    def _fail(self, run: Run, result: Result) -> None:
        attempts.record(self.session, run.task, Outcome.FAILED, result.reason)
        self.summary.failed_attempts += 1
        self.audience.news(run.task, "failed", result.reason)
        failures = len(attempts.failures(self.session, run.task))
        quick = result.idle and (run.phase is Phase.STARTING or run.lasted < QUICK)
        if run.phase is not Phase.SHIPPING:
            self._streak.failed(run.task, quick=quick, failures=failures)
        self._rest(run, 2.0 ** (failures - 1))

    def _rest(self, run: Run, seconds: float) -> None:
        """Between attempts the task is in progress, and still the fleet's."""
        if why_not := steps.retake(self.session, run.task, reopen=True):
            self._let_go(run, why_not)
            return
        run.attempt = len(attempts.failures(self.session, run.task)) + 1
        run.enter(Phase.SPENT if run.attempt > attempts.MOST else Phase.RESTING)
        run.due = time.time() + seconds

    def _let_go(self, run: Run, reason: str | None = None) -> None:
        del self.runs[run.task]
        for each in self._ours([run.task]):
            core.end_claim(self.session, run.task, each.claim, reason and reason.partition("\n")[0][:500])
        if reason:
            self.summary.left[run.task] = reason
        self._next_look = 0.0

    def _tell(self, task: str, what: str, detail: str = "") -> None:
        """`what` names a list of the summary. A task stands only in the one that it reached last."""
        self.summary.left.pop(task, None)
        for name, tasks in vars(self.summary).items():
            if isinstance(tasks, list):
                tasks[:] = [each for each in tasks if each != task] + ([task] if name == what else [])
        self.audience.news(task, what, detail)

    def _healthy(self) -> None:
        self._streak.clear()
        if self.orders.wait:
            self.summary.paused = self.summary.hint = None
            self._pause = 0.0

    def _unproven(self) -> bool:
        """Whether a run is under way that may yet show that agents can work."""
        young = (Phase.STARTING, Phase.WORKING, Phase.COLLECTING)
        return any(run.phase in young and not run.vouched for run in self.runs.values())

    def _judge_streak(self) -> None:
        if self._streak.proven and not self._unproven():
            last = self._streak.tasks[-1]
            told = f"{len(self._streak.tasks)} runs in a row failed at once, on several tasks"
            reason = "".join(attempts.failures(self.session, last)[-1:])
            self._suspend(
                f"{told}. A usage limit, or a lost login, looks like that. {reason}",
                command("workspace", "logs", last),
            )

    def _suspend(self, reason: str, hint: str) -> None:
        """Stop starting agents, and give back the attempts that the outage has cost."""
        for task in self._streak.tasks:
            attempts.record(self.session, task, Outcome.EXCUSED, "An outage, and not the task's fault")
            self.summary.failed_attempts -= 1
        for run in [run for run in self.runs.values() if run.task in self._streak.tasks and not run.command]:
            if run.phase is not Phase.WORKING:
                self._rest(run, 0.0)
        self._streak.clear()
        if time.monotonic() >= self._resume_at or not self.summary.paused:
            self._pause = min(_LONGEST_PAUSE, 2 * self._pause or _FIRST_PAUSE)
            self._resume_at = time.monotonic() + self._pause
            again = f"\nIt tries again in {durations.spell(self._pause)}" if self.orders.wait else ""
            self.summary.paused, self.summary.hint = reason, hint
            self.audience.news("", "paused", reason + again)

    def _hand_over_spent(self) -> None:
        spent = [run for run in self.runs.values() if run.phase is Phase.SPENT]
        undecided = self._unproven() or (self._streak.spread and len(spent) < len(self.runs))
        for run in spent:
            if run.task in self._streak.tasks and (undecided or self._streak.proven):
                continue
            with self.session.store.write():
                if not core.show(self.session, run.task).status.finished:
                    questions.ask(self.session, run.task, attempts.question(self.session, run.task))
                self._let_go(run)
            self._streak.tasks = [task for task in self._streak.tasks if task != run.task]
            self._tell(run.task, "asked", "it is in the inbox")

    def _has_room(self) -> bool:
        phases = Counter(run.phase for run in self.runs.values())
        if time.monotonic() < self._resume_at and self.summary.paused:
            return False
        if (self._streak.suspicious or self.summary.paused) and self._unproven():
            return False
        # Work that piles up ahead of a slow landing only grows stale.
        backlog = phases[Phase.COLLECTING] + phases[Phase.SHIPPING] >= 2 * self.orders.agents
        return phases[Phase.STARTING] + phases[Phase.WORKING] < self.orders.agents and not backlog

    def _satisfied(self) -> bool:
        return self.orders.max_tasks is not None and len(self._taken) >= self.orders.max_tasks

    def _look(self) -> None:
        session, orders = self.session, self.orders
        for found in selection.orphans(session, orders):
            self._resume(found)
        self._avoided = {task: end for task, end in self._avoided.items() if end > time.monotonic()}
        paused = self.summary.paused and time.monotonic() < self._resume_at
        for task in (
            selection.shippable(session, orders, {*self.runs, *self._avoided})
            if orders.ship and not paused
            else ()
        ):
            self.runs[task.id] = Run(task.id, task.title)
            self._begin(self.runs[task.id], "ship")
        for each in (
            selection.candidates(session, orders, {*self.runs, *self._avoided}) if self._has_room() else ()
        ):
            task = each.task
            if each.is_parent:
                why_not = selection.close_parent(session, task)
                if core.show(session, task.id).status is not Status.OPEN:
                    self._tell(task.id, "review" if why_not else "finished", why_not or task.title)
                    self._next_look = 0.0
            elif each.lacks:
                self.summary.left[task.id] = each.lacks
                self._avoided[task.id] = time.monotonic() + _AVOID_FOR
            elif (task.id in self._taken or not self._satisfied()) and selection.take(session, task):
                self._taken.add(task.id)
                self.runs[task.id] = run = Run(task.id, task.title)
                self._rest(run, 0.0)
                if task.id in self.runs and run.phase is Phase.RESTING:
                    self._begin(run, "start")
                if not self._has_room():
                    break

    def _resume(self, found: Engagement) -> None:
        task = core.show(self.session, found.task)
        self.runs[task.id] = run = Run(task.id, task.title, adopted=True)
        self._next_renewal = 0.0
        self.audience.news(task.id, "resumed", task.title)
        run.attempt = len(attempts.failures(self.session, task.id)) + 1
        if found.outcome == Outcome.STARTED:
            run.enter(Phase.WORKING)
        elif found.outcome == Outcome.WORKED and task.status is Status.REVIEW:
            self._conclude(run, Result(Outcome.WORKED))
        elif task.status is Status.REVIEW and found.outcome != Outcome.FAILED:
            self._let_go(run)
        else:
            self._rest(run, 0.0)

    def _keep_in_sync(self) -> None:
        if (merged := self._sync.finished()) is not None:
            for task, commit in merged.items():
                if task not in self.summary.finished:
                    self._tell(task, "finished", f"merged as {commit[:10]}")
                    self._avoided.clear()
            self._next_look = 0.0
        if not self.interrupts:
            self._sync.start_if_due(fleet_goes_on=bool(self.runs or self.orders.wait))
