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


# Most tasks have few of these parts. To find out which in one query is quicker than a query for each.
_KEY_AND_PARTS = """SELECT key,
        EXISTS (SELECT 1 FROM tasks WHERE parent = t.key),
        EXISTS (SELECT 1 FROM links WHERE target = t.key),
        EXISTS (SELECT 1 FROM external_links WHERE task = t.key),
        EXISTS (SELECT 1 FROM evidence WHERE task = t.key),
        EXISTS (SELECT 1 FROM approvals WHERE task = t.key),
        EXISTS (SELECT 1 FROM questions WHERE task = t.key),
        EXISTS (SELECT 1 FROM comments WHERE task = t.key)
    FROM tasks t WHERE id = :id"""


@needs_git(verdicts.about_task)
def detail(ctx: Context, git: GitFacts, task: str) -> Detail:
    """A task with its children, the links to it, its evidence, approval, questions and comments."""
    with ctx.store.read():
        found = reads.show(ctx, task)
        key, children, links, urls, evidence, verdict, asked, comments = ctx.store.row(
            _KEY_AND_PARTS, id=task
        )
        return Detail(
            **vars(found),
            children=_children(ctx, key) if children else [],
            linked_from=_links_to(ctx, key) if links else [],
            urls=attachments.urls_of(ctx, key) if urls else [],
            evidence=attachments.evidence_of(ctx, key) if evidence else [],
            verdict=verdicts.latest(ctx, git, found) if verdict else None,
            questions=questions.questions_of(ctx, key) if asked else [],
            comments=attachments.comments_of(ctx, key) if comments else [],
        )


def _children(ctx: Context, key: int) -> list[str]:
    sql = f"SELECT id FROM tasks WHERE parent = :key LIMIT {validation.ITEMS}"
    return [child for (child,) in ctx.store.rows(sql, key=key)]


def _links_to(ctx: Context, key: int) -> list[Link]:
    sql = f"SELECT links.type, id FROM links JOIN tasks ON key = task WHERE target = :key LIMIT {validation.ITEMS}"
    return [Link(LinkType(kind), other) for kind, other in ctx.store.rows(sql, key=key)]
