"""What a fleet does next, as a state machine that does no I/O and reads no clock.

Each public method takes one fact, and returns the actions that follow from it. The driver carries those out in
order, and passes each answer back at once. The driver is `engine`, or `dry_run` for a simulation.
"""

from collections.abc import Mapping

from commission.core.model import globs
from commission.core.model.enums import Status
from commission.core.model.fleets import MOST_ATTEMPTS, Outcome, RedBase
from commission.core.model.shipping import QueueState
from commission.orchestrator.fleet.circuit_breaker import QUICK
from commission.orchestrator.fleet.fleet_state import FleetState
from commission.orchestrator.fleet.messages import (
    Action,
    Announce,
    BeginDrive,
    BeginStep,
    BeginSync,
    Candidate,
    CheckActivity,
    CloseParent,
    HandToPerson,
    LetGo,
    News,
    RecordAttempt,
    RepairState,
    Retake,
    StepResult,
    Take,
    TerminateSideJobs,
    TerminateStep,
    Verb,
)
from commission.orchestrator.fleet.progress import Run, RunPhase
from commission.refusal import command, task_command
from commission.text import durations
from commission.workspace.state.exits import Cause, Exit

# A hold or a lease can end with no write, so the frontier is looked at this often even if nothing has changed.
_LOOK_EVERY = 1.0
_AVOID_FOR = 60.0
_MOST_DEATHS = 5
# Seconds that a step gets to end after it was terminated, and that stopping an agent may take.
_GRACE, _HALTING = 6.0, 20.0
_PHASES = {
    Verb.START: RunPhase.STARTING,
    Verb.COLLECT: RunPhase.COLLECTING,
    Verb.SHIP: RunPhase.SHIPPING,
    Verb.CONCLUDE: RunPhase.SHIPPING,
}
_SHIPPED = {Outcome.LANDED: News.LANDED, Outcome.SUBMITTED: News.SUBMITTED, Outcome.REVIEW: News.REVIEW}
_HALTED = Exit(Cause.STOPPED_WITH_FLEET)


