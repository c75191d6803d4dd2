"""Hook recipes: shell scripts to name in a config, or to copy and change."""
