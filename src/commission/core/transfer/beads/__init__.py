"""Importing and exporting Beads' `issues.jsonl`.

An import goes through `jsonl` (parse the file), `issues` (check each issue by itself), `graph` (work out
links, cycles and holds), `loading` (write to the store) and `verifying` (compare the store with the file).
"""
