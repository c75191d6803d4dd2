"""A store's rows, a page at a time, and loading such pages into an empty store."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import apsw

from commission.db.store import Store, Value

_MOST_ROWS = 1000
_MOST_CHARACTERS = 1 << 20


@dataclass(frozen=True)
class TablePage:
    table: str
    columns: list[str]
    rows: list[list[Value]]


class Unfit(ValueError):
    """The pages do not fit the store's schema or its constraints."""


def tables(store: Store) -> list[str]:
    """The names of the tables to dump, each after those that it refers to.

    The search index is left out, because it is rebuilt instead.
    """
    sql = """SELECT s.name FROM sqlite_schema s JOIN pragma_table_list l USING (name)
        WHERE l.type = 'table' AND s.name NOT GLOB 'sqlite_*' ORDER BY s.rowid"""
    return [name for (name,) in store.rows(sql)]


def read(store: Store) -> Iterator[TablePage]:
    """Yield all the store's rows, with one page in memory at a time. Call it inside `Store.read`."""
    for table in tables(store):
        columns = _columns(store, table)
        rows, size = [], 0
        for row in store.each(f"SELECT * FROM {table}"):
            rows.append(row)
            size += sum(len(value) for value in row if type(value) is str)
            if len(rows) == _MOST_ROWS or size > _MOST_CHARACTERS:
                yield TablePage(table, columns, rows)
                rows, size = [], 0
        if rows:
            yield TablePage(table, columns, rows)


def load(store: Store, pages: Iterable[TablePage]) -> None:
    """Insert the pages' rows into the store, or raise `Unfit`. Call it inside `Store.write`."""
    known = {table: _columns(store, table) for table in tables(store)}
    store.change("PRAGMA defer_foreign_keys = ON")
    for page in pages:
        if known.get(page.table) != page.columns:
            raise Unfit(f"this schema has no table {page.table[:80]!r} with those columns")
        try:
            store.change_many(
                f"INSERT INTO {page.table} VALUES ({', '.join('?' * len(page.columns))})", page.rows
            )
        except (
            apsw.ConstraintError,
            apsw.BindingsError,
            apsw.MismatchError,
            TypeError,
            OverflowError,
            UnicodeError,
        ) as error:
            raise Unfit(f"a row of {page.table} does not fit: {error}") from None
    if dangling := store.row("PRAGMA foreign_key_check"):
        raise Unfit(f"a row of {dangling[0]} names one of {dangling[2]} that is not there")


def _columns(store: Store, table: str) -> list[str]:
    return [name for (name,) in store.rows("SELECT name FROM pragma_table_info(:table)", table=table)]
