"""What an agent is told: `prime` for commission itself, and `bundle` for one task."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from commission.core.history import attempts
from commission.core.model.context import Context
from commission.core.model.fleets import MOST_ATTEMPTS, Failure
from commission.core.model.git_facts import GitFacts, GitNeeds, needs_git
from commission.core.model.records import Task
from commission.core.query import lists, reads
from commission.core.query.projects import get_project
from commission.core.query.readiness import LINEAGE, Obstacle
from commission.core.views import details
from commission.core.views.details import Detail
from commission.core.workflow import authorization, completion, obstacles
from commission.core.workflow.completion import Unmet
from commission.refusal import Code, Refusal, task_command

PRIMER = """\
# commission
Several agents share this repository. `commission` keeps its tasks, and gives each to one agent at a time.

## The loop
1. `commission workspace up --next` claims the best ready task and prints the path of its own git worktree. \
Work only there, and do not use `git stash`, which all worktrees share. \
(`commission next --claim` claims without a worktree.)
2. `commission bundle ID` prints all you need for it. Inside a workspace, leave ID out.
3. Work and commit. `commission note ID "text"` records progress for whoever comes next.
4. `commission check ID N` ticks criterion N (from 0), once it is true. \
`commission evidence ID test=REF commit=SHA` attaches what a gate asks for.
5. `commission done ID` finishes it. If a person has to approve it, `commission review ID` and stop.
Cannot finish? Leave a note, then `commission release ID`.

## Also
- `commission add "Title" [-d TEXT] [--after ID] [--parent ID] [--criterion TEXT]` files work that you find. \
`commission apply FILE` files a whole plan.
- `commission ask ID "question"` puts a decision to a person. Do not guess.
- `commission ready`, `show ID`, `why ID` and `search WORDS` look things up.

## Rules
- A claim is a lease. `commission heartbeat ID` renews it; one that lapses goes to another agent.
- Exit code 2 is a refusal, and nothing changed. It lists what is `missing`, and its `hint` is a command \
that helps. Do not retry blindly or work around it.
- Only a person approves, rejects and answers. `done --force -m WHY` overrides only criteria and evidence, \
and is logged.
- Every command takes `--json` and `--help`.
"""
_MOST_HELD = 3
_SHORT_TITLE = 50
_MOST_RELATED = 10
_MOST_COMMENTS = 20
_EXCERPT = 2000


@dataclass(frozen=True)
class Place:
    """A task's workspace, as far as an agent has to know it."""

    path: str
    branch: str
    base: str
    ports: Mapping[str, int]
    # The files in which this workspace will conflict, by the other task or the base that it conflicts with.
    conflicts: Mapping[str, list[str]]


@dataclass(frozen=True)
class Bundle:
    task: Detail
    # The task's unfinished ancestors, nearest first, and the tasks that it links to. Ten of each at most.
    ancestors: list[Task]
    linked: list[Task]
    obstacles: list[Unmet]
    to_finish: list[Unmet]
    # Why the attempts since a person last answered have failed, oldest first.
    failures: list[str]
    # The project's guidance files.
    guidance: list[str]
    workspace: Place | None
    # The whole bundle as Markdown, for a prompt.
    text: str


def prime(ctx: Context, primer: str = PRIMER) -> str:
    """Teach a model that has never seen commission, in under 800 tokens."""
    held = lists.list_tasks(ctx, holder=ctx.actor.name, limit=_MOST_HELD)
    lines = [f"- {task.id[:40]}: {ascii(task.title)[1:-1][:_SHORT_TITLE]}\n" for task in held]
    return primer + ("\n## Claimed under your name\n" + "".join(lines) if held else "")


def _about_approval_and_guidance(ctx: Context, task: str, *_args: object, **_kwargs: object) -> GitNeeds:
    return replace(completion.about_task(ctx, task), guidance=[get_project(ctx, task)])


