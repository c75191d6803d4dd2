"""The SQLite file: opening it, migrating it, and writing to it in checked transactions."""

from commission.db.migrations import MIGRATIONS
from commission.db.store import Store, Value, lookup_table, open_ahead, open_store

__all__ = ["MIGRATIONS", "Store", "Value", "lookup_table", "open_ahead", "open_store"]
