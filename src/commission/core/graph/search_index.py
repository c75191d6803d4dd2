"""Updating the full-text index, which is the only derived data that is stored."""

import json
from collections.abc import Collection

from commission.core.model.context import Context
from commission.core.query.search import SpacedText
from commission.db import lookup_table

# SQL that passes a text through `SpacedText`. ASCII text has one byte a character, and skips that call.
_SPACED = "iif(length({0}) = octet_length({0}), {0}, lookup(:spaced, {0}))"


_INDEX = f"""WITH texts AS MATERIALIZED (
        SELECT t.key, title, concat_ws(char(10), description, acceptance, notes, design,
            (SELECT group_concat(value ->> 'text', char(10)) FROM json_each(criteria)),
            (SELECT group_concat(label, ' ') FROM labels WHERE task = t.key),
            (SELECT group_concat(text, char(10)) FROM comments WHERE task = t.key),
            (SELECT group_concat(concat_ws(' ', text, answer), char(10)) FROM questions WHERE task = t.key)
        ) AS body
        FROM json_each(:keys) j CROSS JOIN tasks t ON t.key = j.value
    )
    INSERT OR REPLACE INTO search (rowid, title, body)
    SELECT key, {_SPACED.format("title")}, {_SPACED.format("body")} FROM texts"""


def update(ctx: Context, keys: Collection[int]) -> None:
    """Bring the index up to date for these tasks, inside the write that changed their text."""
    ctx.store.change(_INDEX, keys=json.dumps(sorted(keys)), spaced=lookup_table(SpacedText()))
