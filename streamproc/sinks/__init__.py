"""Results, events and pictures out. `base.py` is the contract, and `registry.py` lists the built-in sinks."""
