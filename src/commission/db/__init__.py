"""The SQLite file: opening it, migrating it, and writing to it under a guard."""

from commission.db.migrations import MIGRATIONS
from commission.db.store import Store, Value, open_store

__all__ = ["MIGRATIONS", "Store", "Value", "open_store"]
