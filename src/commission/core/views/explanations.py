"""`why`: explaining what keeps a task from starting or finishing."""

from dataclasses import dataclass

from commission.core.model.context import Context
from commission.core.model.enums import Order, Status
from commission.core.model.git_facts import GitFacts, needs_git
from commission.core.query import lists, permissions, readiness, reads
from commission.core.query.projects import get_project
from commission.core.workflow import completion, obstacles
from commission.core.workflow.completion import Unmet


@dataclass(frozen=True)
class Why:
    id: str
    title: str
    status: Status
    ready: bool
    blocked: bool
    # What keeps the task off the frontier.
    reasons: list[Unmet]
    # The task's position on its project's frontier, counted from 1, and the order that puts it there.
    position: int | None
    order: Order
    # Why the caller may not take the task, whether or not it is ready.
    reserved: str | None
    # The unmet requirements for which `done` would refuse the task.
    to_finish: list[Unmet]


@needs_git(completion.about_task)
def why(ctx: Context, git: GitFacts, task: str) -> Why:
    """Why a task is ready or not, its place on the frontier, who may take it, and what finishing it needs."""
    with ctx.store.read():
        found = reads.show(ctx, task)
        project, exclusion = get_project(ctx, task), permissions.exclusion(ctx, found)
        position = None
        if found.ready:
            keys = lists.sort_keys(project.order)
            (position,) = ctx.store.row(
                f"""SELECT count(*) FROM tasks t WHERE project = :project AND closed_at IS NULL
                    AND ({keys}) <= (SELECT {keys} FROM tasks t WHERE id = :id) AND {readiness.READY}""",
                project=project.key,
                id=task,
                **readiness.values(ctx),
            )
        return Why(
            id=task,
            title=found.title,
            status=found.status,
            ready=found.ready,
            blocked=found.blocked,
            reasons=obstacles.of(ctx, found),
            position=position,
            order=project.order,
            reserved=exclusion.message if exclusion else None,
            to_finish=[] if found.status.finished else completion.unmet(ctx, git, found),
        )
