"""The operating system, and the client's side of the daemon."""

# The launcher or a keeper loads this file, so it imports nothing.
