"""Kernels that work out which samples each output pixel uses along one axis, and their weights (taps).

Every filter is a box around the output pixel's centre, and a sample weighs as much as the box covers of it::

    pixels      |  0  |  1  |  2  |  3  |  4  |
    area           [==============]              as wide as an output pixel, and at least one input pixel
    bilinear            [=====]                  one input pixel wide
    nearest           [=====]                    the same, moved onto the pixel under its centre

Weights are whole numbers. They are differences of a rounded running total, so they sum to exactly `one`, and
flat colour stays flat. A table has a column for each output pixel. Its first row is the number of taps,
which is the same for each `LANES` columns; spare taps repeat the last sample with no weight.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamproc.kernels.program import Plane
from streamproc.kernels.vector import Vec, constant, loop, register_bytes, store, where

LANES = 16
# What the weights sum to. Row weights are bytes and column weights int16. If a box covers more than MANY
# samples, those would be too coarse, so the weights sum to FINE_ONE. Each then still fits in 16 bits.
ROW_ONE, COLUMN_ONE, FINE_ONE = 2**8, 2**14, 2**16
MANY = 15


def group_rows(register: int) -> int:
    """How many rows the first blend does at once. A pair of samples from each fills half a register."""
    return register // 8


class Axis(NamedTuple):
    """`length` stored pixels from `origin` become `scaled`, of which `count` from `first` are wanted.

    The fields are ints or unknowns in a plan, and scalars in a kernel.
    """

    origin: Any
    length: Any
    scaled: Any
    first: Any
    count: Any
    mirrored: Any
    snaps: Any  # 1 for `nearest`
    averages: Any  # 1 for `area`


def axis(filter: str, origin: int, length: int, scaled: int, first: int, count: int, mirrored: bool) -> Axis:
    return Axis(origin, length, scaled, first, count, mirrored, filter == "nearest", filter == "area")


class _Boxes(NamedTuple):
    """The boxes of `LANES` output pixels, over samples that are `unit` parts long."""

    start: Vec
    width: Vec
    unit: Vec

    def samples(self) -> tuple[Vec, Vec]:
        """The first and the last that each touches."""
        return _quotient(self.start, self.unit), _quotient(self.start + self.width - 1, self.unit)

    def weight_before(self, sample: Vec, one: Vec) -> Vec:
        covered = (sample * self.unit - self.start).clamp(0, self.width).astype(np.float32)
        return (covered * (one.astype(np.float32) / self.width.astype(np.float32)) + 0.5).astype(np.int32)


def _quotient(number: Vec, divisor: Vec) -> Vec:
    """Integer division, which SIMD lacks. Dividing floats is off by at most one, which is then corrected."""
    guess = (number.astype(np.float32) / divisor.astype(np.float32)).astype(np.int32)
    rest = number - guess * divisor
    return where(rest < 0, guess - 1, where(rest < divisor, guess, guess + 1))


def _boxes(words: Sequence[Vec], pixels: Vec) -> Iterator[tuple[Vec, _Boxes]]:
    """The boxes along an axis whose samples each span `pixels`. All fits int32, as a side has 14 bits."""
    a = Axis(*(word.astype(np.int32) for word in words))
    reach = where(a.averages > 0, a.length.max(a.scaled), a.scaled)
    unit, width = 2 * a.scaled, 2 * reach  # an input pixel has `unit` parts
    room = a.length * unit - width
    for column in loop(a.count.astype(np.int64), LANES):
        output = (constant(range(LANES), np.int32) + column.astype(np.int32)).min(a.count - 1) + a.first
        centre = (2 * output + 1) * a.length
        start = where(a.snaps > 0, _quotient(centre, unit) * unit, (centre - reach).clamp(0, room))
        start = where(a.mirrored > 0, start * -1 + room, start) + a.origin * unit
        yield column, _Boxes(start, width, unit * pixels.astype(np.int32))


def _largest(vector: Vec) -> Vec:
    while vector.lanes > 1:
        vector = vector[: vector.lanes // 2].max(vector[vector.lanes // 2 :])
    return vector


def down_taps(table: Plane, words: Sequence[Vec], pixels: Vec, stride: Vec, one: Vec) -> None:
    """A tap is three rows of int64: the offsets of two source rows, and their weights.

    The weights are two uint16; or, if `one` is `ROW_ONE`, two bytes and the same two again.
    """
    for column, boxes in _boxes(words, pixels):
        entry, (first, last) = table.at(8 * column, 0), boxes.samples()
        taps = (_largest(last - first) >> 1).astype(np.int64) + 1
        store(entry.address, taps[[0] * LANES])
        for tap in loop(taps):
            row = first + 2 * tap.astype(np.int32)
            before, between, after = (boxes.weight_before(row + n, one) for n in range(3))
            upper, lower, most = between - before, after - between, (one - 1).astype(np.int32)
            # All the weight would not fit a byte, so such a row is taken twice, for half each.
            rows = where(lower > most, row + 1, row), where(upper > most, row, row + 1)
            pair = where(upper.max(lower) > most, (upper + lower >> 1) * 0x101, upper | lower << 8)
            weights = where(one > ROW_ONE, upper | lower << 16, pair | pair << 16)
            for n, row in enumerate(rows):
                store(entry.row(3 * tap + 1 + n), row.min(last).astype(np.int64) * stride)
            store(entry.row(3 * tap + 3), weights.astype(np.int64))


def across_taps(
    table: Plane, words: Sequence[Vec], pixels: Vec, start: Vec, step: Vec, length: Vec, paired: Vec, one: Vec
) -> None:
    """A tap is two rows of int32: where the first blend left two neighbouring bytes, and their int16 weights.

    Sample `n` is byte `start + n * step` of the `length` that were blended. If `paired` is 1, both bytes of a
    tap are samples.
    """
    start, step, length, paired = (word.astype(np.int32) for word in (start, step, length, paired))
    for column, boxes in _boxes(words, pixels):
        entry = table.at(4 * column, 0)
        first, last = (sample >> paired for sample in boxes.samples())
        taps = _largest(last - first) + 1
        store(entry.address, taps[[0] * LANES])
        for tap in loop(taps.astype(np.int64)):
            n = first + tap.astype(np.int32)
            byte = _index_after_blend((n.min(last) << paired) * step + start, length)
            edges = n << paired, (n << paired) + (byte & 1 ^ 1), n + 1 << paired
            before, between, after = (boxes.weight_before(edge, one) for edge in edges)
            store(entry.row(2 * tap + 1), _blended_offset(byte))
            store(entry.row(2 * tap + 2), between - before | after - between << 16)


def _index_after_blend(byte: Vec, length: Vec) -> Vec:
    """A byte's index after blending. A row's last register overlaps the one before only in the source."""
    size = register_bytes()
    return where(byte < (length & -size), byte, byte + (length * -1 & size - 1))


def _blended_offset(byte: Vec) -> Vec:
    """Where the first blend leaves a group's rows of a pair of bytes.

    Shuffles are cheap only within each 16 bytes of a register. So a register's pairs come out as the first
    of each 16 bytes, then the second of each, and so on.
    """
    size = register_bytes()
    pair = (byte & -size) // 2 + (byte >> 1 & 7) * (size // 16) + ((byte & size - 1) >> 4)
    return pair * (size // 2)
