"""The output of programs: reading, masking, logging and reporting it."""

# The launcher or a keeper loads this file, so it imports nothing. The modules that a keeper loads take their
# abstract types from `_collections_abc`, since `collections` would add a millisecond or two to its start.
