"""A connection to one store, brought up to the current schema."""

import operator
import os
import shlex
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, cast

import apsw

from commission.db.migrations import MIGRATIONS
from commission.refusal import Code, Refusal, command, disk_full, task_command

Value = int | float | str | None

# "cmsn" in the file's header tells a store from any other SQLite file.
_APPLICATION_ID = 0x636D736E
_BUSY_MILLISECONDS = 60_000
_GUARDED = "commission refused: "
# On macOS an ordinary sync leaves data in the drive's cache. Other systems ignore this.
_FULL_SYNC = "PRAGMA fullfsync = ON"


def lookup_table(mapping: Mapping[Any, Value]) -> Value:
    """Wrap a mapping as a value to bind, so that SQL can read `mapping[KEY]` as `lookup(:name, KEY)`."""
    return cast(Value, apsw.pyobject(mapping))


class Store:
    def __init__(self, connection: apsw.Connection) -> None:
        self.connection = connection
        connection.create_scalar_function("lookup", cast(Any, operator.getitem), 2)

    def each(self, sql: str, /, **values: Value) -> Iterator[Any]:
        """Rows as SQLite finds them, for a caller who may stop early."""
        return self.connection.execute(sql, values)

    def rows(self, sql: str, /, **values: Value) -> list[Any]:
        return self.connection.execute(sql, values).fetchall()

    def row(self, sql: str, /, **values: Value) -> Any:
        """The first row, or None."""
        return next(iter(self.rows(sql, **values)), None)

    def change(self, sql: str, /, **values: Value) -> int:
        """Run a statement inside `write`, and count the rows that it changed."""
        assert self.connection.in_transaction, "writes belong inside Store.write()"
        self.connection.execute(sql, values)
        return self.connection.changes()

    def change_many(self, sql: str, rows: Iterable[Sequence[Value]]) -> None:
        """Run a statement inside `write` once for each row, with the row's values bound to its question marks."""
        assert self.connection.in_transaction, "writes belong inside Store.write()"
        self.connection.executemany(sql, rows)

    def change_one(self, sql: str, otherwise: Code, subject: str, /, **values: Value) -> None:
        """Run a statement that must change exactly one row of the task `subject`.

        If it does not, the `write_guard` view aborts, and this raises a refusal with the code `otherwise`.
        """
        try:
            self.change(f"{sql}; INSERT INTO write_guard VALUES (changes() = 1, '{otherwise}')", **values)
        except apsw.ConstraintError as error:
            if _GUARDED not in str(error):
                raise
            message = f"{subject} is not as this write read it"
            raise Refusal(otherwise, message, hint=task_command("show", subject)) from None

    def read(self) -> "AbstractContextManager[object, None]":
        """Open a read transaction, so that the queries in the block all see the same snapshot."""
        return cast("AbstractContextManager[object, None]", self.connection)

    @contextmanager
    def write(self) -> Iterator[None]:
        """Open a write transaction, which an exception rolls back. Inside another one, it is a savepoint."""
        if self.connection.in_transaction:
            with self.connection:
                yield
            return
        try:
            # BEGIN IMMEDIATE waits for the write lock. A read transaction that later tried to write would
            # fail at once instead.
            self.connection.execute("BEGIN IMMEDIATE")
            yield
            self.connection.execute("COMMIT")
        except apsw.FullError as error:
            raise disk_full(self.connection.filename) from error
        finally:
            if self.connection.in_transaction:
                self.connection.execute("ROLLBACK")

    def damage(self) -> str | None:
        """The first problem that SQLite's quick check finds in the file, or None."""
        try:
            (verdict,) = self.row("PRAGMA quick_check(1)")
        except apsw.CorruptError as error:
            return str(error)
        return None if verdict == "ok" else str(verdict)

    def close(self) -> None:
        self.connection.close()


# By path, the stores that `open_ahead` has opened, each with the `_identity` of its files at that time.
_opened: dict[str, tuple[object, Store]] = {}


def open_store(path: str, migrations: Sequence[str] = MIGRATIONS, *, copy: bool = True) -> Store:
    """Open the store at `path`, creating and migrating it if need be.

    With `copy`, a store that has data is copied before it is migrated.
    """
    try:
        store = _take_opened(path)
        if path != ":memory:" and not os.path.exists(path):
            _create(path)
        store = store or _connect(path)
        try:
            if _level(store, path, migrations) < len(migrations):
                _migrate(store, path, migrations, copy)
            # A store is almost always in WAL mode already, but a restored copy is not.
            store.rows("PRAGMA journal_mode = wal")
        except BaseException:
            store.close()
            raise
    except (apsw.NotADBError, apsw.CorruptError, apsw.CantOpenError, apsw.ReadOnlyError, OSError) as error:
        raise _unusable(path, str(error)) from error
    except (apsw.FullError, apsw.IOError) as error:
        # With no room for its shared-memory file, SQLite reports only that it could not write.
        full = isinstance(error, apsw.FullError) or os.statvfs(os.path.dirname(path)).f_bavail < 16
        raise disk_full(path) if full else _unusable(path, str(error)) from error
    return store


