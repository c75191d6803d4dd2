"""A task's branch, whether its workspace is up or has been taken down."""

import hashlib
import re
from dataclasses import dataclass
from datetime import datetime

from commission.core.model.git_facts import BranchOwner
from commission.orchestrator.context.storage import Storage, repository_of
from commission.workspace.git import bases, branches, patches
from commission.workspace.git.command import Git
from commission.workspace.state.records import Repository


@dataclass(frozen=True)
class TaskBranch:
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

    def patch(self) -> str | None:
        """Return an id for the branch's changes, which an approval records. None if it has no changes."""
        return patches.identify(self.git, self.repository.git_dir, self.bases, self.tip)

    def makes(self, patch: str | None) -> bool:
        """Whether the branch makes exactly the changes that `patch` identifies, even after a rebase."""
        return patches.same(self.git, self.repository.git_dir, self.bases, self.tip, patch)


def find(storage: Storage, owner: BranchOwner) -> TaskBranch | None:
    """Return the branch of the task's workspace, or else the branch that `down` left. None if there is neither."""
    if not storage.has_repository(owner.project):
        return None
    repository = repository_of(owner.project)
    if workspace := storage.state.for_task(owner.task):
        tip = branches.tip(repository, workspace.branch) if workspace.branch else None
        return TaskBranch(repository, workspace.branch, tip, workspace.base) if tip else None
    left = branches.left_by(repository, slug(owner.task, owner.created_at))
    return TaskBranch(repository, left.name, left.commit, left.base) if left else None


def slug(task: str, created_at: datetime) -> str:
    """A task's name in lower-case letters and digits, which suits SQL and host names. It is unique across stores."""
    letters = re.sub(r"[^a-z0-9]", "", task.lower())[-32:]
    digest = hashlib.sha256(f"{task} {created_at.isoformat()}".encode()).hexdigest()
    return f"{'' if letters[:1].isalpha() else 't'}{letters}x{digest[:6]}"
