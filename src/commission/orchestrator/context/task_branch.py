"""A task's branch, whether its workspace is up or has been taken down."""

from dataclasses import dataclass, replace

from commission.core.model.git_facts import BranchOwner
from commission.orchestrator.context import slugs
from commission.orchestrator.context.storage import Storage, repository_of
from commission.workspace.git import bases, branches, merge_detection, merge_tree, patches, status_cache
from commission.workspace.git.command import Git
from commission.workspace.state.records import Phase, Repository, Workspace


@dataclass(frozen=True)
class TaskBranch:
    repository: Repository
    branch: str
    tip: str
    base: str
    # The workspace in which it is checked out, if the task has one.
    workspace: Workspace | None = None

    @property
    def git(self) -> Git:
        return Git().of(self.repository)

    @property
    def bases(self) -> list[str]:
        return bases.tips(self.repository.git_dir, self.base)

    def patch(self) -> str | None:
        """Return an id for the branch's changes, which an approval records. None if it has no changes."""
        return patches.identify(self.git, self.repository.git_dir, self.bases, self.tip)

    def draft(self) -> str | None:
        """Return an id for the branch's changes together with its uncommitted work. None if there is no such work."""
        workspace = self.workspace
        status = status_cache.fresh(workspace) if workspace else None
        if not (workspace and status and status.lines):
            return None
        # Few callers come this far, and that module loads all that a job needs.
        from commission.workspace.merge import authorship

        git_dir = self.repository.git_dir
        fork = patches.fork_point(git_dir, self.bases, self.tip)
        with merge_tree.scratch_objects(Git().at(workspace.path), git_dir) as git:
            tree = merge_tree.snapshot(
                git, workspace.admin, authorship.without_foreign(workspace, status.paths)
            )
            return patches.identify_tree(git, fork, tree)

    def has_commits(self) -> bool:
        return not merge_detection.any_contains(self.repository.git_dir, self.bases, self.tip)

    def is_in_base(self) -> bool:
        git_dir = self.repository.git_dir
        return any(merge_detection.has_changes(self.git, git_dir, base, self.tip) for base in self.bases)

    def makes(self, patch: str | None) -> bool:
        """Whether the branch makes exactly the changes that `patch` identifies, even after a rebase."""
        return patches.same(self.git, self.repository.git_dir, self.bases, self.tip, patch)


def find(storage: Storage, owner: BranchOwner) -> TaskBranch | None:
    """Return the branch of the task's workspace, or else the branch that `down` left. None if there is neither."""
    if not storage.has_repository(owner.project):
        return None
    repository = repository_of(owner.project)
    if workspace := storage.state.for_task(owner.task):
        workspace = follow_rename(storage, workspace)
        tip = branches.tip(repository, workspace.branch) if workspace.branch else None
        if not tip:
            return None
        return TaskBranch(repository, workspace.branch, owner.commit or tip, workspace.base, workspace)
    left = branches.left_by(repository, slugs.of(owner.task, owner.created_at))
    return TaskBranch(repository, left.name, owner.commit or left.commit, left.base) if left else None


def follow_rename(storage: Storage, workspace: Workspace) -> Workspace:
    """Return the workspace's record, brought up to date if its branch has been renamed."""
    if workspace.phase is not Phase.READY or not workspace.branch:
        return workspace
    followed = branches.follow_rename(workspace)
    if followed is not workspace:
        with storage.state.edit() as records:
            if current := records.get(workspace.id):
                records[current.id] = replace(
                    current, branch=followed.branch, made_branch=followed.made_branch
                )
    return followed
