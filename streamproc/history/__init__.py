"""The store of events, pictures and clips."""
