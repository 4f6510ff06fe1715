"""YAML and flags, both into one checked configuration, and that into specs for the runtime."""
