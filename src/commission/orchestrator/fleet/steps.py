"""The steps of an attempt: start the agent, collect what it did, and ship that. Each can be repeated."""

import hashlib
import re
import shlex
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from typing import Literal

from pydantic import TypeAdapter

from commission.core.model.fleets import Outcome, Sweep
from commission.core.model.records import Task
from commission.orchestrator.agents import run
from commission.orchestrator.agents.prompts import Program
from commission.orchestrator.context import lookup
from commission.orchestrator.context.session import Session
from commission.orchestrator.context.task_branch import TaskBranch
from commission.orchestrator.fleet import outcomes, shipping_steps
from commission.orchestrator.fleet.messages import BeginStep, StepResult, Verb
from commission.orchestrator.fleet.options import FleetOptions
from commission.orchestrator.lifecycle import blockers, cleanup
from commission.orchestrator.lifecycle.request import Handle, Request
from commission.orchestrator.shipping import land, sync
from commission.orchestrator.supervision import leases
from commission.refusal import Code, Refusal
from commission.text import json_output
from commission.text.wording import listed
from commission.workspace import plugins
from commission.workspace.config.schema import Hooks, WorkspaceConfig
from commission.workspace.git import lookups, patches
from commission.workspace.job import HookFailed, Job, log_path, quoted_tail
from commission.workspace.merge import authorship, autocommit
from commission.workspace.output import logfile
from commission.workspace.state import files
from commission.workspace.state.exits import Cause, Exit
from commission.workspace.state.records import Workspace

RESULTS = TypeAdapter(StepResult)
SideJob = Literal["sync", "drive"]
# Seconds for all that a step does besides running hooks and waiting for git.
_OWN_WORK = 60.0
_MOST_NAMED = 50


@dataclass(frozen=True)
class StepRequest:
    """What the fleet passes to a step's process."""

    options: FleetOptions
    step: BeginStep | SideJob


def words(options: FleetOptions, step: BeginStep | SideJob) -> list[str]:
    """Return the arguments of the hidden command that runs `perform` for this step."""
    return ["fleet-step", json_output.compact(StepRequest(options, step))]


def limit(config: WorkspaceConfig) -> float:
    """The most seconds that a step may take: enough for each hook, and git, to use up its own deadline."""
    hooks = [hook for name in Hooks.model_fields for hook in config.hooks.named(name)]
    once = sum(hook.timeout or config.timeout for hook in hooks)
    once += sum(service.timeout for service in config.services.values() if service.autostart)
    # `submit` may verify the branch and its base, and do both again once the base has been merged in.
    return _OWN_WORK + 2 * config.timeout + 4 * (1 + config.queue.retries) * once


def perform(session: Session, request: StepRequest) -> StepResult | list[sync.Synced]:
    options, step = request.options, request.step
    session.tasks.require_own_task(None, "act as a fleet for")
    session.act_as(options.actor)
    cleanup.before_command(session)
    if step == "sync":
        return sync.sync(session)
    if step == "drive":
        land.drive_all(session)
        return []
    try:
        match step.verb:
            case Verb.START:
                return _start(session, options, step.task)
            case Verb.COLLECT:
                return _collect(session, options, step)
            case Verb.SHIP:
                return shipping_steps.ship(session, options, step.task)
            case Verb.CONCLUDE:
                return shipping_steps.conclude(session, step.task)
    except Refusal as refusal:
        return outcomes.of_refusal(
            refusal, step.verb, refusal.hook if isinstance(refusal, HookFailed) else None
        )


def _start(session: Session, options: FleetOptions, task: str) -> StepResult:
    workspace, latest = session.state.for_task(task), session.tasks.fleet_claims([task]).get(task)
    agent = workspace.agent if workspace else None
    # An earlier run of this step may have died after its agent had started.
    if agent and agent.process and latest and agent.claim == latest.claim:
        return StepResult(Outcome.STARTED)
    if why_not := session.tasks.retake(task, leases.LEASE, reopen=True):
        return StepResult(Outcome.DROPPED, why_not)

    program = Program(options.agent, options.argv)

    def before_launch(handle: Handle) -> None:
        job = handle.job
        uncommitted = authorship.note_start(job)
        sweep = None
        if missing := blockers.behind(session, job):
            # What an earlier run left has to be committed, or git would not merge.
            with suppress(Refusal):
                sweep = _sweep(session, options, job)
            blockers.catch_up(session, job, missing, from_remote=options.from_remote)
            uncommitted = authorship.uncommitted(job.workspace)
        job.update(ending="")
        digest = _digest(job.workspace, uncommitted)
        session.tasks.record_attempt(
            task,
            Outcome.STARTED,
            workspace_digest=digest,
            sweep=sweep,
            agent=program.name,
            ship=options.ship or "review",
        )

    request = Request(task, from_remote=options.from_remote, catch_up=False)
    try:
        run.for_fleet(session, request, program, before_launch)
    except HookFailed as refusal:
        if _has_changes(lookup.branch(session, session.tasks.show(task))):
            raise
        # The hook has failed on the base as it is.
        return StepResult(Outcome.DROPPED, refusal.message, refusal.hint, maybe_outage=True)
    return StepResult(Outcome.STARTED)


