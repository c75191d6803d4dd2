"""Filing and editing tasks, one at a time or as a plan."""
