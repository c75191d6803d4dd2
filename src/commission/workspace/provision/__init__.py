"""Building a workspace step by step, running things in it, and keeping its work."""
