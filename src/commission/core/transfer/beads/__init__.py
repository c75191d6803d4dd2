"""Beads' `issues.jsonl`, in both directions.

An import goes through `lines` (the file), `issues` (each line by itself), `graph` (links, loops and holds),
`loading` (the store) and `verifying` (the store against the file again).
"""
