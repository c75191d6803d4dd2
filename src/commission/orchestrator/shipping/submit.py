"""`submit`: verify a branch, hand it to the `submit` hooks, and put its task in review."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from commission.core.model import refusals, validation
from commission.core.model.enums import Status
from commission.core.model.fleets import RedBase
from commission.core.model.records import Task
from commission.orchestrator.context import lookup
from commission.orchestrator.context.session import Session
from commission.orchestrator.context.storage import repository_of
from commission.orchestrator.context.task_branch import TaskBranch
from commission.orchestrator.lifecycle import up
from commission.orchestrator.lifecycle.request import Request
from commission.orchestrator.lifecycle.verifiers import Verifier
from commission.orchestrator.shipping import base_checks, gate, local_checks
from commission.orchestrator.shipping.base_checks import BaseChecks, BaseIsRed
from commission.refusal import Code, Refusal, command, task_command
from commission.workspace.git import bases, lookups
from commission.workspace.job import Job
from commission.workspace.provision import hook_output, hooks
from commission.workspace.state import files
from commission.workspace.state.records import Repository

_URL = re.compile(r"https?://[^\s<>\"'\x00-\x1f]*[^\s<>\"'.,;:)\x00-\x1f]")


@dataclass(frozen=True)
class Submitted:
    task: str
    status: Status
    branch: str
    commit: str
    # The pull request's URL. None if no hook has ever printed one.
    url: str | None


def submit(
    session: Session, task_id: str | None, *, allow_secrets: str | None = None, collected: bool = False
) -> Submitted:
    """`allow_secrets` is a person's reason to let secrets leave. For `collected`, see `local_checks`."""
    task = session.tasks.show(session.here.task_id(task_id))
    if task.status is Status.CANCELLED:
        refusals.require_unfinished(task, "be submitted")
    require_hook(session, repository_of(session.tasks.project_of(task.id)))
    session.tasks.authorize_shipping(task.id, "submit")
    session.require_no_secret(allow_secrets, task.id)
    work = local_checks.finished_branch(session, task, collected=collected)
    session.configs.trusted(work.repository)
    destination = gate.Destination(work.base, lands=False, allow_secrets=allow_secrets is not None)
    passed = _through_gate(session, task, work, destination)
    if passed.leak and allow_secrets is not None:
        session.tasks.allow_secrets(task.id, work.tip, passed.leak.variables, allow_secrets)
    claims = {task.id: task.claim.id} if task.claim else {}
    _verify(session, task, work, passed.fork, lambda: session.tasks.renew_leases(claims))
    with _opened(session, task) as job:
        job.on_tick = lambda: session.tasks.renew_leases(claims)
        gate.check(session, task, work.tip, destination)
        url = _run_hooks(job, task, work.tip, session.tasks.pull_request(task.id))
        session.tasks.record_submitted(task.id, work.tip, base_checks.in_words(job), url)
        return Submitted(task.id, session.tasks.show(task.id).status, job.workspace.branch, work.tip, url)


def require_hook(session: Session, repository: Repository) -> None:
    if not session.configs.of(repository).workspace.hooks.submit:
        raise Refusal(
            Code.BAD_CONFIG,
            "there is no submit hook to say where work goes. Name a recipe, or a command of your own",
            missing=['"workspace": {"hooks": {"submit": [{"recipe": "github-pr"}]}}, or gitlab-mr, or push'],
            hint=command("init"),
        )


def _through_gate(
    session: Session, task: Task, work: TaskBranch, destination: gate.Destination
) -> gate.Passed:
    try:
        return gate.check(session, task, work.tip, destination)
    except Refusal as refusal:
        if refusal.code is not Code.UNSHOWN_COMMITS:
            raise
        # The remote may have more than we last saw.
        config = session.configs.of(work.repository).workspace
        remote, _ = bases.on_remote(work.repository, work.base, config.base)
        with suppress(Refusal), session.reporter.step("fetch", remote):
            bases.fetch(replace(work.git, on_tick=session.reporter.tick, timeout=config.timeout), [remote])
    return gate.check(session, task, work.tip, destination)


def _verify(session: Session, task: Task, work: TaskBranch, fork: str, on_tick: Callable[[], object]) -> None:
    checks = BaseChecks(work.repository, session.configs.of(work.repository).workspace)
    if not checks.config.hooks.verify:
        return
    with closing(Verifier(session, session.tasks.project_of(task.id), on_tick)) as verifier:
        verify = partial(verifier.verify, work.tip, [task.id], work.branch)
        if failure := checks.repeat(verify, verify()):
            red = checks.failure(fork, partial(verifier.verify, fork, [task.id], bases.short(work.base)))
            raise BaseIsRed(task.id, failure, RedBase(work.base, fork, red)) if red else failure


@contextmanager
def _opened(session: Session, task: Task) -> Iterator[Job]:
    """Yield the task's workspace, locked, for the `submit` hooks. If it was taken down, bring it up again."""
    if session.state.for_task(task.id) is None:
        up.up(session, Request(task.id, even_unclaimed=True))
    with session.state.lock(lookup.prepared(session, task.id).id):
        # Anything may have happened while we verified, or waited for the lock.
        job = session.job(lookup.prepared(session, task.id))
        lookup.require_intact(job.workspace)
        local_checks.require_no_other_agent(job.workspace)
        session.tasks.authorize_shipping(task.id, "submit")
        yield job


def _run_hooks(job: Job, task: Task, commit: str, url: str | None) -> str | None:
    """Run the `submit` hooks, and return the pull request's URL."""
    workspace = job.workspace
    # A hook of the user's own may well push HEAD.
    if lookups.head(workspace.repository.git_dir, workspace.id) != commit:
        message = f"the workspace of {task.id} is no longer at {commit[:10]}, the commit that was verified"
        raise Refusal(Code.VERSION_CONFLICT, message, hint=task_command("workspace diff", task.id))
    variables = _variables(job, task, url) | {"COMMISSION_COMMIT": commit}
    job.update(busy=os.urandom(4).hex())
    try:
        with hook_output.noted(job):
            for hook in job.config.hooks.submit:
                url = _url_in(hooks.run(job, "submit", hook, variables)) or url
    finally:
        job.update(busy="")
    return url


def _variables(job: Job, task: Task, url: str | None) -> dict[str, str]:
    workspace = job.workspace
    remote, branch = bases.on_remote(workspace.repository, workspace.base, job.config.base)
    criteria = "\n".join(f"- [{'x' if each.checked else ' '}] {each.text}" for each in task.criteria)
    parts = (task.description.strip(), task.acceptance.strip(), criteria, f"Task: {task.id}")
    body = Path(workspace.admin, "commission-body.md")
    # The pull request's body leaves the machine, so known secrets are masked.
    files.publish(body, job.mask("\n\n".join(filter(None, parts)) + "\n").encode())
    return {
        "COMMISSION_TITLE": job.mask(" ".join(task.title.split())),
        "COMMISSION_BODY": str(body),
        "COMMISSION_BASE": branch,
        "COMMISSION_REMOTE": remote,
        "COMMISSION_PULL_REQUEST": url or "",
    }


def _url_in(output: str) -> str | None:
    """Return the last valid URL in a hook's output, which is taken to be the pull request's.

    Lines from `git push` are skipped: their URLs name the remote, or a page for creating a pull request.
    """
    lines = (line for line in output.splitlines() if not line.startswith(("remote:", "To ")))
    for url in reversed([url for line in lines for url in _URL.findall(line)]):
        try:
            return validation.url(url)
        except Refusal:
            continue
    return None
