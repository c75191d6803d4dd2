"""Leases that are tied to processes, teardown, and recovery after a crash."""
