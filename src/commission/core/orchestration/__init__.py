"""The operations that only the orchestrator calls, for workspaces, merges and fleets."""
