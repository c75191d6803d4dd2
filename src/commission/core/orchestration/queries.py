"""Small reads that the orchestrator needs as operations of their own."""

from commission.core.graph import links
from commission.core.model.context import Context
from commission.core.model.records import Project, Task
from commission.core.orchestration.fleet_claims import fleet_claims
from commission.core.query import reads
from commission.core.workflow import authorization
from commission.refusal import Code, Refusal, task_command


def registered_project(ctx: Context) -> Project | None:
    """The caller's project, or None if no write has registered it yet."""
    return ctx.registered()


def own_project(ctx: Context) -> Project:
    """The caller's project, registered if need be."""
    return ctx.project()


def authorize(ctx: Context, task: str, action: str) -> Task:
    """Return the task, or refuse unless the caller is a person or its holder. `action` is the verb for a refusal."""
    with ctx.store.read():
        found = reads.show(ctx, task)
        authorization.require_holder(ctx, found, action)
    return found


def authorize_shipping(ctx: Context, task: str, verb: str) -> None:
    """Refuse unless the caller may `land` or `submit` the task. A fleet's agent may do only what its fleet would."""
    with ctx.store.read():
        authorization.require_holder(ctx, reads.show(ctx, task), verb, ships=True)
        claim = fleet_claims(ctx, [task]).get(task) if ctx.actor.confined else None
        if claim and claim.ship not in (None, verb):
            message = f"the fleet that works on {task} was not told to {verb} it. Commit the work and exit"
            raise Refusal(Code.HUMAN_ONLY, message, hint=task_command("workspace diff", task))


def require_own_task(ctx: Context, task: str | None, action: str) -> None:
    """Refuse a caller that commission started for another task. None stands for tasks that are yet to be chosen."""
    authorization.require_own_task(ctx, task, action)


def is_holder(ctx: Context, task: str) -> bool:
    """Whether the task's latest claim is the caller's. It refuses a caller whose claim has been superseded."""
    with ctx.store.read():
        return authorization.is_holder(ctx, reads.show(ctx, task))


def finished_blockers(ctx: Context, task: str) -> list[Task]:
    """The done tasks whose work this one builds on."""
    blockers = links.finished_blockers(ctx, task)
    return reads.show_all(ctx, blockers) if blockers else []


def write_counter(ctx: Context) -> int:
    """A number that changes whenever another connection has written to the store.

    Reading it opens the store, so it raises a refusal if the store cannot be used.
    """
    return int(ctx.store.row("PRAGMA data_version")[0])


def store_damage(ctx: Context) -> str | None:
    """What SQLite finds wrong with the store's file, if anything."""
    return ctx.store.damage()
