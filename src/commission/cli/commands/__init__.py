"""The commands. Each parses its arguments, makes one call and renders the result."""
