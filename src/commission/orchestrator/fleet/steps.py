"""The three steps of an attempt: start the agent, collect what it did, and ship that. Each can be repeated."""

import hashlib
import re
from dataclasses import dataclass

from pydantic import TypeAdapter

from commission.core.model.enums import Status
from commission.core.model.fleets import Outcome
from commission.core.model.records import Task
from commission.orchestrator.agents import run
from commission.orchestrator.agents.prompts import Program
from commission.orchestrator.context import lookup
from commission.orchestrator.context.session import Session
from commission.orchestrator.context.task_branch import TaskBranch
from commission.orchestrator.fleet import outcomes
from commission.orchestrator.fleet.messages import BeginStep, StepResult, Verb
from commission.orchestrator.fleet.options import FleetOptions
from commission.orchestrator.lifecycle import cleanup
from commission.orchestrator.lifecycle.request import Handle, Request
from commission.orchestrator.shipping import land, submit, sync
from commission.orchestrator.supervision import leases
from commission.refusal import Refusal
from commission.text import json_output
from commission.workspace import plugins
from commission.workspace.git import bases, lookups, merge_detection, patches, status_cache
from commission.workspace.job import HookFailed, Job, log_path, quoted_tail
from commission.workspace.merge import autocommit, integrate
from commission.workspace.output import logfile
from commission.workspace.state import files
from commission.workspace.state.exits import Exit
from commission.workspace.state.records import Workspace

RESULTS = TypeAdapter(StepResult)


@dataclass(frozen=True)
class StepRequest:
    """What the fleet passes to a step's process."""

    options: FleetOptions
    # None asks for `workspace sync`, run as the fleet's actor.
    step: BeginStep | None


def words(options: FleetOptions, step: BeginStep | None) -> list[str]:
    """Return the arguments of the hidden command that runs `perform` for this step."""
    return ["fleet-step", json_output.compact(StepRequest(options, step))]


def perform(session: Session, request: StepRequest) -> StepResult | list[sync.Synced]:
    options, step = request.options, request.step
    session.act_as(options.actor)
    cleanup.before_command(session)
    if step is None:
        return sync.sync(session)
    try:
        match step.verb:
            case Verb.START:
                return _start(session, options, step.task)
            case Verb.COLLECT:
                return _collect(session, options, step)
            case Verb.SHIP:
                return _ship(session, options, step.task)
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

    def before_launch(handle: Handle) -> None:
        job = handle.job
        if not handle.made:
            _catch_up(session, job)
        job.update(ending="")
        digest = _digest(job.workspace, clean=handle.made)
        session.tasks.record_attempt(task, Outcome.STARTED, workspace_digest=digest)

    run.for_fleet(session, Request(task), Program(options.agent, options.argv), before_launch)
    return StepResult(Outcome.STARTED)


def _catch_up(session: Session, job: Job) -> None:
    """Rebase a workspace from an earlier attempt onto its base, if it lacks the merged work of a blocker."""
    workspace = job.workspace
    git_dir = workspace.repository.git_dir
    blockers = session.tasks.finished_blockers(workspace.task)
    merged = [each.delivery.merge_commit for each in blockers if each.delivery and each.delivery.merge_commit]
    head, base = lookups.head(git_dir, workspace.id), bases.current(git_dir, workspace.base)
    present = filter(None, (lookups.resolve(git_dir, commit) for commit in merged))
    if head and base and not all(merge_detection.contains(git_dir, head, commit) for commit in present):
        if (
            lookups.target(workspace.admin, "HEAD")
            and job.git.maybe("rebase", "--autostash", base.commit) is None
        ):
            integrate.back_to_branch(job)
        integrate.refresh(job, head, lookups.head(git_dir, workspace.id) or head)


def _collect(session: Session, options: FleetOptions, step: BeginStep) -> StepResult:
    ending, workspace = _end_agent(session, step)
    task = session.tasks.show(step.task)
    if task.merged:
        return StepResult(Outcome.LANDED, "its agent landed it")
    if why_not := session.tasks.retake(task.id, leases.LEASE):
        return StepResult(Outcome.DROPPED, why_not)
    if ending.stopped:
        return StepResult(Outcome.DROPPED, f"its agent {ending}", avoid=True)
    if ending.succeeded and (branch := lookup.branch(session, task)):
        if workspace and (problem := _commit_leftovers(session, task, branch)):
            return StepResult(Outcome.FAILED, problem)
        if _has_commits(lookup.branch(session, task)):
            session.tasks.record_work(task.id)
            return StepResult(Outcome.WORKED)
    return _failure(session, options, task.id, ending, workspace)


def _has_commits(branch: TaskBranch | None) -> bool:
    if branch is None:
        return False
    return not merge_detection.any_contains(branch.repository.git_dir, branch.bases, branch.tip)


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


def _commit_leftovers(session: Session, task: Task, work: TaskBranch) -> str | None:
    with session.state.lock(lookup.prepared(session, task.id).id):
        job = session.job(lookup.usable(session, task.id))
        if lookups.target(job.workspace.admin, "HEAD") not in (None, f"refs/heads/{work.branch}"):
            return f"the workspace was left on another branch than {work.branch}"
        fork = patches.fork_point(work.repository.git_dir, work.bases, work.tip) or job.workspace.commit
        return autocommit.commit(job, fork, task.title)


def _failure(
    session: Session, options: FleetOptions, task: str, ending: Exit, workspace: Workspace | None
) -> StepResult:
    output = _agent_output(session, task)
    latest = session.tasks.fleet_claims([task]).get(task)
    idle = bool(workspace and latest and latest.workspace_digest == _digest(workspace))
    pattern = plugins.installed().runtime(options.agent).outage if options.agent else ""
    return outcomes.of_fruitless_run(ending, output, quoted_tail(output), pattern, idle=idle)


def _ship(session: Session, options: FleetOptions, task_id: str) -> StepResult:
    task = session.tasks.show(task_id)
    if not task.merged and task.status is not Status.DONE:
        if task.status is not Status.REVIEW:
            return StepResult(Outcome.DROPPED, f"someone has made it {task.status}")
        if why_not := session.tasks.retake(task.id, leases.LEASE):
            return StepResult(Outcome.DROPPED, why_not, avoid=True)
    if options.ship == "submit":
        return StepResult(Outcome.SUBMITTED, submit.submit(session, task.id).url or "")
    landed = land.land(session, task.id)
    if landed.status is not Status.DONE:
        return StepResult(Outcome.REVIEW, "it has landed, but changed at the last moment")
    return StepResult(Outcome.LANDED, (landed.commit or "")[:10])


def _digest(workspace: Workspace, *, clean: bool = False) -> str:
    """A digest of the workspace's commit and changed files, which tells whether a run has done anything."""
    status = None if clean else status_cache.fresh(workspace)
    stamps = [(path, files.signature(workspace.folder / path)) for path in (status.paths if status else ())]
    seen = repr([lookups.head(workspace.repository.git_dir, workspace.id), stamps])
    return hashlib.sha256(seen.encode()).hexdigest()[:16]


def _agent_output(session: Session, task: str) -> bytes:
    """The masked end of what the latest agent printed, without our own remarks."""
    text = logfile.tail(log_path(session.home, task)).rpartition(run.LAUNCHED.encode())[2]
    return re.sub(rb"(?m)^\[commission [^\n]*\n?", b"", text).strip()
