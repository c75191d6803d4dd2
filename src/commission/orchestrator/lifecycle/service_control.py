"""`workspace service`."""

from commission.orchestrator.context import lookup
from commission.orchestrator.context.session import Session
from commission.orchestrator.inspect import workspace_views
from commission.workspace.provision import services


def control(
    session: Session, task_id: str | None, name: str, *, stop: bool, start: bool
) -> tuple[workspace_views.View, bool]:
    """Stop a service, start it, or both. Says whether that changed anything."""
    found = lookup.prepared(session, task_id)
    session.tasks.authorize(found.task, "control the services of")
    with session.state.lock(found.id):
        job = session.job(lookup.prepared(session, found.task))
        if name not in job.workspace.services or start:
            services.declared(job, name)
        if start:
            session.configs.trusted(found.repository)
            lookup.require_intact(job.workspace)
        stopped = stop and services.stop(job, name)
        started = start and services.start(job, name)
        return workspace_views.view(session, job.workspace), stopped or started
