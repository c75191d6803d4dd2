"""The plugins that ship with commission. They are found by entry point, like anyone else's."""
