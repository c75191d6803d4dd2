"""The operating system, and starting and stopping the daemon."""

# Keepers load this file, so it imports nothing.
