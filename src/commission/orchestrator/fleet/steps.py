"""The three steps of an attempt: start the agent, collect what it did, and ship that. Each can be repeated."""

import hashlib
import re
from collections.abc import Callable

from commission import core
from commission.core.history import attempts
from commission.core.history.attempts import Outcome
from commission.core.model.enums import Status
from commission.core.model.records import Task
from commission.core.query import reads
from commission.core.query.readiness import Obstacle
from commission.core.workflow import obstacles, transitions
from commission.host import system
from commission.orchestrator.agents import run
from commission.orchestrator.context import lookup, task_branch
from commission.orchestrator.context.session import Session
from commission.orchestrator.fleet.options import Result, Step
from commission.orchestrator.lifecycle import cleanup
from commission.orchestrator.lifecycle.request import Handle, Request
from commission.orchestrator.shipping import land, submit, sync
from commission.orchestrator.supervision import leases
from commission.refusal import Code, Refusal
from commission.workspace import plugins
from commission.workspace.git import bases, lookups, merge_detection, patches, status_cache
from commission.workspace.job import HookFailed, Job, log_path, quoted_tail
from commission.workspace.merge import autocommit, integrate
from commission.workspace.output import logfile
from commission.workspace.state import files
from commission.workspace.state.records import Workspace

HALTED = f"{leases.STOPPED} with its fleet"

_NOT_ITS_FAULT = (
    Code.UNTRUSTED, Code.BAD_CONFIG, Code.BAD_ENV_FILE, Code.BAD_PROVIDER, Code.CANNOT_START,
    Code.MISSING_TOOL, Code.CHECKOUT_IN_THE_WAY, Code.DISK_FULL, Code.NO_REPOSITORY, Code.STORE_TOO_NEW,
    Code.STORE_UNUSABLE,
)  # fmt: skip
_OUT_OF_REACH = (
    Code.HELD, Code.SUPERSEDED, Code.WRONG_STATUS, Code.HUMAN_ONLY, Code.OWNER_ONLY, Code.BLOCKED,
    Code.ON_HOLD, Code.UNANSWERED, Code.OPEN_CHILDREN, Code.BASE_LACKS_BLOCKERS, Code.AGENT_RUNNING,
    Code.DAMAGED,
)  # fmt: skip
_WAITS = (Obstacle.BLOCKED, Obstacle.OPEN_CHILDREN, Obstacle.ON_HOLD, Obstacle.UNANSWERED)
# A shell's way to say that a program is missing or cannot be run.
_NO_PROGRAM = (system.describe_exit(126), system.describe_exit(127))


def perform(session: Session, step: Step) -> Result | list[sync.Synced]:
    steps: dict[str, Callable[[Session, Step], Result]] = {
        "start": _start,
        "collect": _collect,
        "ship": _ship,
    }
    session.act_as(step.orders.actor)
    cleanup.before_command(session)
    if step.verb == "sync":
        return sync.sync(session)
    try:
        return steps[step.verb](session, step)
    except Refusal as refusal:
        told = "\n".join([refusal.message, *(f"- {item}" for item in refusal.missing)])
        if refusal.code in _NOT_ITS_FAULT or (isinstance(refusal, HookFailed) and refusal.hook == "submit"):
            return Result(Outcome.DROPPED, told, refusal.hint, outage=True)
        if refusal.code in _OUT_OF_REACH:
            return Result(Outcome.DROPPED, told, refusal.hint, avoid=True)
        if refusal.code is Code.NEEDS_APPROVAL:
            return Result(Outcome.REVIEW, "it waits for a person's approval")
        return Result(Outcome.FAILED, f"{told}\nHint: {refusal.hint}", idle=step.verb == "start")


def retake(session: Session, task_id: str, *, reopen: bool = False) -> str | None:
    """Hold the task again, whatever its agent did to it. Returns why that cannot or should not be done."""
    with session.store.write():
        task, ours = core.show(session, task_id), attempts.engagements(session, [task_id]).get(task_id)
        if ours is None or ours.session != session.actor.session:
            return "someone else has claimed it"
        if task.status is Status.CANCELLED or (task.status.finished and task.closed_by != session.actor.name):
            return f"{task.closed_by} has closed it"
        if task.status is Status.DONE or (reopen and task.status is Status.REVIEW):
            early = "Its agent called it done before its work was merged" if task.status.finished else None
            transitions.move(session, task, Status.OPEN, {"reason": early})
            task = core.show(session, task_id)
        if waits := [each.message for each in obstacles.of(session, task) if each.code in _WAITS]:
            return "; ".join(waits)
        if not core.renew(session, task_id, ours.claim, leases.LEASE):
            core.claim(session, task_id, leases.LEASE)
    return None


def _start(session: Session, step: Step) -> Result:
    standing = session.state.for_task(step.task)
    ours = attempts.engagements(session, [step.task]).get(step.task)
    if standing and standing.agent and standing.agent.process and ours and standing.agent.claim == ours.claim:
        return Result(Outcome.STARTED)
    if why_not := retake(session, step.task, reopen=True):
        return Result(Outcome.DROPPED, why_not)

    def before_launch(handle: Handle) -> None:
        job = handle.job
        if not handle.made:
            _catch_up(session, job)
        job.update(ending="")
        attempts.record(session, step.task, Outcome.STARTED, state=_state(job.workspace, clean=handle.made))

    run.for_fleet(session, Request(step.task), step.orders.program, before_launch)
    return Result(Outcome.STARTED)


