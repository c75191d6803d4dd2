"""Setting commission up, checking it and removing it."""
