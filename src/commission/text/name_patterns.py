"""Patterns of the names that both the config and the commands take."""

# A project's prefix. It has no hyphen, because a hyphen joins it to the number in a task's id.
PREFIX = r"[A-Za-z][A-Za-z0-9_]{0,31}"
# The name of a port, service, recipe or agent.
NAME = r"[A-Za-z][A-Za-z0-9_-]{0,63}"
