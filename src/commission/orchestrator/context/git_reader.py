"""Reading the facts that core needs about git from the repositories on this machine."""

from commission.core.model.git_facts import ApprovalCheck, GitFacts, GitNeeds
from commission.core.model.records import Project
from commission.orchestrator.context.configs import Configs
from commission.orchestrator.context.storage import Storage, repository_of
from commission.refusal import Refusal
from commission.workspace.git import guidance


def read(storage: Storage, configs: Configs, needs: GitNeeds) -> GitFacts:
    digests = {project.key: _guidance(storage, configs, project) for project in needs.guidance}
    if not needs.patches and not needs.approvals:
        return GitFacts(digests)
    # A claim needs only guidance, and should not pay for loading the code that compares branches.
    from commission.orchestrator.context import task_branch

    patches = {}
    for owner in needs.patches:
        branch = task_branch.find(storage, owner)
        patches[owner.task] = branch.patch() if branch else None
    approvals = {}
    for owner, patch in needs.approvals:
        branch = task_branch.find(storage, owner)
        # A branch is deleted only after the base has its changes, so a missing branch counts as unchanged.
        approvals[owner.task] = ApprovalCheck(patch, unchanged=branch is None or branch.makes(patch))
    return GitFacts(digests, patches, approvals)


def _guidance(storage: Storage, configs: Configs, project: Project) -> dict[str, str] | None:
    if not storage.has_repository(project):
        return None
    repository = repository_of(project)
    try:
        config = configs.if_present(repository)
    except Refusal:
        return None  # A broken config is no reason to refuse a claim.
    return guidance.fingerprint(repository, config.guidance if config else None)
