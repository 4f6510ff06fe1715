"""Pixel work in Numba: a small vector type, kernels written with it, and functions that check and call them.

docs/kernels.md explains how the modules fit together.
"""

from streamproc.kernels.pictures import convert, orient, to_rgb

__all__ = ["convert", "orient", "to_rgb"]
