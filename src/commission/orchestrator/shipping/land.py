"""`land`: putting tasks into the merge queue, and waiting for them. It never pushes."""

import shlex
import signal
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from commission.core.model import refusals
from commission.core.model.enums import Status
from commission.core.model.records import Task
from commission.core.model.shipping import Objection, QueueEntry, QueueState
from commission.host import client_process
from commission.orchestrator.context import lookup
from commission.orchestrator.context.session import Session
from commission.orchestrator.context.storage import repository_of
from commission.orchestrator.context.task_branch import TaskBranch
from commission.orchestrator.shipping import clear_away, gate, local_checks, queue_driver
from commission.orchestrator.supervision import daemon
from commission.refusal import Code, Refusal, task_command
from commission.workspace.git import bases, lookups, merge_detection
from commission.workspace.git.command import Git
from commission.workspace.merge import base_move

_POLL = 0.03


@dataclass(frozen=True)
class Landed:
    """What has become of one task that was asked to land."""

    task: str
    status: Status
    state: QueueState
    base: str | None = None
    # The commit that brought the work into the base.
    commit: str | None = None
    # False if the task had landed before, and nothing was left to do.
    changed: bool = True
    removed: bool = False
    error: Objection | None = None


def land(
    session: Session,
    task_ids: Sequence[str],
    *,
    into: str | None = None,
    wait: bool = True,
    allow_secrets: str | None = None,
) -> list[Landed]:
    """Queue the tasks in this order and, with `wait`, drive the queue until each has landed or been refused.

    A task that has landed is finished and taken down. `allow_secrets` is a person's reason to let secrets land.
    """
    tasks = [session.tasks.show(task) for task in dict.fromkeys(task_ids or [session.here.task_id(None)])]
    on_terminal = wait and _may_ask_for_a_passphrase(session, tasks[0])
    results: dict[str, Landed] = {}
    # For each task in the queue, whether it is this call that put it there.
    queued: dict[str, bool] = {}
    try:
        for task in tasks:
            try:
                asked = request(session, task, into=into, allow_secrets=allow_secrets)
            except Refusal as refusal:
                if len(tasks) == 1:
                    raise
                asked = Landed(
                    task.id, task.status, QueueState.REFUSED, changed=False, error=Objection.of(refusal)
                )
            if isinstance(asked, Landed):
                results[task.id] = asked
            else:
                queued[task.id] = asked
        if wait:
            _wait(session, list(queued), on_terminal)
    except KeyboardInterrupt:
        _give_up(session, queued)
        raise
    if not wait and queued:
        _leave(session, list(queued))
    results |= {task: conclude(session, task, clear=wait) for task in queued}
    if len(tasks) == 1 and (error := results[tasks[0].id].error):
        raise error.refusal()
    return [results[task.id] for task in tasks]


def request(
    session: Session,
    task: Task,
    *,
    into: str | None = None,
    allow_secrets: str | None = None,
    collected: bool = False,
) -> Landed | bool:
    """Take a task through the gate and into the queue, and return whether it is new there.

    If the base has its work already, it is finished and taken down instead. For `collected`, see `local_checks`.
    """
    if task.delivery and task.merged and not lookup.branch(session, task):
        return Landed(task.id, task.status, QueueState.LANDED, None, task.delivery.merge_commit, False, True)
    if task.status is Status.CANCELLED:
        refusals.require_unfinished(task, "be landed")
    session.tasks.authorize_shipping(task.id, "land")
    session.require_no_secret(allow_secrets, task.id)
    earlier = session.tasks.entries_of([task.id]).get(task.id)
    if earlier and earlier.state is QueueState.MERGING:
        return False
    work = local_checks.finished_branch(session, task, collected=collected)
    session.configs.trusted(work.repository)
    ref = _target(session, task, work, into)
    if commit := _found_merged(session, task, work, ref):
        removed = clear_away.now(session, task, work.tip, ref)
        return Landed(task.id, Status.DONE, QueueState.LANDED, bases.short(ref), commit, removed=removed)
    allowed = bool(earlier and earlier.allow_secrets and earlier.tip == work.tip and not earlier.state.ended)
    destination = gate.Destination(ref, lands=True, allow_secrets=allowed or allow_secrets is not None)
    leak = gate.check(session, task, work.tip, destination).leak
    if leak and allow_secrets is not None:
        session.tasks.allow_secrets(task.id, work.tip, leak.variables, allow_secrets)
    return session.tasks.enqueue(task.id, ref, work.tip, allow_secrets=leak is not None)


def conclude(session: Session, task_id: str, *, clear: bool = True) -> Landed:
    """Say what has become of a task's entry. With `clear`, a task that has landed is taken down."""
    entry, task = session.tasks.entries_of([task_id])[task_id], session.tasks.show(task_id)
    base = bases.short(entry.base)
    # One that was merged by hand while it waited has left the queue, and has landed all the same.
    by_hand = task.delivery and task.merged and task.delivery.commit == entry.tip
    if task.delivery and (entry.state is QueueState.LANDED or (entry.state.ended and by_hand)):
        commit = entry.merge.commit if entry.merge else task.delivery.merge_commit
        removed = clear and clear_away.now(session, task, entry.tip, entry.base)
        return Landed(task.id, task.status, QueueState.LANDED, base, commit, removed=removed)
    refused = entry.state is QueueState.REFUSED
    return Landed(
        task.id,
        task.status,
        entry.state,
        base,
        changed=not refused,
        error=entry.objection if refused else None,
    )


