"""Finds boxes in frames and tracks them. `analysis/follower.py` classifies the subjects that result."""
