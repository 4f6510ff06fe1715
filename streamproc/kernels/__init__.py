"""Pixel work in Numba: a small vector type, kernels written with it, and functions that check and call them.

docs/kernels.md explains how the modules fit together.
"""

from streamproc.kernels.inputs import to_tensor
from streamproc.kernels.pictures import convert, orient, to_rgb
from streamproc.kernels.sampler import RegionSampler, Sampler
from streamproc.kernels.sampling import DTYPES, FILTERS, FITS, Sampling, fit_into

__all__ = [
    "DTYPES",
    "FILTERS",
    "FITS",
    "RegionSampler",
    "Sampler",
    "Sampling",
    "convert",
    "fit_into",
    "orient",
    "to_rgb",
    "to_tensor",
]