def drive_all(session: Session) -> None:
    """Drive the queue of each base of the caller's project, as far as nobody else does."""
    project = session.tasks.own_project()
    for base in queue_driver.needs_a_driver(session, project):
        queue_driver.drive(session, project, base)


def _wait(session: Session, tasks: list[str], on_terminal: bool) -> None:
    claims = {task.id: task.claim.id for task in session.tasks.show_all(tasks) if task.claim}

    def pending() -> list[QueueEntry]:
        return [entry for entry in session.tasks.entries_of(tasks).values() if not entry.state.ended]

    def renew() -> None:
        session.tasks.renew_leases(claims)

    def drive(first: QueueEntry) -> bool:
        def ours() -> list[QueueEntry]:
            return [entry for entry in pending() if entry.base == first.base]

        project = session.tasks.project_of(first.task)
        if not queue_driver.drive(
            session, project, first.base, until=lambda: not ours(), on_tick=renew, terminal=on_terminal
        ):
            return False
        # Nothing in the queue repairs the base, and the caller cannot wait until someone does.
        for entry in ours():
            if entry.state is QueueState.BASE_RED and entry.objection:
                session.tasks.refuse_entry(entry, entry.objection)
        return True

    while waiting := pending():
        if drive(waiting[0]):
            continue
        with session.reporter.step("queue", f"another command is landing on {bases.short(waiting[0].base)}"):
            lock = base_move.lock(repository_of(session.tasks.project_of(waiting[0].task)), waiting[0].base)
            while pending() and not lock.acquire(wait=False):
                time.sleep(_POLL)
                session.reporter.tick()
                renew()
            lock.release()


def _give_up(session: Session, queued: dict[str, bool]) -> None:
    """After Ctrl-C, take back what this call asked for. After any other signal, it stays in the queue."""
    withdrawn = [task for task, is_ours in queued.items() if is_ours]
    if client_process.interrupted_by() not in (0, signal.SIGINT):
        withdrawn = []
    for task in withdrawn:
        with suppress(Refusal):
            session.tasks.dequeue(task)
    if staying := [task for task in queued if task not in withdrawn]:
        _leave(session, staying)


def _leave(session: Session, tasks: list[str]) -> None:
    for task in tasks:
        session.tasks.leave_unattended(task)
    repositories = {repository_of(session.tasks.project_of(task)) for task in tasks}
    if not all(daemon.announce(session, each, refill_in=None) for each in repositories):
        again = task_command("workspace land", tasks[0])
        session.reporter.note(f"no daemon runs, so the queue moves only while something waits on it: {again}")


def _found_merged(session: Session, task: Task, work: TaskBranch, ref: str) -> str | None:
    """If the base already has the branch's work, finish the task and return the commit that merged it."""
    git_dir = work.repository.git_dir
    base = lookups.resolve(git_dir, ref)
    assert base
    delivery = task.delivery
    if delivery and delivery.commit == work.tip and delivery.merge_commit:
        commit = lookups.resolve(git_dir, delivery.merge_commit)
        if commit and merge_detection.contains(git_dir, base, commit):
            return commit
    own = session.tasks.was_submitted(task.id, work.tip)
    commit = merge_detection.merged_as(work.git, git_dir, base, work.branch, work.tip, own=own)
    if commit:
        session.tasks.record_merged(task.id, work.tip, commit)
    return commit


def _target(session: Session, task: Task, work: TaskBranch, into: str | None) -> str:
    """Return the full ref of the local branch to land on."""
    repository = work.repository
    git_dir, ref = repository.git_dir, work.base if into is None else f"refs/heads/{into}"
    if ref.startswith("refs/remotes/"):
        ref = f"refs/heads/{ref.split('/', 3)[-1]}"
    elif into is None and ref.startswith("refs/heads/") and not lookups.resolve(git_dir, ref):
        # The workspace was started from another task's branch, which has landed since.
        ref = bases.default(repository, session.configs.of(repository).workspace.base).name
    if (
        not ref.startswith("refs/heads/")
        or ref == f"refs/heads/{work.branch}"
        or not lookups.resolve(git_dir, ref)
    ):
        raise Refusal(
            Code.BAD_REF,
            f"{task.id} cannot land on {bases.short(ref)}, which is no other local branch. Name one with --into",
            hint=shlex.join(["git", "-C", repository.root, "branch"]),
        )
    if into is not None and ref != work.base:
        if session.actor.confined:
            raise refusals.not_human(
                session.actor, "choose another base", task_command("workspace land", task.id)
            )
        for other in session.state.all().values():
            if other.repository == repository and other.task and f"refs/heads/{other.branch}" == ref:
                session.tasks.authorize(other.task, "land on the branch of")
    return ref


def _may_ask_for_a_passphrase(session: Session, task: Task) -> bool:
    if not client_process.has_terminal():
        return False
    repository = repository_of(session.tasks.project_of(task.id))
    if Git().of(repository).maybe("config", "--type=bool", "commit.gpgSign") != "true":
        return False
    client_process.require_own_process()
    return True
