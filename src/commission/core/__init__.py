"""The task graph: every write, and everything that is derived from it. It runs no other program."""

# This file imports nothing, so that a command which runs without the daemon loads only the modules that it uses.
