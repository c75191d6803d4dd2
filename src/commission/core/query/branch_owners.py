"""What an operation has to ask of git about a task's branch."""

from commission.core.model.context import Context
from commission.core.model.git_facts import NO_NEEDS, BranchOwner, GitNeeds
from commission.core.query import reads
from commission.core.query.projects import get_project


def of(ctx: Context, task: str, commit: str | None = None) -> BranchOwner:
    return BranchOwner(task, reads.show(ctx, task).created_at, get_project(ctx, task), commit)


def about_work(ctx: Context, task: str, *_args: object, **_kwargs: object) -> GitNeeds:
    """The task's patch and its draft are needed. A task that was never claimed has neither."""
    if not ctx.store.row("SELECT 1 FROM claims WHERE task = :key", key=reads.key_of(ctx, task)):
        return NO_NEEDS
    owner = of(ctx, task)
    return GitNeeds(patches=[owner], drafts=[owner])
