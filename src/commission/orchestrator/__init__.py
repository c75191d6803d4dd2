"""Operations that need both the task graph and workspaces."""
