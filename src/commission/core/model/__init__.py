"""The types of the task graph, and the checks of single values."""
