"""The threads. docs/architecture.md follows one frame through these files."""
