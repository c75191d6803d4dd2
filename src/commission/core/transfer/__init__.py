"""Whole stores and projects, in and out: backups and Beads files."""
