"""Bringing workspaces up and down, and the pool of spares."""
