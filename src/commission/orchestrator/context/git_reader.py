"""Reading the facts that core needs about git from the repositories on this machine."""

from dataclasses import replace
from functools import cache, partial

from commission.core.model.git_facts import GitFacts, GitNeeds
from commission.core.model.records import Project
from commission.orchestrator.context.configs import Configs
from commission.orchestrator.context.storage import Storage, repository_of
from commission.refusal import Refusal
from commission.workspace.git import guidance


def read(storage: Storage, configs: Configs, needs: GitNeeds) -> GitFacts:
    digests = {project.key: _guidance(storage, configs, project) for project in needs.guidance}
    if not replace(needs, guidance=()):
        return GitFacts(digests)
    # A claim needs only guidance, and should not pay for loading the code that compares branches.
    from commission.orchestrator.context import task_branch

    find = cache(partial(task_branch.find, storage))
    comparisons: dict[str, dict[str, bool]] = {}
    for owner, patch in dict.fromkeys(needs.comparisons):
        # A branch is deleted only after the base has its changes, so a missing branch counts as unchanged.
        branch = find(owner)
        comparisons.setdefault(owner.task, {})[patch or ""] = branch is None or branch.makes(patch or None)
    return GitFacts(
        digests,
        patches={owner.task: branch.patch() if (branch := find(owner)) else None for owner in needs.patches},
        drafts={owner.task: branch.draft() if (branch := find(owner)) else None for owner in needs.drafts},
        comparisons=comparisons,
        tips={
            owner.task: branch.tip for owner in needs.tips if (branch := find(owner)) and branch.has_commits()
        },
        unlanded=[
            owner.task for owner in needs.landings if (branch := find(owner)) and not branch.is_in_base()
        ],
    )


def _guidance(storage: Storage, configs: Configs, project: Project) -> dict[str, str] | None:
    if not storage.has_repository(project):
        return None
    repository = repository_of(project)
    try:
        config = configs.if_present(repository)
    except Refusal:
        return None  # A broken config is no reason to refuse a claim.
    return guidance.fingerprint(repository, config.guidance if config else None)
