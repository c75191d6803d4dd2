"""The place where work happens: worktrees, ports, env files, hooks and processes. It knows no database."""

# Keep this file free of imports: every keeper loads it.
