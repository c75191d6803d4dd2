"""The last step of a landing, taken by the queue's driver, or by recovery after the driver has died."""

import os
from collections.abc import Sequence
from dataclasses import replace

from commission.core.model.shipping import QueueEntry, QueueState
from commission.orchestrator.context.session import Session
from commission.orchestrator.context.storage import repository_of
from commission.workspace.git import lookups, merge_detection
from commission.workspace.merge import base_move
from commission.workspace.state.records import Repository


def recover(session: Session) -> None:
    """Settle the entries whose base was moving when their driver died."""
    for project in session.tasks.projects_with_entries(QueueState.MERGING):
        merging = [entry for entry in session.tasks.queued(project) if entry.state is QueueState.MERGING]
        for base in {entry.base for entry in merging}:
            repository = repository_of(session.tasks.project_of(merging[0].task))
            if os.path.isdir(repository.git_dir) and (lock := base_move.lock(repository, base)).acquire(
                wait=False
            ):
                with lock:
                    take_over(session, repository, project, base)


def take_over(session: Session, repository: Repository, project: int, base: str) -> None:
    """Settle all that an earlier driver of a base had in hand. The caller holds the base's lock."""
    entries = [entry for entry in session.tasks.queued(project) if entry.base == base]
    for verified in {entry.merge.verified for entry in entries if entry.merge}:
        base_move.await_orphan(verified)
    conclude(session, repository, entries)


def conclude(session: Session, repository: Repository, entries: Sequence[QueueEntry]) -> None:
    """Finish the tasks whose merge the base has, and let the other entries wait again. This is safe to repeat."""
    arrived: dict[str, bool] = {}
    undecided = []
    for entry in entries:
        if entry.merge and entry.merge.verified not in arrived:
            arrived[entry.merge.verified] = _has(repository, entry.base, entry.merge.verified)
        if entry.merge and arrived[entry.merge.verified]:
            _note_landed(session, entry)
            with session.acting_as(entry.requester):
                session.tasks.record_landed(entry.task)
        elif entry.state in (QueueState.VERIFYING, QueueState.MERGING):
            undecided.append(entry.key)
    if undecided:
        session.tasks.set_entries(undecided, QueueState.WAITING)


def _has(repository: Repository, base: str, commit: str) -> bool:
    tip = lookups.resolve(repository.git_dir, base)
    known = tip == commit or lookups.resolve(repository.git_dir, commit)
    return bool(tip and known and merge_detection.contains(repository.git_dir, tip, commit))


def _note_landed(session: Session, entry: QueueEntry) -> None:
    """Tell the task's workspace that its branch has landed, so that whoever takes it down need not find out."""
    with session.state.edit() as records:
        for each in list(records.values()):
            if each.task == entry.task:
                records[each.id] = replace(each, base=entry.base, landed=entry.tip)
