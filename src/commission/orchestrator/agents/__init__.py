"""Launching coding agents, and serving those that call commission themselves."""
