"""Writes to single rows. Each is part of a transaction that its caller has opened."""
