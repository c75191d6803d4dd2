"""Everything that reads or changes a git repository. It knows neither the config nor a `Job`."""
