"""Full-text search."""

import re

from commission.core.model import validation
from commission.core.model.context import Context
from commission.core.model.records import Task
from commission.core.query import reads

# Chinese, Japanese and Thai put no space between words, so each of their letters is indexed as a word.
_UNSPACED = "[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff]"


class SpacedText(dict[str, str]):
    """Maps any text to a copy with spaces around each `_UNSPACED` letter.

    It is a mapping so that SQL can call it through `lookup`.
    """

    def __missing__(self, text: str) -> str:
        return re.sub(_UNSPACED, r" \g<0> ", text)


def search(ctx: Context, text: str, *, limit: int = 20) -> list[Task]:
    """Find the tasks that contain all the words. Matches in the title come first, each group newest first.

    Words in double quotes must appear as a phrase, and a word that ends in * matches as a prefix. Results are
    not ranked by relevance: that would read every match, and so slow down as the store grows.
    """
    if limit < 0:
        raise validation.invalid("the limit cannot be negative")
    query = _query(text := validation.filled("the search", text, validation.LINE))
    scope, rows = reads.in_scope(ctx), min(limit, 1 << 62) or -1
    matching = f"""SELECT t.id FROM search CROSS JOIN tasks t ON t.key = search.rowid
        WHERE search MATCH :query AND {scope} ORDER BY search.rowid DESC LIMIT :rows"""
    with ctx.store.read():
        found = dict(ctx.store.rows(f"SELECT id, 1 FROM tasks t WHERE id = :id AND {scope}", id=text))
        for each in (f"title: ({query})", query) if query else ():
            if not limit or len(found) < limit:
                found |= {task: 1 for (task,) in ctx.store.rows(matching, query=each, rows=rows)}
        return reads.show_all(ctx, list(found)[: limit or None])


def _query(text: str) -> str:
    """Translate a search into an FTS5 query, with every word quoted so that none is read as an operator."""
    terms = []
    for phrase, word in re.findall(r'"([^"]*)"|([^\s"]+)', text):
        if any(map(str.isalnum, phrase or word)):
            spelled = phrase or word if text.isascii() else SpacedText()[phrase or word]
            terms.append(f'"{spelled}"' + ("*" if word.endswith("*") else ""))
    return " ".join(terms)
