"""What to do with a stream, and what is known of it so far. Nothing here starts a thread or does I/O."""