def open_ahead(path: str, statements: Mapping[str, Any]) -> None:
    """Open a store and prepare these statements, for the next `open_store` to reuse. Nothing is written."""
    with suppress(OSError, apsw.Error):
        identity = _identity(path)
        store = _connect(path, apsw.SQLITE_OPEN_READWRITE)
        _opened[path] = identity, store
        store.connection.exec_trace = lambda *_: False
        try:
            for sql, values in statements.items():
                with suppress(apsw.ExecTraceAbort):
                    store.connection.execute(sql, values)
        finally:
            store.connection.exec_trace = None


def _take_opened(path: str) -> Store | None:
    """The store that `open_ahead` left for this path, unless its files have been replaced since."""
    identity, store = _opened.pop(path, (None, None))
    with suppress(OSError):
        if store is None or identity == _identity(path):
            return store
    # The file has been replaced. Close the old connection now: closing it later would drop the locks that the
    # new connection takes.
    if store:
        store.close()
    return None


def _identity(path: str) -> object:
    return [os.stat(each).st_ino for each in (path, f"{path}-shm")]


def _connect(path: str, flags: int = apsw.SQLITE_OPEN_READWRITE | apsw.SQLITE_OPEN_CREATE) -> Store:
    connection = apsw.Connection(path, flags, statementcachesize=256)
    # Without the query planner stability guarantee, a list's statement is compiled again for each value that
    # is bound to it. That takes five times as long as running it.
    connection.config(apsw.SQLITE_DBCONFIG_ENABLE_QPSG, 1)
    connection.set_busy_timeout(_BUSY_MILLISECONDS)
    # Without recursive triggers, REPLACE would bypass the triggers that forbid deleting.
    connection.execute("PRAGMA foreign_keys = ON; PRAGMA recursive_triggers = ON; PRAGMA synchronous = FULL")
    connection.execute(_FULL_SYNC)
    return Store(connection)


def _create(path: str) -> None:
    """Create an empty store file that only its owner can read, already in WAL mode.

    The file is built aside and linked into place, because switching to WAL mode does not wait for locks.
    """
    os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
    aside = f"{path}.{os.urandom(4).hex()}.new"
    os.close(os.open(aside, os.O_CREAT | os.O_WRONLY, 0o600))
    try:
        connection = apsw.Connection(aside)
        connection.pragma("journal_mode", "wal")
        connection.close()
        os.link(aside, path)
    except FileExistsError:
        pass  # Another process was first.
    finally:
        os.unlink(aside)


def _level(store: Store, path: str, migrations: Sequence[str]) -> int:
    level: int = store.row("PRAGMA user_version")[0]
    if level > len(migrations):
        raise Refusal(
            Code.STORE_TOO_NEW,
            f"{path} is at schema level {level}, and this commission knows {len(migrations)}. "
            f"It never downgrades a store: install one that knows level {level}",
            hint=command("--version"),
        )
    return level


def _migrate(store: Store, path: str, migrations: Sequence[str], copy: bool) -> None:
    while True:
        with store.write():
            # Read the level again under the lock: another process may have run this migration since.
            level = _level(store, path, migrations)
            if level == len(migrations):
                break
            tables = store.row("SELECT count(*) FROM sqlite_schema")[0]
            if tables and store.row("PRAGMA application_id")[0] != _APPLICATION_ID:
                raise _unusable(path, "it is another program's database")
            if copy and level and store.row("SELECT 1 FROM projects"):
                _copy(path, level)
            copy = False
            store.connection.execute(migrations[level])
            store.connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
            store.connection.execute(f"PRAGMA user_version = {level + 1}")


def _copy(path: str, level: int) -> None:
    """Copy the store while the caller holds the write lock, so that the copy lacks nothing."""
    copy = f"{path}.level{level}-{time.strftime('%Y%m%d-%H%M%S')}.bak"
    os.close(os.open(copy + ".part", os.O_CREAT | os.O_TRUNC | os.O_WRONLY, 0o600))
    reader = apsw.Connection(path, apsw.SQLITE_OPEN_READONLY)
    try:
        reader.execute(_FULL_SYNC)
        reader.execute("VACUUM INTO ?", (copy + ".part",))
    finally:
        reader.close()
    os.replace(copy + ".part", copy)
    remove, restore = ["rm", "-f", f"{path}-wal", f"{path}-shm"], ["cp", copy, path]
    print(
        f"Migrating the store from level {level}. To go back, stop the daemon and run:\n"
        f"  {shlex.join(remove)} && {shlex.join(restore)}",
        file=sys.stderr,
    )


def _unusable(path: str, reason: str) -> Refusal:
    return Refusal(
        Code.STORE_UNUSABLE,
        f"cannot use {path} as a store: {reason}. COMMISSION_DB chooses the file",
        hint=shlex.join(["ls", "-ld", path]),
    )
