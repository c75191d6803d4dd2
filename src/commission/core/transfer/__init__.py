"""Exporting and importing whole stores and projects: backups and Beads files."""
