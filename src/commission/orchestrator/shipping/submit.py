"""`submit`: verify a branch, hand it to the `submit` hooks, and put its task in review."""

import re
from dataclasses import dataclass
from pathlib import Path

from commission.core.model import refusals, validation
from commission.core.model.enums import Status
from commission.core.model.records import Task
from commission.orchestrator.context.session import Session
from commission.orchestrator.context.storage import repository_of
from commission.orchestrator.shipping import checks
from commission.orchestrator.supervision import finish_landing
from commission.refusal import Code, Refusal, command
from commission.workspace.git import bases, merge_detection
from commission.workspace.job import Job
from commission.workspace.provision import hooks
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


def submit(session: Session, task_id: str | None) -> Submitted:
    task = session.tasks.show(session.here.task_id(task_id))
    if task.status is Status.CANCELLED:
        refusals.require_unfinished(task, "be submitted")
    require_hook(session, repository_of(session.tasks.project_of(task.id)))
    with checks.opened(session, task) as job:
        workspace = job.workspace
        git_dir, tip = workspace.repository.git_dir, checks.clean_tip(job)
        if merge_detection.any_contains(git_dir, bases.tips(git_dir, workspace.base), tip):
            raise checks.no_commits(job)
        url = session.tasks.pull_request(task.id)
        job.update(busy=checks.run_id())
        try:
            checks.verify(job, tip)
            session.tasks.authorize(task.id)
            variables = _variables(job, task, url)
            for hook in job.config.hooks.submit:
                url = _url_in(hooks.run(job, "submit", hook, variables)) or url
        finally:
            job.update(busy="")
        session.tasks.record_submitted(task.id, finish_landing.evidence(tip, checks.verified_by(job)), url)
        return Submitted(task.id, session.tasks.show(task.id).status, workspace.branch, tip, url)


def require_hook(session: Session, repository: Repository) -> None:
    if not session.configs.of(repository).workspace.hooks.submit:
        raise Refusal(
            Code.BAD_CONFIG,
            "there is no submit hook to say where work goes. Name a recipe, or a command of your own",
            missing=['"workspace": {"hooks": {"submit": [{"recipe": "github-pr"}]}}, or gitlab-mr, or push'],
            hint=command("init"),
        )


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
