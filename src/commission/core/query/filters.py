"""Compiling a `Where` into an SQL condition on a task with the alias `t`."""

import json

from commission.core.model import validation
from commission.core.model.context import Context
from commission.core.model.enums import Stage, Status, TaskType
from commission.core.model.inputs import Where
from commission.core.query import permissions, readiness, reads
from commission.db import Value

_UNDER = """t.key IN (
    WITH RECURSIVE below (key) AS (
        SELECT key FROM tasks WHERE parent = :under
        UNION ALL
        SELECT part.key FROM below JOIN tasks part ON part.parent = below.key
    ) SELECT key FROM below
)"""
_RELATIVES = {
    "parent": "t.parent = :parent",
    "under": _UNDER,
    "after": "t.key IN (SELECT task FROM links WHERE target = :after AND type = 'blocks')",
}
_READINESS_FILTERS = frozenset({"ready", "blocked", "mine", "human_only"})
_NAMES = {
    "owner": "t.owner = :owner",
    "holder": f"EXISTS (SELECT 1 FROM claims c WHERE task = t.key AND actor = :holder AND {readiness.LIVE_CLAIM})",
}


def compile_where(ctx: Context, where: Where) -> tuple[str, dict[str, Value]]:
    """The SQL condition for a `Where`, and the values to bind to it."""
    validation.known(where, Where)
    # The scope is bound and not inlined, so that a statement which was prepared ahead serves any project.
    values: dict[str, Value] = {"scope": ctx.scope}
    # The unary + below disables the project's index, so SQLite starts from the few related tasks instead of
    # scanning the project in order.
    few_relatives = "parent" in where or "after" in where or ("under" in where and wants_finished(where))
    terms = [] if values["scope"] is None else [f"{'+' * few_relatives}t.project = :scope"]
    if not _READINESS_FILTERS.issuperset(where):
        _add_attribute_terms(ctx, where, terms, values)
    if "blocked" in where:
        terms.append(f"(t.closed_at IS NULL AND {readiness.BLOCKED}) = {where['blocked']:d}")
    permission_terms = (
        [f"{permissions.HUMAN_ONLY} = {where['human_only']:d}"] if "human_only" in where else []
    )
    if where.get("mine"):
        permission_terms.append(permissions.may_take(ctx))
        values["actor"] = validation.actor(ctx)
    # Test readiness first: it rules out most tasks without reading their rows.
    ready_term = f"{readiness.READY} = {where['ready']:d}" if "ready" in where else "1"
    terms.append(f"CASE WHEN {ready_term} THEN {' AND '.join(permission_terms) or 1} END")
    return " AND ".join(terms), values


def wants_finished(where: Where) -> bool:
    asked = where.get("finished") or where.get("stage") or "closed_since" in where
    return bool(asked) or any(Status(status).finished for status in where.get("status", ()))


def _add_attribute_terms(ctx: Context, where: Where, terms: list[str], values: dict[str, Value]) -> None:
    given: dict[str, object] = dict(where)
    for column, kind in (("status", Status), ("type", TaskType), ("stage", Stage)):
        if isinstance(chosen := given.get(column), list | tuple) and chosen:
            words = ", ".join(f"'{validation.word(column, kind, each)}'" for each in set(chosen))
            terms.append(f"t.{column} IN ({words})")
    if priorities := where.get("priority"):
        terms.append(f"t.priority IN ({', '.join(f'{each:d}' for each in set(priorities))})")
    for name, term in _RELATIVES.items():
        if isinstance(task := given.get(name), str):
            terms.append(term)
            values[name] = reads.key_of(ctx, task)
    for name, term in _NAMES.items():
        if isinstance(actor := given.get(name), str):
            terms.append(term)
            values[name] = validation.text(f"the {name}", actor, validation.NAME)
    validation.count("labels", where.get("labels", ()))
    for place, label in enumerate(where.get("labels", ())):
        terms.append(f"EXISTS (SELECT 1 FROM labels WHERE task = t.key AND label = :label{place})")
        values[f"label{place}"] = validation.filled("a label", label, validation.NAME)
    if "url" in where:
        terms.append("t.key IN (SELECT task FROM external_links WHERE url = :url)")
        values["url"] = validation.url(where["url"])
    if "closed_since" in where:
        terms.append("t.closed_at >= :since")
        values["since"] = validation.time(ctx, "the start", where["closed_since"], ahead=False)
    if where.get("fields"):
        _add_field_terms(ctx, where, terms, values)


def _add_field_terms(ctx: Context, where: Where, terms: list[str], values: dict[str, Value]) -> None:
    from commission.core.query import field_values

    for place, (key, wanted) in enumerate(field_values.as_filter(ctx, where["fields"]).items()):
        values[f"path{place}"] = f'$."{key}"'
        values[f"field{place}"] = json.dumps(wanted)
        # A multiple-choice field matches if it has every wanted choice. Any other field has a single value,
        # so the same test compares it for equality.
        terms.append(
            f"t.fields -> :path{place} IS NULL"
            if wanted is None
            else f"""NOT EXISTS (SELECT value FROM json_each(:field{place})
                EXCEPT SELECT value FROM json_each(t.fields, :path{place}))"""
        )
