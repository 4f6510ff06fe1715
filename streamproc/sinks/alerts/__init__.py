"""The sinks that act on chosen events, and what they share.

`when.py` has the keys that choose, `selector.py` applies them, and `base.py` has the sinks' base classes.
"""