class FleetMachine(FleetState):
    # Time and signals

    def interrupted(self, count: int) -> list[Action]:
        """Drain or stop the fleet. `count` is one for each Ctrl-C so far, plus two for each other signal."""
        if count == self._interrupts:
            return []
        if not self.stopping:
            self._stopped_at = self.now.awake
        self._interrupts, self.summary.stopped = count, count > 1
        if self.stopping:
            return [Announce(News.STOPPING)]
        return [Announce(News.DRAINING, detail="agents finish, and none starts. Ctrl-C again stops them")]

    def tick(self) -> list[Action]:
        """Act on the time that has passed.

        In each round the driver calls this after it has reported on steps and agents, and before it looks for
        work.
        """
        actions: list[Action] = []
        for run in list(self.runs.values()):
            if run.step:
                actions += self._terminate_if_due(run, run.step)
            elif run.phase is RunPhase.QUEUED:
                actions += self._leave_queue_if_due(run)
            elif run.phase is RunPhase.RESTING and self.draining:
                actions += self._let_go(run, "the fleet has ended")
            elif run.phase is RunPhase.RESTING and self.now.awake >= run.due and self._may_start(run.task):
                actions += self._begin(run, Verb.START)
        if self.stopping and self._side_jobs.running:
            actions.append(TerminateSideJobs(kill=self.now.awake >= self._stopped_at + _GRACE))
        if self._streak.proven and not self._awaits_proof():
            task, reason = self._streak.failures[-1]
            symptom = f"{len(self._streak.failures)} runs in a row failed at once, on several tasks"
            why = f"{symptom}. A usage limit, or a lost login, looks like that. {reason}"
            actions += self._pause(why, task_command("workspace logs", task))
        return actions

    def round_over(self) -> list[Action]:
        """End a round, once all that could start has started: hand spent tasks to a person, and sync if due."""
        actions = self._hand_over_spent() + self._sync_if_due()
        suspects = self._suspects
        # With too few tasks to tell, a fleet that has shipped nothing says what has stopped it.
        if self.finished and suspects.in_a_row and not suspects.any_shipped and not self.draining:
            actions += self._pause(*next(iter(suspects.in_a_row.values())))
        return actions

    # Finding work

    def looking(self) -> None:
        """Note that the driver is beginning to look for work."""
        self.has_acted, self._next_look = False, self.now.awake + _LOOK_EVERY
        self._avoided = {task: until for task, until in self._avoided.items() if until > self.now.awake}

    def adopted(
        self, task: str, title: str, status: Status, outcome: Outcome | None, failures: int
    ) -> list[Action]:
        """Resume a task taken over from a fleet that died. `outcome` is how far its latest attempt got."""
        run = self._add_run(task, title)
        run.adopted, run.attempt = True, failures + 1
        resumed: list[Action] = [Announce(News.RESUMED, task, title)]
        if outcome is Outcome.STARTED:
            self._enter(run, RunPhase.WORKING)
            return resumed
        if status is Status.REVIEW and outcome is Outcome.WORKED:
            return resumed + self._worked(run)
        if status is Status.REVIEW and outcome is not Outcome.FAILED:
            return resumed + self._let_go(run)
        return [*resumed, Retake(task, 0.0)]

    def taken_for_shipping(self, task: str, title: str) -> list[Action]:
        return self._begin(self._add_run(task, title), Verb.SHIP)

    def globs_in_use(self, busy: list[str]) -> None:
        """Record the `touches` of all work under way, whoever does it. Call this before offering tasks."""
        self._busy_globs = [*busy, *(glob for run in self.runs.values() for glob in run.touches)]

    def offered(self, candidate: Candidate) -> list[Action]:
        """Decide what to do with a ready task. The driver offers tasks best first."""
        if candidate.obstacle:
            return self.passed_over(candidate.task, candidate.obstacle)
        if candidate.is_parent:
            return [CloseParent(candidate)]
        if not self._may_start(candidate.task):
            return []
        if self._reached_max_tasks() and candidate.task not in self._taken:
            return []
        if globs.overlap(candidate.touches, self._busy_globs):
            return []
        return [Take(candidate)]

    def passed_over(self, task: str, reason: str) -> list[Action]:
        """Note that a ready task cannot be taken. It is offered again after a while."""
        self.summary.left[task] = reason
        self._avoid(task)
        return []

    def taken(self, candidate: Candidate, failures: int) -> list[Action]:
        if candidate.task != self._repair:
            self._taken.add(candidate.task)
        self._busy_globs += candidate.touches
        run = self._add_run(candidate.task, candidate.title)
        run.touches = candidate.touches
        self.retaken(run.task, failures, 0.0)
        return self._begin(run, Verb.START) if run.phase is RunPhase.RESTING else []

    def parent_closed(self, candidate: Candidate, why_in_review: str | None) -> list[Action]:
        self.has_acted = True
        news = News.REVIEW if why_in_review else News.FINISHED
        return self._report(candidate.task, news, why_in_review or candidate.title)

    # Between attempts, a task stays in progress and the fleet keeps its claim

    def retaken(self, task: str, failures: int, delay: float) -> None:
        run = self.runs[task]
        run.attempt, run.due = failures + 1, self.now.awake + delay
        self._enter(run, RunPhase.SPENT if failures >= MOST_ATTEMPTS else RunPhase.RESTING)

    def retake_refused(self, task: str, reason: str) -> list[Action]:
        return self._let_go(self.runs[task], reason)

    # Agents

    def agent_seen(self, task: str, *, alive: bool) -> list[Action]:
        run, timeout = self.runs[task], self.options.timeout
        run.lasted = self.now.awake - run.began
        if not alive:
            return self._begin(run, Verb.COLLECT)
        if run.lasted > QUICK and not run.proved_healthy:
            run.proved_healthy = True
            self._agents_can_work()
        if self.stopping:
            return self._begin(run, Verb.COLLECT, _HALTED)
        if timeout and run.lasted > timeout:
            return self._begin(run, Verb.COLLECT, Exit(Cause.TIMED_OUT, durations.spell(timeout)))
        return [CheckActivity(task)] if self._seems_stalled(run) else []

    def activity_seen(self, task: str, at: float) -> list[Action]:
        run = self.runs[task]
        run.active = at
        if not self._seems_stalled(run):
            return []
        return self._begin(run, Verb.COLLECT, Exit(Cause.STALLED, durations.spell(self.options.stall)))

    # The merge queue

    def queue_seen(
        self, task: str, state: QueueState, red: RedBase | None, *, is_repair: bool
    ) -> list[Action]:
        """Act on the state of a queued task's entry. `red` is the red base that it waits on, if it does."""
        run = self.runs[task]
        if state is QueueState.LANDED and self.stopping:
            return self._shipped(run, StepResult(Outcome.LANDED))
        # That the base still fails is the repair's own failure.
        if (state.ended or (red and is_repair)) and not self.stopping:
            run.red = None
            return self._begin(run, Verb.CONCLUDE)
        self.has_acted |= red != run.red
        run.red = red
        return []

    def repair_seen(self, repair: Candidate, state: RepairState) -> list[Action]:
        """Work first on the task that is to repair the red base, whatever the fleet's bounds are."""
        red, actions = self.red_base, list[Action]()
        assert red
        if repair.task != self._repair:
            self._repair = repair.task
            actions.append(Announce(News.RED_BASE, repair.task, f"{repair.title}\n{red.failure}"))
        if repair.task in self.runs or state is RepairState.UNDER_WAY:
            return actions
        if state is RepairState.READY and repair.task not in self.passes_over():
            return [*actions, Take(repair)] if self.has_room else actions
        if self.options.wait:
            return actions
        why = f"The base fails its own checks, and {repair.task} has not repaired it. {red.failure}"
        return actions + self._pause(why, task_command("show", repair.task))

    def needs_driving(self) -> list[Action]:
        self._side_jobs.driving = True
        return [BeginDrive()]

    def drive_ended(self, *, died: bool, fault: str | None = None) -> list[Action]:
        self.has_acted = True
        if not self._side_jobs.drive_ended(died=died and not self.stopping):
            return []
        reason = f"commission's own step failed again and again while landing: {fault or 'it died'}"
        result = StepResult(Outcome.DROPPED, reason, command("doctor"), outage=True)
        return [action for task in self.queued for action in self._dropped(self.runs[task], result)]

    # Steps

    def step_ended(self, task: str, result: StepResult, failures: int) -> list[Action]:
        """Act on a step's result. `failures` is how many of the task's attempts were spent before this one."""
        run = self.runs[task]
        run.step, run.deaths, self.has_acted = None, 0, True
        if result.outcome is Outcome.STARTED:
            self._enter(run, RunPhase.WORKING)
            run.proved_healthy = run.adopted = False
            return [Announce(News.STARTED, task, run.title, run.attempt)]
        if result.outcome is Outcome.WORKED:
            return self._worked(run)
        if result.outcome is Outcome.QUEUED:
            self._enter(run, RunPhase.QUEUED)
            return []
        if result.outcome is Outcome.OUTDATED:
            return [Announce(News.AGAIN, task, result.reason), Retake(task, 0.0)]
        if result.outcome in _SHIPPED:
            return self._shipped(run, result)
        if result.outcome is Outcome.FAILED:
            return self._failed(run, result, failures + 1)
        return self._dropped(run, result)

    def step_died(self, task: str, fault: str | None) -> list[Action]:
        """Handle a step whose process gave no result. `fault` is the error that it printed, if any."""
        run = self.runs[task]
        step, run.step, self.has_acted = run.step, None, True
        if self.stopping and run.phase is not RunPhase.SHIPPING and step and step.stop != _HALTED:
            # Its agent may have started, or may not have been stopped yet.
            return self._begin(run, Verb.COLLECT, _HALTED)
        overdue = self.now.awake >= run.deadline
        if self.stopping and (overdue or run.phase is RunPhase.SHIPPING):
            return self._let_go(run, "the fleet was stopped")
        if step and run.deaths < _MOST_DEATHS and not overdue:
            # Repeat the step. Its worker may have been killed, as happens when someone kills the daemon by
            # name.
            run.step, run.deaths = step, run.deaths + 1
            return [step]
        what = "ran out of time" if overdue else "failed again and again"
        reason = f"commission's own step {what} while {run.phase}: {fault or 'it was ended'}"
        return self._dropped(run, StepResult(Outcome.DROPPED, reason, command("doctor"), maybe_outage=True))

    def sync_ended(self, merged: Mapping[str, str]) -> list[Action]:
        """Report the tasks that a sync has finished. `merged` maps each to its merge commit."""
        self._side_jobs.syncing, self.has_acted = False, True
        actions: list[Action] = []
        for task, commit in merged.items():
            if task not in self.summary.finished:
                actions += self._report(task, News.FINISHED, f"merged as {commit[:10]}")
                self._avoided.clear()
                self._suspects.give_another_try()
        return actions

    def _worked(self, run: Run) -> list[Action]:
        self._agents_can_work()
        if self.options.ship is None:
            return self._shipped(run, StepResult(Outcome.REVIEW))
        return self._let_go(run, "the fleet was stopped") if self.stopping else self._begin(run, Verb.SHIP)

    def _shipped(self, run: Run, result: StepResult) -> list[Action]:
        # The tasks that were being avoided may have been waiting for just this work.
        self._avoided.clear()
        self._side_jobs.sync_owed |= result.outcome is Outcome.SUBMITTED
        if result.outcome is not Outcome.REVIEW or self.options.ship is None:
            self._suspects.shipped()
        if self.options.wait and result.outcome is not Outcome.REVIEW:
            self.summary.paused = self.summary.hint = None
        return [
            RecordAttempt(run.task, result.outcome, result.reason or None),
            *self._let_go(run),
            *self._report(run.task, _SHIPPED[result.outcome], result.reason),
        ]

    def _failed(self, run: Run, result: StepResult, attempts_spent: int) -> list[Action]:
        ended_with_the_machine = run.adopted and result.exit == Exit(Cause.GONE)
        if self.stopping or ended_with_the_machine:
            run.adopted = False
            return [Retake(run.task, 0.0)]
        self.summary.failed_attempts += 1
        if run.phase is not RunPhase.SHIPPING:
            quick = result.idle and (run.phase is RunPhase.STARTING or run.lasted < QUICK)
            self._streak.add(run.task, result.reason, quick=quick, attempts_spent=attempts_spent)
        return [
            RecordAttempt(run.task, Outcome.FAILED, result.reason),
            Announce(News.FAILED, run.task, result.reason),
            Retake(run.task, 2.0 ** (attempts_spent - 1)),
        ]

    def _dropped(self, run: Run, result: StepResult) -> list[Action]:
        actions: list[Action] = []
        # After a failure to ship, record no outcome, so that the work stays marked as waiting to be shipped.
        if run.phase not in (RunPhase.SHIPPING, RunPhase.QUEUED):
            actions.append(RecordAttempt(run.task, Outcome.DROPPED, result.reason))
        actions += self._let_go(run, result.reason)
        if result.avoid:
            self._avoid(run.task)
        hint = result.hint or task_command("workspace logs", run.task)
        if result.maybe_outage:
            self._suspects.add(run.task, result.reason, hint, self.now.awake)
        if result.outage or (result.maybe_outage and self._suspects.proven):
            return actions + self._pause(result.reason, hint)
        return [*actions, Announce(News.LEFT, run.task, result.reason)]

    def _pause(self, reason: str, hint: str) -> list[Action]:
        """Stop starting agents, and give back the attempts that the outage has cost."""
        excused = self._streak.tasks
        self._streak.clear()
        self.summary.failed_attempts -= len(excused)
        why = "An outage, and not the task's fault"
        actions: list[Action] = [RecordAttempt(task, Outcome.EXCUSED, why) for task in excused]
        waiting = (run for run in self.runs.values() if run.phase in (RunPhase.RESTING, RunPhase.SPENT))
        actions += [Retake(run.task, 0.0) for run in waiting if run.task in excused]
        if not self._pausing():
            self._backoff.begin(self.now.awake)
            self.summary.paused, self.summary.hint = reason, hint
            again = (
                f"\nIt tries again in {durations.spell(self._backoff.seconds)}" if self.options.wait else ""
            )
            actions.append(Announce(News.PAUSED, detail=reason + again))
        return actions

    def _hand_over_spent(self) -> list[Action]:
        spent = [run for run in self.runs.values() if run.phase is RunPhase.SPENT]
        others_still_try = self._streak.spread and len(spent) < len(self.runs)
        may_be_an_outage = self._awaits_proof() or others_still_try or self._streak.proven
        actions: list[Action] = []
        for run in spent:
            if not (may_be_an_outage and run.task in self._streak.tasks):
                del self.runs[run.task]
                self._streak.forget(run.task)
                self.has_acted = True
                actions += [HandToPerson(run.task), *self._report(run.task, News.ASKED, "it is in the inbox")]
        return actions

    def _sync_if_due(self) -> list[Action]:
        if self.options.ship != "submit" or self._interrupts:
            return []
        goes_on = bool(self.runs or self.options.wait)
        return [BeginSync()] if self._side_jobs.begin_sync(self.now.awake, fleet_goes_on=goes_on) else []

    def _terminate_if_due(self, run: Run, step: BeginStep) -> list[Action]:
        if self.stopping and step.stop != _HALTED:
            run.deadline = min(run.deadline, self.now.awake)
        overdue = self.now.awake - run.deadline
        return [TerminateStep(run.task, kill=overdue >= _GRACE)] if overdue >= 0 else []

    def _leave_queue_if_due(self, run: Run) -> list[Action]:
        """Take work out of the queue if the fleet stops, or ends before the work's red base is repaired."""
        if self._side_jobs.driving:
            return []
        if self.stopping:
            return self._let_go(run, "the fleet was stopped")
        if run.red and self.draining and self._repair not in self.runs:
            return self._let_go(run, "its base fails its own checks")
        return []

    def _add_run(self, task: str, title: str) -> Run:
        self.runs[task] = Run(task, title, since=self.now.wall, began=self.now.awake)
        return self.runs[task]

    def _enter(self, run: Run, phase: RunPhase) -> None:
        run.phase, run.since, run.began = phase, self.now.wall, self.now.awake

    def _begin(self, run: Run, verb: Verb, stop: Exit | None = None) -> list[Action]:
        run.step, self.has_acted = BeginStep(run.task, verb, stop), True
        run.deadline = self.now.awake + (_HALTING if stop == _HALTED else self.step_limit)
        self._enter(run, _PHASES[verb])
        return [run.step]

    def _let_go(self, run: Run, reason: str | None = None) -> list[Action]:
        del self.runs[run.task]
        self.has_acted = True
        if reason:
            self.summary.left[run.task] = reason
        return [LetGo(run.task, reason)]

    def _report(self, task: str, news: News, detail: str) -> list[Action]:
        self.summary.file_under(task, news)
        return [Announce(news, task, detail)]

    def _avoid(self, task: str) -> None:
        self._avoided[task] = self.now.awake + _AVOID_FOR

    def _agents_can_work(self) -> None:
        self._streak.clear()
        if self.options.wait:
            self.summary.paused = self.summary.hint = None
            self._backoff.reset()
