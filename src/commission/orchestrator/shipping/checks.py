"""What `land` and `submit` share: a clean workspace that nothing else is using, and its `verify` hooks."""

import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager

from commission.core.model.records import Task
from commission.orchestrator.context import lookup
from commission.orchestrator.context.session import Session
from commission.orchestrator.lifecycle import up
from commission.orchestrator.lifecycle.request import Request
from commission.refusal import Code, Refusal, command, task_command
from commission.text.wording import first_few
from commission.workspace import plugins, processes
from commission.workspace.git import lookups, status_cache, unsaved_work
from commission.workspace.job import Job
from commission.workspace.provision import hooks

_MOST_NAMED = 50
_LONGEST_EVIDENCE = 500


@contextmanager
def opened(session: Session, task: Task) -> Iterator[Job]:
    """Yield the task's workspace, locked. If it was taken down, bring it up again from the branch that it left."""
    session.tasks.authorize(task.id)
    found = session.state.for_task(task.id)
    if found is None and lookup.branch(session, task):
        up.up(session, Request(task.id, even_unclaimed=True))
    found = lookup.prepared(session, task.id)
    if processes.workspace_in(os.environ) == found.id and found.unsettled:
        raise Refusal(Code.USAGE, "a hook cannot ship its own workspace", hint=command("workspace list"))
    session.configs.trusted(found.repository)
    with session.state.lock(found.id):
        # Anything may have happened while we waited for the lock.
        job = session.job(lookup.prepared(session, task.id))
        lookup.require_intact(job.workspace)
        claim = session.tasks.authorize(task.id).claim
        _require_no_agent(job)
        if claim:
            job.on_tick = lambda: session.tasks.renew_leases({task.id: claim.id})
        yield job


def run_id() -> str:
    """Return a new id for a workspace's `busy` field. Recovery uses it if this command dies while hooks run."""
    return os.urandom(4).hex()


def clean_tip(job: Job) -> str:
    """Return the tip of the workspace's branch. Refuse if work is unsaved, or the branch is not checked out."""
    workspace = job.workspace
    path = shlex.quote(workspace.path)
    with job.reporter.step("check", "nothing unsaved") as step:
        if unsaved := unsaved_work.find(job.git, workspace, plugins.installed().disposables).unsaved:
            step.detail = "unsaved work"
            message = f"{workspace.task} has work that is not committed, in {path}. Commit it first"
            raise Refusal(
                Code.UNSAVED_WORK,
                message,
                missing=first_few(unsaved, _MOST_NAMED),
                hint=f"git -C {path} status",
            )
    tip = lookups.head(workspace.repository.git_dir, workspace.id)
    if not tip or lookups.target(workspace.admin, "HEAD") != f"refs/heads/{workspace.branch}":
        raise Refusal(
            Code.BAD_REF,
            f"the workspace of {workspace.task} is not on its branch, {workspace.branch}. Bring the work there",
            hint=f"git -C {path} branch",
        )
    return tip


def verify(job: Job, commit: str) -> None:
    """Run the `verify` hooks on the checked-out commit. Refuse if HEAD or a tracked file changes meanwhile."""
    if not job.config.hooks.verify:
        return
    hooks.run_all(job, "verify")
    workspace = job.workspace
    status = status_cache.fresh(workspace)
    changed = [f"changed: {line[3:]}" for line in (status.lines if status else ()) if line[0] != "?"]
    if changed or lookups.head(workspace.repository.git_dir, workspace.id) != commit:
        raise Refusal(
            Code.UNSAVED_WORK,
            f"{workspace.task} changed while its verify hooks ran, so what passed is not what was committed."
            " Commit the change or take it back, and try again",
            missing=first_few(changed, _MOST_NAMED),
            hint=shlex.join(["git", "-C", workspace.path, "status"]),
        )


def verified_by(job: Job) -> str:
    """Return the labels of the `verify` hooks, masked and cut so that they can be stored. Empty if none exist."""
    labels = "; ".join(hook.label for hook in job.config.hooks.verify)
    return labels and job.mask(labels)[:_LONGEST_EVIDENCE]


def no_commits(job: Job) -> Refusal:
    task = job.workspace.task
    message = (
        f"{task} has no commits of its own. Commit its work, or if it needed none, finish it with `done`"
    )
    return Refusal(Code.NO_COMMITS, message, hint=task_command("workspace diff", task))


def _require_no_agent(job: Job) -> None:
    agent = job.workspace.agent
    running = agent.process if agent and agent.launched and agent.process and agent.process.alive else None
    if running and running.pid not in processes.ancestry():
        raise Refusal(
            Code.AGENT_RUNNING,
            f"an agent is still at work on {job.workspace.task}, as pid {running.pid}",
            hint=task_command("workspace stop", job.workspace.task),
        )
