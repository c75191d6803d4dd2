"""Read-only views that join tasks with their workspaces."""
