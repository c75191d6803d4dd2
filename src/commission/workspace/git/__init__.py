"""Everything that asks git or tells git. It knows neither the config nor a `Job`."""
