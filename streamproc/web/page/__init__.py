"""The files that a browser loads, exactly as they are here."""
