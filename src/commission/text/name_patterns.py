"""Patterns of the names that both the config and the commands take."""

# It has no hyphen, since one joins it to a task's number.
PREFIX = r"[A-Za-z][A-Za-z0-9_]{0,31}"
# Of a port, service, recipe or agent.
NAME = r"[A-Za-z][A-Za-z0-9_-]{0,63}"
