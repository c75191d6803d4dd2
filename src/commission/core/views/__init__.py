"""Read-only views that are derived from the graph."""
