"""One lease for a coding agent's task, worktree, ports and processes."""

# Keep this file free of imports: the launcher loads it on every call.
