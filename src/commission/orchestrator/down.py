"""Taking a workspace down without losing work."""

import shlex
from dataclasses import dataclass

from commission import core, link
from commission.orchestrator import teardown, views
from commission.orchestrator.session import Session
from commission.refusal import Code, Refusal, command
from commission.workspace import branches, hooks, kept, processes, registry, survey, trust
from commission.workspace.job import Job
from commission.workspace.records import Phase
from commission.workspace.survey import Survey

_MOST_NAMED = 50


@dataclass(frozen=True)
class Removed:
    task: str
    path: str
    branch: str
    branch_kept: bool
    # What was saved, and the folder that holds it.
    kept: list[str]
    kept_in: str | None


def down(session: Session, task_id: str | None, *, force: bool = False) -> Removed:
    found = views.find(session, task_id)
    core.authorize(session, core.show(session, found.task))
    with session.state.lock(found.id):
        # Anything may have happened while we waited for the lock.
        core.authorize(session, core.show(session, views.find(session, found.task).task))
        return take_down(session, session.job(session.state.all()[found.id]), force=force)


def take_down(session: Session, job: Job, *, force: bool = False) -> Removed:
    """The caller may do this, and holds the workspace's lock."""
    workspace = job.workspace
    commands = trust.commands(session.config(workspace.repository), only=("pre_down", "post_down"))
    if not force:
        trust.require(session.home, workspace.repository, commands)
    standing = core.standings(session, [workspace.task]).get(workspace.task)

    found = _check(job, force)
    ran = _pre_down(job, force, trusted=not trust.untrusted(session.home, workspace.repository, commands))
    if processes.stop(lambda: processes.of_workspace(job.workspace)) or ran:
        found = _check(job, force)
    names = found.unsaved + [f"ignored: {path}" for path in found.ignored]
    saved = None
    if names:
        with job.reporter.step("keep", f"{len(names)} item{'' if len(names) == 1 else 's'}"):
            saved = str(kept.keep(job, found).folder(session.home))

    # From this write on, a crash is finished by the next command, not undone.
    claim = standing.claim if standing else workspace.claim
    job.update(phase=Phase.REMOVING, owes=("post_down",), ends_claim=True, claim=claim)
    teardown.finish(session, job, processes_stopped=True)
    link.notify(session.home)
    stays = branches.tip(workspace.repository, workspace.branch) is not None
    return Removed(workspace.task, workspace.path, workspace.branch, stays, names, saved)


def _check(job: Job, force: bool) -> Survey:
    workspace = job.workspace
    with job.reporter.step("check") as step:
        found = survey.take(job.git, workspace, registry.installed().disposables)
        unsaved = found.unsaved
        step.detail = "unsaved work" if unsaved else "nothing unsaved"
        if unsaved and not force:
            more = len(unsaved) - _MOST_NAMED
            raise Refusal(
                Code.UNSAVED_WORK,
                f"{workspace.task} has work that is not committed, in {shlex.quote(workspace.path)}. "
                "Commit it, or have it set aside",
                missing=unsaved[:_MOST_NAMED] + ([f"and {more:,} more"] if more > 0 else []),
                hint=command("workspace", "down", workspace.task, "--force"),
            )
    return found


def _pre_down(job: Job, force: bool, *, trusted: bool) -> bool:
    """Whether any hook ran."""
    if not job.config.hooks.pre_down:
        return False
    if not trusted or not job.workspace.folder.is_dir():
        job.reporter.note("the pre_down hooks were not run")
        return False
    for hook in job.config.hooks.pre_down:
        try:
            hooks.run(job, "pre_down", hook)
        except Refusal as refusal:
            if not force:
                raise
            job.reporter.note(refusal.message)
    return True
