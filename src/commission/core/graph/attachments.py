"""The parts of a task that have tables of their own: labels, external links, evidence and comments."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from commission.core.history import events
from commission.core.model import validation
from commission.core.model.context import Context
from commission.core.model.enums import EventType, UrlKind
from commission.core.model.git_facts import GitFacts
from commission.core.model.inputs import NewEvidence, NewUrl
from commission.core.model.records import moment
from commission.core.query import reads


@dataclass(frozen=True)
class Url:
    url: str
    title: str
    kind: UrlKind | None


@dataclass(frozen=True)
class Evidence:
    kind: str
    ref: str
    actor: str
    created_at: datetime


@dataclass(frozen=True)
class Comment:
    author: str
    created_at: datetime
    text: str


def add_labels(ctx: Context, key: int, labels: Sequence[str]) -> list[str]:
    sql = "INSERT OR IGNORE INTO labels VALUES (:key, :label)"
    added = [label for label in _labels(labels) if ctx.store.change(sql, key=key, label=label)]
    if added:
        validation.count("labels", ctx.store.rows("SELECT 1 FROM labels WHERE task = :key", key=key))
    return added


def remove_labels(ctx: Context, key: int, labels: Sequence[str]) -> list[str]:
    sql = "DELETE FROM labels WHERE task = :key AND label = :label"
    return [label for label in _labels(labels) if ctx.store.change(sql, key=key, label=label)]


def add_urls(ctx: Context, key: int, urls: Sequence[NewUrl]) -> list[str]:
    """Add external links to a task, and return the URLs that were added or changed.

    If the task already has a URL, a title or kind that is given replaces the stored one.
    """
    validation.count("external links", urls, validation.URLS)
    added = []
    for each in urls:
        url, kind = validation.url(each["url"]), each.get("kind")
        if ctx.store.change(
            """INSERT INTO external_links VALUES (:key, :url, coalesce(:title, ''), :kind)
            ON CONFLICT DO UPDATE SET title = coalesce(:title, title), kind = coalesce(:kind, kind)
            WHERE title <> :title OR kind IS NOT coalesce(:kind, kind)""",
            key=key,
            url=url,
            title=validation.optional("the title of a link", each.get("title"), validation.URL_TITLE),
            kind=kind and validation.word("the kind of a link", UrlKind, kind),
        ):
            added.append(url)
    if added:
        present = ctx.store.rows("SELECT 1 FROM external_links WHERE task = :key", key=key)
        validation.count("external links", present, validation.URLS)
    return added


def remove_urls(ctx: Context, key: int, urls: Sequence[str]) -> list[str]:
    validation.count("external links", urls, validation.URLS)
    sql = "DELETE FROM external_links WHERE task = :key AND url = :url"
    return [url for url in map(validation.url, urls) if ctx.store.change(sql, key=key, url=url)]


def add_evidence(ctx: Context, git: GitFacts, task: str, items: Sequence[NewEvidence]) -> bool:
    """Attach evidence for the task's work as it is now, and return whether any item was new for that work."""
    validation.count("evidence", items)
    added = False
    for item in items:
        kind = validation.identifier("the kind of evidence", item["kind"])
        ref = validation.filled(f"the {kind} evidence", item["ref"], validation.LINE)
        if ctx.store.change(
            # A patch starts with the id of its changes, which rewording a commit does not alter.
            """INSERT INTO evidence VALUES (:key, :kind, :ref, :actor, :now, :patch, :draft)
            ON CONFLICT DO UPDATE SET actor = :actor, created_at = :now, patch = :patch, draft = :draft
            WHERE substr(coalesce(draft, patch), 1, 40) <> substr(coalesce(:draft, :patch), 1, 40)""",
            patch=git.patches.get(task) or "",
            draft=git.drafts.get(task),
            key=reads.key_of(ctx, task),
            kind=kind,
            ref=ref,
            actor=validation.actor(ctx),
            now=ctx.now(),
        ):
            events.record(ctx, task, EventType.EVIDENCE, kind=kind, ref=ref)
            added = True
    return added


def add_comment(ctx: Context, task: str, text: str) -> None:
    text = validation.filled("the comment", text)
    ctx.store.change(
        "INSERT INTO comments (task, author, created_at, text) VALUES (:key, :actor, :now, :text)",
        key=reads.key_of(ctx, task),
        actor=validation.actor(ctx),
        now=ctx.now(),
        text=text,
    )
    events.record(ctx, task, EventType.COMMENTED, text=text)


def urls_of(ctx: Context, key: int) -> list[Url]:
    rows = ctx.store.rows("SELECT url, title, kind FROM external_links WHERE task = :key", key=key)
    return [Url(url, title, kind and UrlKind(kind)) for url, title, kind in rows]


def evidence_of(ctx: Context, key: int) -> list[Evidence]:
    sql = "SELECT kind, ref, actor, created_at FROM evidence WHERE task = :key ORDER BY created_at"
    return [Evidence(kind, ref, actor, moment(at)) for kind, ref, actor, at in ctx.store.rows(sql, key=key)]


def comments_of(ctx: Context, key: int) -> list[Comment]:
    sql = "SELECT author, created_at, text FROM comments WHERE task = :key ORDER BY key"
    return [Comment(author, moment(at), text) for author, at, text in ctx.store.rows(sql, key=key)]


def _labels(labels: Sequence[str]) -> list[str]:
    validation.count("labels", labels)
    return [validation.filled("a label", label, validation.NAME) for label in labels]
