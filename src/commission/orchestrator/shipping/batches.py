"""A batch: entries of the queue, each passed through the gate and built on top of the one before."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from commission.core.model.shipping import Objection, QueueEntry, QueueState
from commission.orchestrator.context import lookup
from commission.orchestrator.context.session import Session
from commission.orchestrator.lifecycle.verifiers import Verifier
from commission.orchestrator.shipping import gate
from commission.refusal import Code, Refusal, task_command
from commission.workspace.git import bases, lookups, merge_detection
from commission.workspace.git.command import Git
from commission.workspace.job import Job
from commission.workspace.merge import integrate
from commission.workspace.state.records import CONFIG_FILE

_MOST_NAMED = 100


@dataclass(frozen=True)
class Built:
    entry: QueueEntry
    branch: str
    # The commit that it was put on, and the result.
    onto: str
    commit: str

    def through_gate(self, session: Session) -> gate.Passed:
        return _through_gate(session, self.entry, (self.onto, self.commit))


def build(
    session: Session,
    job: Job,
    verifier: Verifier,
    entries: Sequence[QueueEntry],
    base_commit: str,
    *,
    terminal: bool,
) -> list[Built]:
    """Build the entries in turn. One that cannot land is refused, and one that clashes with an earlier one waits."""

    def checkout(commit: str) -> Git:
        return replace(verifier.checkout(commit), terminal=terminal)

    batch: list[Built] = []
    for entry in entries:
        job.beat()
        onto = batch[-1].commit if batch else base_commit
        try:
            if _finish_if_merged(session, job, entry, base_commit):
                continue
            passed = _through_gate(session, entry, None)
            work = integrate.TaskWork(entry.task, job.mask(entry.title), entry.tip)
            with job.reporter.step(
                job.config.land, f"{entry.task} onto {bases.short(entry.base)} at {onto[:10]}"
            ):
                commit = integrate.combine(job, partial(checkout, onto), work, onto)
        except integrate.Conflicts as conflicts:
            if not batch:
                refuse(session, job, entry, _conflict(session, job, entry, onto, conflicts))
        except Refusal as refusal:
            verifier.distrust()
            refuse(session, job, entry, refusal)
        else:
            branch = lookup.branch(session, session.tasks.show(entry.task))
            batch.append(Built(entry, branch.branch if branch else "", onto, commit))
            # What comes after a change to the config has to be verified as the new config says.
            if CONFIG_FILE in passed.shipment.protected:
                break
    if batch and job.config.hooks.verify:
        session.tasks.set_entries([each.entry.key for each in batch], QueueState.VERIFYING)
    return batch


def refuse(session: Session, job: Job, entry: QueueEntry, refusal: Refusal) -> None:
    """End an entry. The refusal goes into the store, so it is masked."""
    found = Objection.of(refusal)
    masked = replace(found, message=job.mask(found.message))
    with session.acting_as(entry.requester):
        session.tasks.refuse_entry(entry, masked)


def _through_gate(session: Session, entry: QueueEntry, built: tuple[str, str] | None) -> gate.Passed:
    destination = gate.Destination(
        entry.base, lands=True, allow_secrets=entry.allow_secrets, entry=entry.key, built=built
    )
    with session.acting_as(entry.requester):
        return gate.check(session, session.tasks.show(entry.task), entry.tip, destination)


def _finish_if_merged(session: Session, job: Job, entry: QueueEntry, base_commit: str) -> bool:
    """Finish a task that someone has merged by hand while it waited."""
    git_dir = job.workspace.repository.git_dir
    if not merge_detection.contains(git_dir, base_commit, entry.tip):
        return False
    commit = merge_detection.merged_as(job.main_git, git_dir, base_commit, "", entry.tip, own=True)
    with session.acting_as(entry.requester):
        session.tasks.record_merged(entry.task, entry.tip, commit or entry.tip)
    return True


def _conflict(
    session: Session, job: Job, entry: QueueEntry, onto: str, conflicts: integrate.Conflicts
) -> Refusal:
    name, workspace = bases.short(entry.base), session.state.for_task(entry.task)
    target = name if lookups.resolve(job.workspace.repository.git_dir, entry.base) == onto else onto
    return Refusal(
        Code.CONFLICT,
        f"{entry.task} conflicts with {name}, and nothing was changed. Run `git {conflicts.verb} {target}` in its"
        " workspace, resolve the conflicts, and land again",
        missing=conflicts.paths[:_MOST_NAMED],
        hint=shlex.join(["git", "-C", workspace.path, conflicts.verb, target])
        if workspace
        else task_command("workspace up", entry.task),
    )
