"""The last kernel of a sampling: from a strip of pixels to a model's numbers."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from streamproc.kernels.colour import Matrix
from streamproc.kernels.moves import pieces, prefetch_lines
from streamproc.kernels.program import Plane
from streamproc.kernels.vector import Vec, interleave, load, loop, register_bytes, store, where

Numbers = Sequence[float]

_DECODING = (0, 2), (0, 1, 2), (0, 1)  # the planes that each colour draws on: RGB of YUV, or BGR of YVU


def tensor_table(
    matrix: Matrix, scale: Numbers, offset: Numbers, shares: Numbers | None
) -> NDArray[np.float32]:
    """A row for each colour (three weights, a bias, the least and the most value), and one for grey.

    Scale and offset are folded into the colours, or into grey if that has `shares` of them.
    """
    table = np.zeros((4, 6))
    table[:3, :4], table[:3, 5] = matrix, 255
    if shares is None:
        table[:3] *= np.reshape(scale, (3, 1))
        table[:3, 3:] += np.reshape(offset, (3, 1))
        table[:3, 4:].sort()
    else:
        table[3, :4] = *np.multiply(shares, scale[0]), offset[0]
    return table.astype(np.float32)


def write_tensor(
    source: Sequence[Plane],
    target: Sequence[Plane],
    table: Plane,
    width: Vec,
    height: Vec,
    *,
    decode: bool,
    grey: bool,
    dtype: str,
) -> None:
    """The source is three planes of float32, or one of three bytes a pixel. The target is packed or planar.

    The table is from `tensor_table`.
    """
    rows = [[load(table.row(row) + 4 * n, np.float32) for n in range(6)] for row in range(4)]
    colours, greys, size = rows[:3], rows[3], np.dtype(dtype).itemsize
    for y in loop(height):
        for x, lanes in pieces(width, register_bytes() // 4 if size == 4 else 16):
            if len(source) == 1:
                data = load(source[0].row(y) + 3 * x, np.uint8, 3 * lanes)
                pixel = [data[n::3].astype(np.float32) for n in range(3)]
            else:
                pixel = [load(plane.row(y) + 4 * x, np.float32, lanes) for plane in source]
            if decode:
                pixel = [
                    _affine(pixel, row, terms).clamp(*row[4:])
                    for row, terms in zip(colours, _DECODING, strict=True)
                ]
            elif not grey:
                pixel = [pixel[n].multiply_add(row[n], row[3]) for n, row in enumerate(colours)]
            values = [_as_dtype(value, dtype) for value in ([_affine(pixel, greys)] if grey else pixel)]
            if len(target) < len(values):
                values = [interleave(values)]
            for plane, value in zip(target, values, strict=True):
                address = plane.row(y) + x * (size * value.lanes // lanes)
                prefetch_lines(address + 2 * plane.stride, size * value.lanes)
                store(address, value)


def _affine(pixel: list[Vec], row: list[Vec], terms: Sequence[int] = (0, 1, 2)) -> Vec:
    total = row[3]
    for n in terms:
        total = pixel[n].multiply_add(row[n], total)
    return total


def _as_dtype(value: Vec, dtype: str) -> Vec:
    """Rounded to the nearest, ties to even, as NumPy does."""
    if dtype == "float32":
        return value
    if dtype == "float16":
        return _half_bits(value)
    limits = np.iinfo(dtype)
    # A float32 this large has no fraction, so the sum is rounded, and its low byte is the integer.
    return (value.clamp(limits.min, limits.max) + 1.5 * 2**23).view(np.int32).astype(dtype)


def _half_bits(value: Vec) -> Vec:
    """float16 by integer arithmetic, since a processor without it would need a library that is not linked."""
    bits = value.view(np.int32)
    magnitude = bits & 0x7FFFFFFF
    # The exponent's bias goes from 127 to 15, and 13 bits of the fraction are rounded off.
    normal = magnitude - (127 - 15 << 23) + 0xFFF + (magnitude >> 13 & 1) >> 13
    # Below 2**-14 a float16 counts in steps of 2**-24, as a float32 does from 0.5 up.
    tiny = (magnitude.view(np.float32) + 0.5).view(np.int32) & 0x7FF
    infinity = 0x7C00
    half = where(magnitude < 127 - 14 << 23, tiny, normal.min(infinity))
    return (half | bits >> 16 & 0x8000).astype(np.uint16)
