"""What a task's workspace starts from: a base, or a branch that exists."""

import os
from dataclasses import replace

from commission.core.model.records import Task
from commission.orchestrator.context import slugs
from commission.orchestrator.context.session import Session
from commission.orchestrator.lifecycle import blockers
from commission.orchestrator.lifecycle.request import Request
from commission.refusal import Code, Refusal, command
from commission.workspace.git import bases, branches, lookups
from commission.workspace.git.branches import Branch
from commission.workspace.provision.kept import Kept
from commission.workspace.state.records import Workspace


def choose(session: Session, request: Request, task: Task | None, draft: Workspace) -> Workspace:
    """Return the draft, set to start from the branch that the workspace is to take over, if there is one."""
    if request.branch is not None:
        return _on_branch(draft, branches.find(session.job(draft).main_git, draft.repository, request.branch))
    if request.restore:
        return _from_kept_work(session, draft, request.restore)
    if (
        request.base is None
        and request.from_remote
        and (published := bases.published(draft.repository, draft.base))
    ):
        draft = replace(draft, commit=published.commit)
    if task is None:
        return draft
    left = branches.left_by(draft.repository, slugs.of(task.id, task.created_at))
    if left and request.base is None:
        return _on_branch(draft, left)
    if left:
        session.reporter.note(f"earlier work on {task.id} stays on the branch {left.name}")
    # A person who names a base decides what it has to have.
    if request.base is None or not session.actor.human:
        wanted = blockers.work_of(session, draft.repository, task.id, fetch=True)
        if wanted and request.base is None and not request.from_remote:
            # Looking for that work may have fetched it.
            draft = replace(
                draft, commit=(bases.current(draft.repository.git_dir, draft.base) or draft).commit
            )
        if missing := blockers.lacking(draft.repository, draft.commit, wanted):
            raise blockers.refusal(draft.repository, task.id, draft.base, missing)
    return draft


def _from_kept_work(session: Session, draft: Workspace, kept: Kept) -> Workspace:
    old = kept.workspace
    # Reuse the old id, and the old path if possible, since submodules and virtualenvs refer to them.
    place = os.path.dirname(old.path if os.path.isdir(os.path.dirname(old.path)) else draft.path)
    draft = replace(draft, id=old.id, path=f"{place}/{old.id}", in_home=old.in_home)
    if os.path.lexists(draft.path) or os.path.lexists(draft.admin):
        raise Refusal(
            Code.DAMAGED, f"something stands at {draft.path} or {draft.admin}", hint=command("doctor")
        )
    tip = branches.tip(draft.repository, old.branch)
    if tip and (tip == kept.tip or not kept.unsaved):
        return _on_branch(draft, Branch(old.branch, tip, old.made_branch, old.base))
    start = kept.tip or kept.head
    if not kept.unsaved or not start or not lookups.resolve(draft.repository.git_dir, start):
        return draft
    if tip:
        session.reporter.note(f"{old.branch} has moved since, so the work comes back on a branch of its own")
    return _on_branch(draft, Branch("" if tip else old.branch, start, True, old.base))


def _on_branch(workspace: Workspace, branch: Branch) -> Workspace:
    return replace(
        workspace,
        branch=branch.name,
        commit=branch.commit,
        made_branch=branch.made,
        follows=branch.follows,
        base=branch.base or workspace.base,
    )
