"""What `land` and `submit` ask of a task's workspace, if it has one, before they take its commit to the gate.

None of this decides what may ship. It only catches the caller who has forgotten to commit, or is too early.
"""

import os
import shlex

from commission.core.model.records import Task
from commission.orchestrator.context import lookup
from commission.orchestrator.context.session import Session
from commission.orchestrator.context.task_branch import TaskBranch
from commission.refusal import Code, Refusal, command, task_command
from commission.text.wording import first_few
from commission.workspace import processes
from commission.workspace.git import lookups
from commission.workspace.job import Job
from commission.workspace.provision import hook_output
from commission.workspace.state.records import Process, Workspace

_MOST_NAMED = 50


def finished_branch(session: Session, task: Task, *, collected: bool) -> TaskBranch:
    """Return the task's branch, or refuse if work on it is still going on.

    `collected` says that a fleet has committed all that was the agent's, so that what is uncommitted is not.
    """
    found = session.state.for_task(task.id)
    if found:
        if processes.workspace_in(os.environ) == found.id and found.unsettled:
            raise Refusal(Code.USAGE, "a hook cannot ship its own workspace", hint=command("workspace list"))
        workspace = lookup.prepared(session, task.id)
        lookup.require_intact(workspace)
        require_no_other_agent(workspace)
        if not collected:
            _require_committed(session.job(workspace))
    work = lookup.branch(session, task)
    if work is None:
        raise lookup.no_workspace(task)
    return work


def other_agent(workspace: Workspace) -> Process | None:
    """The process of an agent that commission launched in the workspace, if it runs and is not the caller."""
    agent = workspace.agent
    running = agent.process if agent and agent.launched and agent.process and agent.process.alive else None
    return running if running and running.local_pid not in processes.ancestry() else None


def require_no_other_agent(workspace: Workspace) -> None:
    if running := other_agent(workspace):
        raise Refusal(
            Code.AGENT_RUNNING,
            f"an agent is still at work on {workspace.task}, as pid {running.pid}",
            hint=task_command("workspace stop", workspace.task),
        )


def _require_committed(job: Job) -> None:
    workspace = job.workspace
    path = shlex.quote(workspace.path)
    with job.reporter.step("check", f"{workspace.task} has nothing unsaved") as step:
        if unsaved := hook_output.find_work(job).unsaved:
            step.detail = "unsaved work"
            message = f"{workspace.task} has work that is not committed, in {path}. Commit it first"
            raise Refusal(
                Code.UNSAVED_WORK,
                message,
                missing=first_few(unsaved, _MOST_NAMED),
                hint=f"git -C {path} status",
            )
    if lookups.target(workspace.admin, "HEAD") != f"refs/heads/{workspace.branch}":
        raise Refusal(
            Code.BAD_REF,
            f"the workspace of {workspace.task} is not on its branch, {workspace.branch}. Bring the work there",
            hint=f"git -C {path} branch",
        )
