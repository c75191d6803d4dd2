"""One task with all its related records."""

from dataclasses import dataclass

from commission.core.graph import attachments
from commission.core.graph.attachments import Comment, Evidence, Url
from commission.core.model import validation
from commission.core.model.context import Context
from commission.core.model.enums import LinkType
from commission.core.model.git_facts import GitFacts, needs_git
from commission.core.model.records import Link, Task
from commission.core.query import reads
from commission.core.workflow import questions, verdicts
from commission.core.workflow.questions import Question
from commission.core.workflow.verdicts import Verdict


@dataclass(frozen=True)
class Detail(Task):
    # Only the first 100 children and 100 incoming links. A list filtered by `parent` or `after` has no such
    # limit.
    children: list[str]
    linked_from: list[Link]
    urls: list[Url]
    evidence: list[Evidence]
    # The latest approval or rejection.
    verdict: Verdict | None
    questions: list[Question]
    comments: list[Comment]


@needs_git(verdicts.about_task)
def detail(ctx: Context, git: GitFacts, task: str) -> Detail:
    """A task with its children, the links to it, its evidence, approval, questions and comments."""
    with ctx.store.read():
        found, key = reads.show(ctx, task), reads.key_of(ctx, task)
        children = ctx.store.rows(
            f"SELECT id FROM tasks WHERE parent = :key LIMIT {validation.ITEMS}", key=key
        )
        linked = ctx.store.rows(
            f"SELECT links.type, id FROM links JOIN tasks ON key = task WHERE target = :key LIMIT {validation.ITEMS}",
            key=key,
        )
        return Detail(
            **vars(found),
            children=[child for (child,) in children],
            linked_from=[Link(LinkType(kind), other) for kind, other in linked],
            urls=attachments.urls_of(ctx, key),
            evidence=attachments.evidence_of(ctx, key),
            verdict=verdicts.latest(ctx, git, found),
            questions=questions.questions_of(ctx, key),
            comments=attachments.comments_of(ctx, key),
        )
