"""What a task needs in order to be done. Children, criteria, approval, rewrites and evidence are checked in turn."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from commission.core.graph import links
from commission.core.model import validation
from commission.core.model.context import Context
from commission.core.model.enums import Status
from commission.core.model.git_facts import NO_NEEDS, BranchOwner, GitFacts, GitNeeds
from commission.core.model.records import Task, moment
from commission.core.query import reads
from commission.core.query.projects import get_project
from commission.core.settings import gates
from commission.core.workflow import rewrites, verdicts
from commission.refusal import Code, Refusal, command, task_command

# Forcing overrides commission's own checks. It cannot finish a child, or replace a person's approval.
_FORCEABLE = (Code.UNCHECKED_CRITERIA, Code.MISSING_EVIDENCE)


@dataclass(frozen=True)
class Unmet:
    """A condition that a task does not meet, what exactly is missing, and a command that helps."""

    code: str
    message: str
    missing: list[str]
    hint: str


def about_tasks(ctx: Context, tasks: Sequence[str]) -> GitNeeds:
    """What is needed from git before it can be told whether these tasks can be done."""
    if not tasks:
        return NO_NEEDS
    rows = ctx.store.rows(
        f"""SELECT t.id, t.created_at, e.patch, e.draft FROM json_each(:tasks) j
            CROSS JOIN tasks t ON t.id = j.value{reads.reached(ctx)} AND t.gate IS NOT NULL
            CROSS JOIN evidence e ON e.task = t.key
        UNION SELECT t.id, t.created_at, r.patch, r.draft FROM json_each(:tasks) j
            CROSS JOIN tasks t ON t.id = j.value{reads.reached(ctx)} CROSS JOIN rewrites r ON r.task = t.key""",
        tasks=json.dumps(tasks),
    )
    recorded = [
        (BranchOwner(task, moment(at), get_project(ctx, task)), patch)
        for task, at, *patches in rows
        for patch in patches
        if patch is not None
    ]
    return verdicts.about_tasks(ctx, tasks) | GitNeeds(comparisons=recorded)


def about_task(ctx: Context, task: str, *_args: object, **_kwargs: object) -> GitNeeds:
    """What `about_tasks` needs, for an operation whose first argument is its one task."""
    return about_tasks(ctx, [task] if validation.is_text(task) else [])


def unmet(ctx: Context, git: GitFacts, task: Task, given: Collection[str] = ()) -> list[Unmet]:
    """What the task still needs in order to be done, apart from the kinds of evidence `given`."""
    found = [
        open_children(ctx, task),
        _criteria(task),
        _approval(ctx, git, task),
        None if ctx.actor.human else rewrite(ctx, git, task),
        _evidence(ctx, git, task, given),
    ]
    return [each for each in found if each]


def require(
    ctx: Context, git: GitFacts, task: Task, *, force: bool = False, given: Collection[str] = ()
) -> list[str]:
    """Refuse unless the task can be done. Returns what `force` had to override."""
    needs = unmet(ctx, git, task, given)
    if blocking := [each for each in needs if not (force and each.code in _FORCEABLE)]:
        message = f"{task.id} cannot be done: {'; '.join(each.message for each in blocking)}"
        if all(each.code in _FORCEABLE for each in blocking):
            message += f". If that no longer applies: {task_command('done', task.id, '--force', '-m', 'WHY')}"
        elif force:
            message += ". That cannot be forced"
        missing = [item for each in blocking for item in each.missing]
        raise Refusal(Code(blocking[0].code), message, missing=missing, hint=blocking[0].hint)
    return [item for each in needs for item in each.missing]


def open_children(ctx: Context, task: Task) -> Unmet | None:
    if children := links.unfinished_children(ctx, task.id):
        return Unmet(
            Code.OPEN_CHILDREN, "it has unfinished children", children, task_command("why", children[0])
        )
    return None


def _criteria(task: Task) -> Unmet | None:
    unchecked = {number: each.text for number, each in enumerate(task.criteria) if not each.checked}
    if not unchecked:
        return None
    counted = "1 criterion is" if len(unchecked) == 1 else f"{len(unchecked)} criteria are"
    return Unmet(
        Code.UNCHECKED_CRITERIA,
        f"{counted} unchecked (check one only once it is true)",
        [f"criterion {number}: {text}" for number, text in unchecked.items()],
        task_command("check", task.id, numbers=list(unchecked)),
    )


def rewrite(ctx: Context, git: GitFacts, task: Task) -> Unmet | None:
    if (reason := rewrites.outstanding(ctx, git, task.id)) is None:
        return None
    message = f"{reason}. Read it again and bring the work into line; a person's approval settles that"
    return Unmet(Code.REWRITTEN, message, ["approval"], approval_hint(ctx, task))


def approval_hint(ctx: Context, task: Task) -> str:
    """The caller's next step towards a person's approval of the task."""
    if ctx.actor.human:
        return task_command("approve", task.id)
    if task.status in (Status.OPEN, Status.IN_PROGRESS):
        return task_command("review", task.id)
    return command("inbox")


def _approval(ctx: Context, git: GitFacts, task: Task) -> Unmet | None:
    if (reason := verdicts.outstanding(ctx, git, task)) is None:
        return None
    return Unmet(Code.NEEDS_APPROVAL, reason, ["approval"], approval_hint(ctx, task))


def _evidence(ctx: Context, git: GitFacts, task: Task, given: Collection[str]) -> Unmet | None:
    wanted = [kind for kind in gates.kinds_for(ctx, task) if kind not in given]
    if not wanted:
        return None
    sql = "SELECT kind, patch, draft FROM evidence WHERE task = :key"
    attached = ctx.store.rows(sql, key=reads.key_of(ctx, task.id))
    current = {
        kind
        for kind, patch, draft in attached
        if patch is None or git.is_unchanged(task.id, patch) or (draft and git.is_unchanged(task.id, draft))
    }
    kinds = [kind for kind in wanted if kind not in current]
    if not kinds:
        return None
    outdated = any(kind in kinds for kind, _, _ in attached)
    why = ", since the work on its branch has changed after that was given" if outdated else ""
    return Unmet(
        Code.MISSING_EVIDENCE,
        f"the gate {task.gate} lacks evidence of {', '.join(kinds)}{why}",
        [f"evidence.{kind}" for kind in kinds],
        task_command("evidence", task.id, evidence=dict.fromkeys(kinds, "REF")),
    )
