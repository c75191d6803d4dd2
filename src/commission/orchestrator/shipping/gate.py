"""The gate: one check of a task and a commit, which every route passes before a base moves or a branch is published.

It reads commits and the store, and never the task's folder, so it gives the same answer after `down`.
"""

import os
import re
import shlex
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from urllib.parse import unquote

from commission.core.model.records import Task
from commission.core.model.shipping import Shipment, evidence
from commission.orchestrator.context import drafts, lookup, slugs
from commission.orchestrator.context.session import Session
from commission.orchestrator.context.task_branch import TaskBranch
from commission.refusal import Code, Refusal, task_command
from commission.text.wording import counted, first_few, listed
from commission.workspace.config.known_secrets import KnownSecrets
from commission.workspace.git import bases, branches, commit_checks, lookups, merge_detection, patches, search
from commission.workspace.git.command import Git
from commission.workspace.merge import secret_scan
from commission.workspace.merge.secret_scan import Leak
from commission.workspace.state.records import CONFIG_FILE, FOLDER_PREFIX, Repository

_MOST_NAMED = 50


@dataclass(frozen=True)
class Destination:
    """Where a commit is to go."""

    # The full name of the base. A landing moves it; otherwise the branch goes to that base's remote.
    base: str
    lands: bool
    allow_secrets: bool = False
    # The key of the queue's entry, if it is the queue that asks.
    entry: int | None = None
    # Once it has been built on top of the base: the commit that it was put on, and the result.
    built: tuple[str, str] | None = None


@dataclass(frozen=True)
class Passed:
    shipment: Shipment
    # The commit that the task's diff starts from.
    fork: str
    # The secrets that leave with it because a person has allowed that.
    leak: Leak | None


def check(session: Session, task: Task, commit: str, destination: Destination) -> Passed:
    """Refuse unless this commit may leave as the task's work, to this destination, for the session's actor."""
    work = _branch_at(session, task, commit)
    repository = work.repository
    config = session.configs.of(repository).workspace
    targets = bases.tips(repository.git_dir, destination.base)
    fork = patches.fork_point(repository.git_dir, list(dict.fromkeys([*work.bases, *targets])), commit)
    if fork is None:
        message = f"{task.id} shares no history with {bases.short(destination.base)}"
        raise Refusal(
            Code.BAD_REF, message, hint=shlex.join(["git", "-C", repository.root, "log", "-5", commit])
        )
    contents = _contents(repository, fork, commit)
    if not contents.changed:
        raise no_commits(task.id)
    _require_all_shown(task, work, fork, destination, config.base)
    known = session.known_secrets(repository, task.id, slugs.of(task.id, task.created_at))
    leak = _leak(repository, known, fork, commit)
    if leak and not destination.allow_secrets:
        raise leak.refusal(task_command("workspace diff", task.id))
    _require_fit(session, task, contents)
    if not destination.lands:
        _require_fit_to_publish(
            session, task, work, fork, known, bases.on_remote(repository, destination.base, config.base)[0]
        )
    protected = [path for path in contents.changed if path.lower() in _config_paths(repository)]
    for old, new in [(fork, commit), *([destination.built] if destination.built else [])]:
        # If the base has renamed a file, the change to it arrives under another path than the branch has.
        protected += commit_checks.matching(work.git, old, new, config.protect)
    shipment = Shipment(
        task.id,
        commit,
        finishes=destination.lands,
        evidence=list(evidence(commit, "some" if config.hooks.verify else "")),
        protected=sorted({*protected, *contents.excused}),
        commits=contents.commits,
        includes=_other_tasks_at(session, task, work, contents.commits),
        entry=destination.entry,
    )
    session.tasks.require_shippable(shipment)
    return Passed(shipment, fork, leak)


def no_commits(task: str) -> Refusal:
    message = f"{task} has no commits that change anything. Commit its work, or if it needed none, use `done`"
    return Refusal(Code.NO_COMMITS, message, hint=task_command("workspace diff", task))


@dataclass(frozen=True)
class _Contents:
    commits: list[str]
    changed: list[str]
    with_markers: list[str]
    # Files with markers that pass only because the branch itself has changed their attributes.
    excused: list[str]
    link_targets: dict[str, str]
    stray_gitlinks: list[str]


# A landing passes the gate three times, and what is in a range of commits never changes.
@lru_cache(maxsize=256)
def _contents(repository: Repository, fork: str, commit: str) -> _Contents:
    git = Git().of(repository)
    changed = commit_checks.changed_paths(git, fork, commit)
    with_markers = by_old_attributes = commit_checks.with_conflict_markers(
        git, fork, commit, attributes_of=commit
    )
    if any(os.path.basename(each.path) == ".gitattributes" for each in changed):
        by_old_attributes = commit_checks.with_conflict_markers(git, fork, commit, attributes_of=fork)
    return _Contents(
        [each.id for each in lookups.commits_between(repository.git_dir, fork, commit)],
        [each.path for each in changed],
        with_markers,
        [path for path in by_old_attributes if path not in with_markers],
        commit_checks.link_targets(git, changed),
        commit_checks.stray_gitlinks(git, changed, commit),
    )


@lru_cache(maxsize=256)
def _leak(repository: Repository, known: KnownSecrets, fork: str, commit: str) -> Leak | None:
    return secret_scan.find(Git().of(repository), known, fork, commit)


def _branch_at(session: Session, task: Task, commit: str) -> TaskBranch:
    work = lookup.branch(session, task)
    if work is None or work.tip != commit:
        message = f"the branch of {task.id} is no longer at {commit[:10]}, the commit that was to be shipped"
        raise Refusal(Code.VERSION_CONFLICT, message, hint=task_command("workspace diff", task.id))
    return work