@needs_git(_about_approval_and_guidance)
def bundle(
    ctx: Context, git: GitFacts, task: str, workspace: Place | None = None, *, last_step: str = ""
) -> Bundle:
    """Gather all that an agent needs in order to start one task.

    `last_step` replaces the final instruction, for an agent that does not close the task itself.
    """
    with ctx.store.read():
        found, failures = details.detail.run(ctx, git, task), attempts.failures(ctx, task)
        sql = f"{LINEAGE} SELECT (SELECT id FROM tasks WHERE key = line.key) FROM line LIMIT :most OFFSET 1"
        above = ctx.store.rows(sql, key=reads.key_of(ctx, task), most=_MOST_RELATED)
        targets = [*found.after, *(link.task for link in found.links)]
        made = Bundle(
            task=found,
            ancestors=reads.show_all(ctx, [ancestor for (ancestor,) in above]),
            linked=reads.show_all(ctx, targets[:_MOST_RELATED]),
            # Leave out the caller's own claim: its holder would read "it is held" as a reason to leave the
            # task.
            obstacles=[
                each
                for each in obstacles.of(ctx, found)
                if not (each.code == Obstacle.HELD and _caller_is_holder(ctx, found))
            ],
            to_finish=[] if found.status.finished else completion.unmet(ctx, git, found),
            failures=[str(failure) for failure in failures],
            guidance=sorted(git.guidance[get_project(ctx, task).key] or ()),
            workspace=workspace,
            text="",
        )
    sections = (f"## {heading}\n{body}" for heading, body in _sections(made, failures, last_step) if body)
    kind = f"{found.type}, priority {found.priority}, {found.status}, version {found.version}"
    return replace(made, text="\n\n".join([f"# {found.id}: {found.title}\n{kind}", *sections]) + "\n")


def _caller_is_holder(ctx: Context, task: Task) -> bool:
    """Whether the caller is the holder of the task's claim. A superseded claim gives False, not a refusal."""
    with suppress(Refusal):
        return authorization.is_holder(ctx, task)
    return False


def _sections(made: Bundle, failures: list[Failure], last_step: str) -> Iterator[tuple[str, str]]:
    task, verdict = made.task, made.task.verdict
    if verdict and not verdict.approved:
        yield f"Rejected by {verdict.actor}: put this right", verdict.reason or ""
    reasons = [failure.reason for failure in failures if failure.rejected_by is None]
    yield "Earlier attempts failed; their work is in the workspace", _list(reasons[-MOST_ATTEMPTS:])
    yield "Description", task.description.strip()
    yield "Acceptance", task.acceptance.strip()
    yield (
        "Criteria",
        _list(f"[{'x' if c.checked else ' '}] {n}: {c.text}" for n, c in enumerate(task.criteria)),
    )
    yield "Design", task.design.strip()
    yield "Notes", task.notes.strip()
    facts = {"labels": ", ".join(task.labels), "expected to touch": ", ".join(task.touches), **task.fields}
    facts |= task.claim.work if task.claim else {}
    yield "Details", _list(f"{name}: {value}" for name, value in facts.items() if value != "")
    yield "Part of", _list(_mention(each, each.description) for each in made.ancestors)
    kinds = {link.task: link.type for link in task.links}
    yield (
        "Linked tasks",
        _list(
            f"{kinds.get(each.id, 'after')} {_mention(each, each.close_reason or '')}" for each in made.linked
        ),
    )
    yield "Pages", _list(f"{each.url} {each.title}".strip() for each in task.urls)
    yield "Questions", _list(f"{each.text}\nAnswer: {each.answer or '(none yet)'}" for each in task.questions)
    yield "Comments", _list(f"{each.author}: {each.text}" for each in task.comments[-_MOST_COMMENTS:])
    yield "Evidence", _list(f"{each.kind}: {each.ref}" for each in task.evidence)
    yield "Standing", _list(each.message for each in made.obstacles)
    yield "Guidance to read first", _list(name for name in made.guidance if not name.endswith(".json"))
    if place := made.workspace:
        ports = (f"port {name}: {number}" for name, number in place.ports.items())
        yield "Workspace", _list([place.path, f"branch {place.branch}, from {place.base}", *ports])
        clashes = place.conflicts.items()
        yield (
            "Will conflict",
            _list(f"with {other}: {', '.join(files[:_MOST_RELATED])}" for other, files in clashes),
        )
    if not task.status.finished:
        steps = [
            each.message if each.code == Code.REWRITTEN else f"{each.message}: `{each.hint}`"
            for each in made.to_finish
            if each.code != Code.NEEDS_APPROVAL
        ]
        needs_a_person = task.needs_approval or task.verdict is not None
        review = f"`{task_command('review', task.id)}`, since a person has to approve it"
        last = review if needs_a_person and made.to_finish else f"`{task_command('done', task.id)}`"
        yield "To finish", _list([*steps, last_step or last])


def _mention(task: Task, more: str) -> str:
    commit = task.delivery and (task.delivery.merge_commit or task.delivery.commit)
    state = f"{task.status}, in {commit[:12]}" if commit else task.status
    return f"{task.id} ({state}): {task.title}\n{more[:_EXCERPT]}".strip()


def _list(items: Iterable[str]) -> str:
    return "\n".join("- " + item.replace("\n", "\n  ") for item in items)