def _collect(session: Session, options: FleetOptions, step: BeginStep) -> StepResult:
    ending, workspace = _end_agent(session, step)
    sweep = None
    try:
        task = session.tasks.show(step.task)
        if result := _taken_out_of_our_hands(session, step, task, ending):
            return result
        gave_up = ending.cause is Cause.EXITED and shipping_steps.met_a_red_base(session, task)
        if (ending.succeeded or gave_up) and lookup.branch(session, task):
            if workspace:
                with session.state.lock(workspace.id):
                    sweep = _sweep(session, options, session.job(lookup.usable(session, task.id)))
            if _has_changes(lookup.branch(session, task)):
                outcome = session.tasks.record_work(task.id, sweep or Sweep())
                return StepResult(outcome, shipping_steps.OUTDATED if outcome is Outcome.OUTDATED else "")
        return _naming_left_out(_failure(session, options, task.id, ending, workspace), sweep)
    finally:
        if workspace and workspace.intact:
            authorship.note_end(session.job(workspace), is_clean=sweep == Sweep())


def _taken_out_of_our_hands(session: Session, step: BeginStep, task: Task, ending: Exit) -> StepResult | None:
    """The result of a run whose task has landed, is no longer the fleet's, or was stopped on purpose."""
    if task.merged:
        return StepResult(Outcome.LANDED, "its agent landed it")
    if why_not := session.tasks.retake(task.id, leases.LEASE):
        return StepResult(Outcome.DROPPED, why_not)
    if ending.stopped or (step.stop and step.stop.stopped):
        return StepResult(Outcome.DROPPED, f"its agent {ending if ending.stopped else step.stop}", avoid=True)
    return None


def _naming_left_out(failure: StepResult, sweep: Sweep | None) -> StepResult:
    if not (sweep and sweep.left_out):
        return failure
    names = listed(sweep.left_out, _MOST_NAMED)
    return replace(
        failure, reason=f"{failure.reason}\nNot committed for it, as they were there before: {names}"
    )


def _sweep(session: Session, options: FleetOptions, job: Job) -> Sweep:
    """Commit the agent's own uncommitted work. The caller holds the workspace's lock."""
    workspace = job.workspace
    task = session.tasks.show(workspace.task)
    work = lookup.branch(session, task)
    if work is None or lookups.target(workspace.admin, "HEAD") not in (None, f"refs/heads/{work.branch}"):
        message = f"the workspace was left on another branch than {workspace.branch}"
        raise Refusal(Code.BAD_REF, message, hint=shlex.join(["git", "-C", workspace.path, "branch"]))
    fork = patches.fork_point(work.repository.git_dir, work.bases, work.tip) or workspace.commit
    known = session.known_secrets(workspace.repository, task.id, workspace.slug)
    timeout = min(job.config.timeout, options.timeout or job.config.timeout)
    leftovers = autocommit.commit(job, known, fork, task.title, timeout=timeout)
    if leftovers.swept:
        with closing(job.log()) as log:
            log.remark(f"committed for the agent: {listed(leftovers.swept, _MOST_NAMED)}")
    return Sweep(leftovers.swept, leftovers.foreign)


def _has_changes(branch: TaskBranch | None) -> bool:
    if branch is None:
        return False
    git_dir = branch.repository.git_dir
    fork = patches.fork_point(git_dir, branch.bases, branch.tip)
    return fork is None or lookups.tree(git_dir, fork) != lookups.tree(git_dir, branch.tip)


def _end_agent(session: Session, step: BeginStep) -> tuple[Exit, Workspace | None]:
    """Stop the fleet's agent if it still runs. Returns how it ended, and its workspace if that is still there."""
    if found := session.state.for_task(step.task):
        with session.state.lock(found.id):
            workspace = session.state.all().get(found.id)
            agent = workspace.agent if workspace else None
            if workspace and agent and agent.tended and session.tasks.fleet_claims([step.task]):
                workspace = leases.stop_agent(session, workspace, ending=step.stop if agent.alive else None)
            if workspace:
                return Exit.parse(workspace.ending), workspace
    # Only the agent itself, or a person, can have taken the workspace down.
    return Exit.of_code(0), None


def _failure(
    session: Session, options: FleetOptions, task: str, ending: Exit, workspace: Workspace | None
) -> StepResult:
    output = _agent_output(session, task)
    latest = session.tasks.fleet_claims([task]).get(task)
    idle = bool(
        workspace
        and latest
        and latest.workspace_digest == _digest(workspace, authorship.uncommitted(workspace))
    )
    pattern = plugins.installed().runtime(options.agent).outage if options.agent else ""
    return outcomes.of_fruitless_run(ending, output, quoted_tail(output), pattern, idle=idle)


def _digest(workspace: Workspace, uncommitted: dict[str, files.Signature]) -> str:
    """A digest of the workspace's commit and changed files, which tells whether a run has done anything."""
    seen = repr([lookups.head(workspace.repository.git_dir, workspace.id), list(uncommitted.items())])
    return hashlib.sha256(seen.encode()).hexdigest()[:16]


def _agent_output(session: Session, task: str) -> bytes:
    """The masked end of what the latest agent printed, without our own remarks."""
    text = logfile.tail(log_path(session.home, task)).rpartition(run.LAUNCHED.encode())[2]
    return re.sub(rb"(?m)^\[commission [^\n]*\n?", b"", text).strip()
