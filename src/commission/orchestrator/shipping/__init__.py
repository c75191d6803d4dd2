"""Getting a task's work into its base: `land`, `submit` and `sync`."""
