"""Checks of the arguments, made before a kernel runs, since kernels check nothing themselves."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamproc.errors import ArgumentError

MAX_THREADS = 64

Arrays = tuple[NDArray[Any], ...]


def check_writable(outputs: Arrays, inputs: Arrays) -> None:
    for output in outputs:
        if not output.flags.writeable:
            raise ArgumentError("out is read-only")
        if any(np.shares_memory(output, plane) for plane in inputs):
            raise ArgumentError("out overlaps the frame: a kernel cannot work in place")


def check_array(out: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    if not isinstance(out, np.ndarray):
        raise ArgumentError(f"out must be a NumPy array, not {type(out).__name__}")
    if out.shape != shape or out.dtype != dtype:
        raise ArgumentError(f"out must be {dtype} of shape {shape}, not {out.dtype} of shape {out.shape}")
    if not out.flags.c_contiguous:
        raise ArgumentError("out must be contiguous, in C order")


def check_threads(threads: Any) -> None:
    if not isinstance(threads, int | np.integer) or not 1 <= threads <= MAX_THREADS:
        raise ArgumentError(f"threads must be a whole number from 1 to {MAX_THREADS}, not {threads!r}")
