"""A task's branch, whether its workspace stands or has been taken down."""

from dataclasses import dataclass

from commission import core
from commission.core.model.records import Task
from commission.orchestrator.context import lookup
from commission.orchestrator.context.session import Session, repository_of
from commission.workspace.git import bases, branches, patches
from commission.workspace.git.command import Git
from commission.workspace.state.records import Repository


@dataclass(frozen=True)
class Work:
    repository: Repository
    branch: str
    tip: str
    base: str

    @property
    def git(self) -> Git:
        return Git().of(self.repository)

    @property
    def bases(self) -> list[str]:
        return bases.tips(self.repository.git_dir, self.base)


def of(session: Session, task: Task) -> Work | None:
    project = core.get_project(session, task.id)
    if not session.repository_here(project):
        return None
    repository = repository_of(project)
    if workspace := session.state.for_task(task.id):
        tip = branches.tip(repository, workspace.branch) if workspace.branch else None
        return Work(repository, workspace.branch, tip, workspace.base) if tip else None
    left = branches.left_by(repository, lookup.slug(task))
    return Work(repository, left.name, left.commit, left.base) if left else None


def patch(session: Session, task: Task) -> str | None:
    work = of(session, task)
    return patches.name(work.git, work.repository.git_dir, work.bases, work.tip) if work else None


def has_patch(session: Session, task: Task, named: str | None) -> bool:
    """A branch goes only once the base has its changes, so one that is gone has not changed."""
    work = of(session, task)
    return work is None or patches.same(work.git, work.repository.git_dir, work.bases, work.tip, named)
