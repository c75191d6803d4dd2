"""The output of programs: reading, masking, logging and reporting it."""

# The launcher or a keeper loads this file, so it imports nothing.
