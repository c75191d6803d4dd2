"""What needs both the task graph and workspaces."""
