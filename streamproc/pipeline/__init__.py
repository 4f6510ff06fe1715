"""A configuration, running: putting it together, editing and saving it, `--watch` and `bench`."""
