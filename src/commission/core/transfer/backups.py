"""Backing up and restoring a store.

A backup is JSON lines: a header, pages of rows as they are stored, and a last line with the row counts and a
checksum of the pages.
"""

import hashlib
import json
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from typing import Any

from pydantic import TypeAdapter

from commission.core.graph import search_index
from commission.core.model.context import Context
from commission.core.model.records import moment
from commission.db import MIGRATIONS, dump, open_store
from commission.db.dump import TablePage
from commission.refusal import Code, Refusal, command
from commission.text import json_input

FORMAT, VERSION = "commission-backup", 1

_INDEXED_AT_ONCE = 5000


@dataclass(frozen=True)
class Restored:
    # How many rows each table has after the restore.
    rows: dict[str, int]


def backup(ctx: Context) -> Iterator[str]:
    """The lines of a backup of the whole store as it is at one moment, whatever is written meanwhile."""
    digest, counts = hashlib.sha256(), Counter[str]()
    with ctx.store.read():
        (level,) = ctx.store.row("PRAGMA user_version")
        head = {
            "format": FORMAT,
            "version": VERSION,
            "schema": level,
            "created_at": moment(ctx.now()).isoformat(),
        }
        yield json.dumps(head) + "\n"
        for page in dump.read(ctx.store):
            line = json.dumps(vars(page), separators=(",", ":"))
            digest.update(line.encode())
            counts[page.table] += len(page.rows)
            yield line + "\n"
    yield json.dumps({"end": True, "rows": counts, "sha256": digest.hexdigest()}) + "\n"


def restore(ctx: Context, lines: Iterable[bytes], migrations: Sequence[str] = MIGRATIONS) -> Restored:
    """Load a backup into a store that has no tasks, in one transaction."""
    filled = (line for each in lines if (line := each.strip().removeprefix(b"\xef\xbb\xbf")))
    try:
        level = _schema_level(next(filled, b""), len(migrations))
        if level == len(migrations):
            return _load(ctx, _pages(filled))
        # A backup with an older schema is first loaded into a temporary store of that level, and migrated
        # there.
        with tempfile.TemporaryDirectory() as folder:
            with closing(open_store(f"{folder}/old.db", migrations[:level])) as old, old.write():
                dump.load(old, _pages(filled))
            with closing(open_store(f"{folder}/old.db", migrations, copy=False)) as migrated, migrated.read():
                return _load(ctx, dump.read(migrated))
    except ValueError as error:
        message = f"nothing was restored, since the backup is damaged: {json_input.problems(error)[0]}"
        raise Refusal(Code.INVALID, message, hint=command("restore", "--help")) from None


def require_empty(ctx: Context) -> None:
    if ctx.store.row("SELECT 1 FROM tasks UNION ALL SELECT 1 FROM events LIMIT 1"):
        message = (
            "this store has data, and a backup goes only into an empty one. COMMISSION_DB chooses another"
        )
        raise Refusal(Code.NOT_EMPTY, message, hint=command("list", "--all"))


def _load(ctx: Context, source: Iterable[TablePage]) -> Restored:
    store = ctx.store
    with store.write():
        require_empty(ctx)
        # The store has no tasks or events, so its projects were only registered and deleting them loses
        # nothing.
        store.change("DELETE FROM receipts; DELETE FROM projects")
        dump.load(store, source)
        keys = [key for (key,) in store.rows("SELECT key FROM tasks")]
        for start in range(0, len(keys), _INDEXED_AT_ONCE):
            search_index.update(ctx, keys[start : start + _INDEXED_AT_ONCE])
        return Restored(
            {table: store.row(f"SELECT count(*) FROM {table}")[0] for table in dump.tables(store)}
        )


def _schema_level(line: bytes, latest: int) -> int:
    """The schema level in a backup's header. Refuses a file that is not a backup, or is too new."""
    head = _object(line)
    version, level = head.get("version"), head.get("schema")
    if head.get("format") != FORMAT or type(version) is not int or type(level) is not int or level < 1:
        raise Refusal(
            Code.INVALID,
            "that is not a backup that `commission backup` wrote",
            hint=command("backup", "--help"),
        )
    if version > VERSION or level > latest:
        raise Refusal(
            Code.STORE_TOO_NEW,
            f"the backup has format {version} and schema level {level}, "
            f"and this commission knows {VERSION} and {latest}",
            hint=command("--version"),
        )
    return level


def _pages(lines: Iterator[bytes]) -> Iterator[TablePage]:
    """Parse a backup's pages, and check the checksum on its last line. Raises ValueError if it is damaged."""
    digest = hashlib.sha256()
    for line in lines:
        if line.startswith(b'{"end"'):
            if _object(line).get("sha256") != digest.hexdigest() or next(lines, None):
                raise ValueError("it was cut short or changed after it was written")
            return
        digest.update(line)
        if not line.endswith(b"}"):
            break
        yield _reader().validate_json(line, strict=True)
    raise ValueError("it is truncated: its last line is missing")


def _object(line: bytes) -> dict[str, Any]:
    try:
        found = json_input.load(line)
    except ValueError:
        return {}
    return found if isinstance(found, dict) else {}


@cache
def _reader() -> TypeAdapter[TablePage]:
    return TypeAdapter(TablePage)
