"""Divergences: where what is recorded no longer matches what one would assume."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from commission.core.model.context import Context
from commission.core.model.enums import Order
from commission.core.model.git_facts import GitFacts, GitNeeds, needs_git
from commission.core.query import lists, readiness, reads
from commission.core.query.projects import all_projects
from commission.core.query.readiness import BLOCKED, LIVE_CLAIM, OBSTACLES, Obstacle
from commission.core.workflow import verdicts
from commission.refusal import task_command


@dataclass(frozen=True)
class Divergence:
    kind: str
    task: str
    title: str
    message: str
    hint: str


# For each kind of divergence: the end of a query that selects a message and its task `t`, and the command to
# suggest.
_QUERIES = {
    "lapsed_claim": (
        f"""'the claim of ' || c.actor || ' has lapsed' FROM tasks t JOIN claims c ON c.task = t.key
        WHERE t.closed_at IS NULL AND NOT c.ended AND NOT {LIVE_CLAIM}""",
        "log",
    ),
    "blocked_in_progress": (
        f"""'it is being worked on although it is blocked' FROM tasks t
        WHERE t.closed_at IS NULL AND iif({OBSTACLES[Obstacle.HELD]}, {BLOCKED}, 0)""",
        "why",
    ),
    "cancelled_blocker": (
        """'it waited on ' || dropped.id || ', which was cancelled with nothing in its place'
        FROM tasks t JOIN links ON task = t.key AND links.type = 'blocks' JOIN tasks dropped ON dropped.key = target
        WHERE t.closed_at IS NULL AND dropped.resolution = 'dropped'""",
        "show",
    ),
    "finished_parent": (
        """'its parent ' || above.id || ' is ' || above.status FROM tasks t JOIN tasks above ON above.key = t.parent
        WHERE t.closed_at IS NULL AND above.closed_at IS NOT NULL""",
        "show",
    ),
    "forced_done": (
        """'it was forced to done by ' || t.closed_by || ': ' || t.close_reason FROM tasks t
        WHERE t.resolution = 'forced'""",
        "log",
    ),
    "done_while_blocked": (
        """'it is done, and ' || blocker.id || ', which it waited on, is not' FROM tasks blocker
        CROSS JOIN links ON target = blocker.key AND links.type = 'blocks' CROSS JOIN tasks t ON t.key = task
        WHERE blocker.closed_at IS NULL AND t.status = 'done'""",
        "show",
    ),
}


def _about_approvals_and_guidance(ctx: Context) -> GitNeeds:
    claimed = {project for _, _, project, _ in _claims_with_guidance(ctx)}
    projects = [project for project in all_projects(ctx) if project.key in claimed]
    return verdicts.about_project(ctx) | GitNeeds(guidance=projects)


@needs_git(_about_approvals_and_guidance)
def divergences(ctx: Context, git: GitFacts) -> list[Divergence]:
    """Stale approvals, changed guidance, lapsed claims, forced closes, and links that no longer make sense."""
    with ctx.store.read():
        found = [*_stale_approvals(ctx, git), *_changed_guidance(ctx, git)]
        for kind, (query, verb) in _QUERIES.items():
            sql = f"SELECT t.id, t.title, {query} AND {reads.in_scope(ctx)}"
            for task, title, message in ctx.store.rows(sql, **readiness.values(ctx)):
                found.append(Divergence(kind, task, title, message, task_command(verb, task)))
    return found


def _stale_approvals(ctx: Context, git: GitFacts) -> Iterator[Divergence]:
    approved = "t.key IN (SELECT task FROM approvals WHERE approved)"
    for task in reads.select(
        ctx, f"tasks t WHERE {approved} AND t.closed_at IS NULL AND {reads.in_scope(ctx)}"
    ):
        verdict = verdicts.latest(ctx, git, task)
        if verdict and verdict.stale and (lack := verdicts.lack(verdict)):
            yield Divergence("stale_approval", task.id, task.title, lack, task_command("log", task.id))


def _changed_guidance(ctx: Context, git: GitFacts) -> Iterator[Divergence]:
    for task, title, project, stored in _claims_with_guidance(ctx):
        then, now = json.loads(stored), git.guidance.get(project)
        # Guidance that cannot be read here gives no warning.
        if now is not None and then != now:
            files = sorted({name for name, _ in then.items() ^ now.items()})
            message = f"{', '.join(files)} changed after it was claimed"
            yield Divergence("changed_guidance", task, title, message, task_command("bundle", task))


def _claims_with_guidance(ctx: Context) -> list[tuple[str, str, int, str]]:
    """For each live claim: its task's id, title and project, and the guidance that it recorded."""
    return ctx.store.rows(
        f"""SELECT t.id, title, project, fingerprint FROM claims c CROSS JOIN tasks t ON c.task = t.key
        WHERE t.closed_at IS NULL AND {LIVE_CLAIM} AND fingerprint IS NOT NULL AND {reads.in_scope(ctx)}
        ORDER BY {lists.sort_keys(Order.PRIORITY)}""",
        now=ctx.now(),
    )