def _other_tasks_at(session: Session, task: Task, work: TaskBranch, commits: list[str]) -> list[str]:
    """The other tasks whose branch is at one of these commits, apart from those that were started from this one."""
    repository, ours = work.repository, f"refs/heads/{work.branch}"
    known = [(each.task, each.name, each.base) for each in branches.noted(repository)]
    known += [
        (each.task, each.branch, each.base)
        for each in session.state.all().values()
        if each.repository == repository
    ]
    others = [
        (other, f"refs/heads/{name}")
        for other, name, base in known
        if name and other not in ("", task.id) and base != ours
    ]
    tips, included = lookups.branch_tips(repository.git_dir, [ref for _, ref in others]), set(commits)
    return [other for other, ref in others if tips.get(ref) in included]


def _config_paths(repository: Repository) -> set[str]:
    """The config's path, and that of the file that it links to if it is a link."""
    real = os.path.realpath(f"{repository.root}/{CONFIG_FILE}")
    return {CONFIG_FILE, os.path.relpath(real, repository.root).lower()}


def _require_all_shown(
    task: Task, work: TaskBranch, fork: str, destination: Destination, configured_base: str | None
) -> None:
    """Refuse a branch that starts from commits which its destination lacks, since its diff leaves those out."""
    repository, git = work.repository, work.git
    if destination.lands:
        onto = bases.current(repository.git_dir, destination.base)
        if onto is None or merge_detection.contains(repository.git_dir, onto.commit, fork):
            return
        there, known_there, remedy = bases.short(destination.base), onto.commit, "Bring those there first"
    else:
        remote, branch = bases.on_remote(repository, destination.base, configured_base)
        remotes = git.text("remote").splitlines()
        if not remotes:
            return
        there, remedy = f"{remote}/{branch}", "Push those first"
        known_there = f"--remotes={remote}" if remote in remotes else "--remotes"
    unshown = git.text("rev-list", fork, "--not", known_there).split()
    if unshown:
        raise Refusal(
            Code.UNSHOWN_COMMITS,
            f"{task.id} starts from {counted(len(unshown), 'commit')} that {there} lacks and that its diff leaves out."
            f" {remedy}, or move the branch off them: git rebase --onto {there} {fork[:10]}",
            missing=first_few([commit[:10] for commit in unshown], _MOST_NAMED),
            hint=shlex.join(
                ["git", "-C", repository.root, "log", "--oneline", fork[:10], "--not", known_there]
            ),
        )


def _require_fit_to_publish(
    session: Session, task: Task, work: TaskBranch, fork: str, known: KnownSecrets, remote: str
) -> None:
    """Refuse a branch whose name holds a secret, or that was renamed to one that others use on the remote."""
    git_dir, rename = work.repository.git_dir, shlex.join(["git", "-C", work.repository.root, "branch"])
    found = known.found_in(os.fsencode(work.branch))
    if names := sorted({known.names[form] for form in found if not search.is_in_tree(work.git, fork, form)}):
        message = (
            f"the name of the branch of {task.id} holds the value of {', '.join(names)}. Rename the branch"
        )
        raise Refusal(Code.SECRET, message, missing=names, hint=task_command("show", task.id))
    theirs = lookups.resolve(git_dir, f"refs/remotes/{remote}/{work.branch}")
    if (
        theirs is None
        or session.tasks.was_submitted(task.id, theirs)
        or not branches.was_renamed(work.repository, work.branch)
    ):
        return
    if merge_detection.contains(git_dir, fork, theirs) or not merge_detection.contains(
        git_dir, work.tip, theirs
    ):
        message = (
            f"the branch of {task.id} was renamed to {work.branch}, which {remote} has already. Rename it"
        )
        raise Refusal(Code.BAD_REF, message, hint=rename)


def _is_in_a_workspace(session: Session, task: Task, target: str) -> bool:
    """Whether a link's target names a workspace, by its own folder or by the link that has its task's name."""
    if re.search(rf"(^|/){FOLDER_PREFIX}[0-9a-f]{{8}}(/|$)", target):
        return True
    if not os.path.isabs(target):
        return False
    own_folders = {os.path.realpath(folder) for folder in session.home.worktree_folders()}
    roots = {str(each.folder.parent) for each in session.state.all().values()}
    roots.add(str(drafts.new(session, session.tasks.project_of(task.id)).folder.parent))
    for step in (Path(target), *Path(target).parents):
        parent = os.path.realpath(step.parent)
        # A configured root may hold other things too, so only a task's name counts there.
        if parent in own_folders or (parent in roots and session.tasks.lease_states([unquote(step.name)])):
            return True
    return False


def _require_fit(session: Session, task: Task, contents: _Contents) -> None:
    if paths := contents.with_markers:
        message = (
            f"{listed(paths, _MOST_NAMED)}: conflict markers were committed. Resolve the conflicts. If a file is"
            " meant to have such lines, a person can approve a larger conflict-marker-size for it in .gitattributes"
        )
    elif paths := contents.stray_gitlinks:
        message = (
            f"{listed(paths, _MOST_NAMED)}: a nested git repository was committed without its files, and is no"
            " submodule. Add it as one, or `git rm --cached` it, remove its .git folder and add its files"
        )
    elif paths := [
        path for path, target in contents.link_targets.items() if _is_in_a_workspace(session, task, target)
    ]:
        message = f"{listed(paths, _MOST_NAMED)}: a symbolic link leads into a workspace. Make it relative"
    else:
        return
    hint = task_command("workspace diff", task.id)
    raise Refusal(Code.UNFIT_COMMIT, message, missing=first_few(paths, _MOST_NAMED), hint=hint)
