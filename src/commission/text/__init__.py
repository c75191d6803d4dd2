"""Parsing and wording of text. Nothing here does I/O."""
