"""Who calls, from where, and which workspace and branch a task has."""
