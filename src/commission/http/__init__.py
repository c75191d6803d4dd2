"""The HTTP API, and the guard in front of all that `serve` offers."""