def _catch_up(session: Session, job: Job) -> None:
    """A workspace from an earlier attempt may be older than the work that its task waits on."""
    workspace = job.workspace
    git_dir = workspace.repository.git_dir
    blockers = reads.show_all(session, core.finished_blockers(session, workspace.task))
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


def _collect(session: Session, step: Step) -> Result:
    ending, workspace = _dismiss(session, step)
    task = core.show(session, step.task)
    if task.merged:
        return Result(Outcome.LANDED, "its agent landed it")
    if why_not := retake(session, task.id):
        return Result(Outcome.DROPPED, why_not)
    if ending.startswith(leases.STOPPED):
        return Result(Outcome.DROPPED, f"its agent {ending}", avoid=True)
    if ending == system.describe_exit(0) and (work := task_branch.of(session, task)):
        if workspace and (problem := _commit_leftovers(session, task, work)):
            return Result(Outcome.FAILED, problem)
        work = task_branch.of(session, task)
        if work and not any(
            merge_detection.contains(work.repository.git_dir, base, work.tip) for base in work.bases
        ):
            with session.store.write():
                core.transition(session, task.id, Status.REVIEW)
                attempts.record(session, task.id, Outcome.WORKED)
            return Result(Outcome.WORKED)
    return _failure(session, step, ending, workspace)


def _dismiss(session: Session, step: Step) -> tuple[str, Workspace | None]:
    """How the agent ended, and its workspace if that stands."""
    if found := session.state.for_task(step.task):
        with session.state.lock(found.id):
            workspace, ours = session.state.all().get(found.id), attempts.engagements(session, [step.task])
            if workspace and workspace.agent and step.task in ours and workspace.agent.tended:
                stop = step.stop if workspace.agent.alive else None
                workspace = leases.dismiss(session, workspace, ending=stop)
            if workspace:
                return workspace.ending or leases.GONE, workspace
    # Only the agent itself, or a person, can have taken it down.
    return system.describe_exit(0), None


def _commit_leftovers(session: Session, task: Task, work: task_branch.Work) -> str | None:
    with session.state.lock(lookup.standing(session, task.id).id):
        job = session.job(lookup.usable(session, task.id))
        if lookups.target(job.workspace.admin, "HEAD") not in (None, f"refs/heads/{work.branch}"):
            return f"the workspace was left on another branch than {work.branch}"
        fork = patches.fork_point(work.repository.git_dir, work.bases, work.tip) or job.workspace.commit
        return autocommit.commit(job, fork, task.title)


def _failure(session: Session, step: Step, ending: str, workspace: Workspace | None) -> Result:
    said = _last_words(session, step.task)
    empty = ending == system.describe_exit(0)
    reason = f"The agent {ending}{', but changed nothing' if empty else ''}{quoted_tail(said)}"
    ours = attempts.engagements(session, [step.task]).get(step.task)
    idle = bool(workspace and ours and ours.attempt.get("state") == _state(workspace))
    agent = step.orders.program.agent
    pattern = plugins.installed().runtime(agent).outage if agent else ""
    # One that has worked may have hit its limit on the way, but may as well be talking of its task.
    known = (
        pattern
        and (idle or not empty)
        and re.search(pattern, said[-2000 if idle else -200 :].decode(errors="replace"), re.I)
    )
    if known or (idle and ending in _NO_PROGRAM):
        return Result(Outcome.DROPPED, reason, outage=True)
    return Result(Outcome.FAILED, reason, idle=idle and not empty and ending.startswith("exited"))


def _ship(session: Session, step: Step) -> Result:
    task = core.show(session, step.task)
    if not task.merged and task.status is not Status.DONE:
        if task.status is not Status.REVIEW:
            return Result(Outcome.DROPPED, f"someone has made it {task.status}")
        if why_not := retake(session, task.id):
            return Result(Outcome.DROPPED, why_not, avoid=True)
    if step.orders.ship == "submit":
        return Result(Outcome.SUBMITTED, submit.submit(session, task.id).url or "")
    landed = land.land(session, task.id)
    if landed.status is not Status.DONE:
        return Result(Outcome.REVIEW, "it has landed, but changed at the last moment")
    return Result(Outcome.LANDED, (landed.commit or "")[:10])


def _state(workspace: Workspace, *, clean: bool = False) -> str:
    """Tells whether a run has done anything at all."""
    status = None if clean else status_cache.fresh(workspace)
    stamps = [(path, files.signature(workspace.folder / path)) for path in (status.paths if status else ())]
    seen = repr([lookups.head(workspace.repository.git_dir, workspace.id), stamps])
    return hashlib.sha256(seen.encode()).hexdigest()[:16]


def _last_words(session: Session, task: str) -> bytes:
    """The masked end of what the latest agent printed, without our own remarks."""
    text = logfile.tail(log_path(session.home, task)).rpartition(run.LAUNCHED.encode())[2]
    return re.sub(rb"(?m)^\[commission [^\n]*\n?", b"", text).strip()
