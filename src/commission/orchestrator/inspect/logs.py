"""`workspace logs`."""

import os
from collections.abc import Iterator

from commission.core.model.records import Task
from commission.orchestrator.context import slugs
from commission.orchestrator.context.session import Session
from commission.refusal import Code, Refusal, task_command
from commission.workspace.job import log_path
from commission.workspace.output import logfile


def read(
    session: Session, task_id: str | None, service: str | None = None, *, follow: bool = False
) -> Iterator[bytes]:
    """Yield the masked output of a task's hooks, agents and services, or of one service. Logs outlast `down`."""
    task = session.tasks.show(session.here.task_id(task_id))
    path = _own_log(session, task)

    def growing() -> bool:
        workspace = session.state.for_task(task.id) if follow else None
        if workspace is None:
            return False
        if service is not None:
            return service in workspace.services and workspace.services[service].running
        return workspace.unsettled or bool(workspace.agent and workspace.agent.alive)

    if service is None:
        yield from logfile.read(path, growing)
    for name, each in logfile.of_services(path).items():
        if service is None and not follow:
            yield _heading(name)
            yield from logfile.read(each)
    if service is not None:
        workspace = session.state.for_task(task.id)
        if service not in {*logfile.of_services(path), *(workspace.services if workspace else ())}:
            hint = task_command("workspace logs", task.id)
            raise Refusal(Code.NOT_FOUND, f"{task.id} has no log of a service {service!r}", hint=hint)
        yield from logfile.read(log_path(session.home, task.id, service), growing)


def tail(session: Session, task_id: str, size: int) -> str:
    """Return the end of a task's log, followed by the end of each of its services' logs."""
    path = _own_log(session, session.tasks.show(task_id))
    ends = [logfile.tail(path, size)]
    for name, each in logfile.of_services(path).items():
        ends += [_heading(name), logfile.tail(each, size // 4)]
    return b"".join(ends).decode(errors="replace")


def _own_log(session: Session, task: Task) -> str:
    path = log_path(session.home, task.id)
    if os.path.exists(path):
        logfile.assign(path, slugs.of(task.id, task.created_at))
    return path


def _heading(service: str) -> bytes:
    return f"==> service {service} <==\n".encode()
