"""The kernels that resample: a blend of rows and then a blend of columns.

Blending rows needs no gather and knows no format, since it treats all bytes alike. It does a group of output
rows at once, and stores their results for each pair of bytes together. The second blend fetches such pieces
to fill a vector with a column of the strip, and picks its channel by its choice of pieces and weights::

    source         blended      stored as                        blended again
    v u v u v u    A a B b      A a C c E e G g  B b D d F f H h      V V V V    U U U U
    v u v u v u    C c D d                                            V V V V    U U U U
    v u v u v u    E e F f
    ...            G g H h

Between the blends, a sample is the int16 `(value - 128) * 256`.
"""

from typing import NamedTuple

import numpy as np

from streamproc.kernels import moves
from streamproc.kernels.program import CACHE_LINE, Plane
from streamproc.kernels.taps import FINE_ONE, group_rows
from streamproc.kernels.vector import (
    Variable,
    Vec,
    full,
    join,
    load,
    loop,
    pair_sums,
    prefetch,
    register_bytes,
    store,
)

LEVEL = 256
STEP_REGISTERS = 4  # of a row, which share the reading of each tap


def _zipped(lanes: int) -> list[int]:
    """The order that zipping leaves bytes in: the first eight of each sixteen, and then the rest."""
    return [start + half + n for half in (0, 8) for start in range(0, lanes, 16) for n in range(8)]


class _Tap(NamedTuple):
    """Two source rows, by their offsets, and their weights."""

    offsets: list[Vec]
    weights: Vec

    @classmethod
    def at(cls, table: Plane, y: Vec, number: Vec | int) -> "_Tap":
        entry = table.at(8 * y, 3 * number + 1)
        return cls([load(entry.row(n), np.int64) for n in range(2)], load(entry.row(2), np.uint32))

    def rows(self, start: Vec) -> list[Vec]:
        return [load(start + offset, np.uint8, register_bytes()) for offset in self.offsets]

    def prefetch(self, start: Vec, near: bool) -> None:
        for offset in self.offsets:
            prefetch(start + offset, near)


def _byte_sum(start: Vec, tap: _Tap) -> Vec:
    """The weighted sum of a tap's two rows, in int16. Flipping a byte's top bit subtracts 128."""
    rows = [(row ^ 128).view(np.int8) for row in tap.rows(start)]
    zipping = [n + row for n in _zipped(rows[0].lanes) for row in (0, rows[0].lanes)]
    return pair_sums(join(rows, zipping), tap.weights)


def _float_sum(start: Vec, tap: _Tap) -> Vec:
    upper, lower = (row.astype(np.float32) for row in tap.rows(start))
    weights = tap.weights.view(np.uint16).astype(np.float32) * (LEVEL / FINE_ONE)
    return upper.multiply_add(weights[[0]], lower * weights[[1]])


def _store_columns(address: Vec, rows: list[Vec]) -> None:
    """Transpose one register from each row of a group, and store the result."""
    for n, columns in enumerate(moves.transposed_pieces([row.view(np.uint32) for row in rows])):
        store(address + n * register_bytes(), columns)


def _halves(row: Vec) -> tuple[Vec, Vec]:
    return row[: row.lanes // 2], row[row.lanes // 2 :]


def first_blend_of_two(source: Plane, target: Plane, table: Plane, length: Vec, height: Vec) -> None:
    """Blend the two rows that each column of the table names. A row of the target holds a group of results.

    `length` is in bytes, and at least a register.
    """
    size, group = register_bytes(), group_rows(register_bytes())
    for top in loop(height, group):
        taps = [_Tap.at(table, top + y, 0) for y in range(2 * group)]  # this group's, and the next one's
        for line in loop(length, CACHE_LINE):
            for part in range(0, CACHE_LINE, size):
                start, rows = source.address + (line + part).min(length - size), []
                for y in range(group):
                    if y % (CACHE_LINE // size) == part // size:
                        taps[group + y].prefetch(source.address + line, near=False)
                    rows.append(_halves(_byte_sum(start, taps[y])))
                for n, half in enumerate(zip(*rows, strict=True)):
                    _store_columns(target.row(top // group) + group * (2 * (line + part) + n * size), [*half])


def first_blend_of_many(
    source: Plane, target: Plane, table: Plane, length: Vec, height: Vec, *, fine: bool
) -> None:
    """The first blend for any number of taps. It reads each row from end to end, which suits memory best."""
    size, group, taps = register_bytes(), group_rows(register_bytes()), load(table.address, np.int64)
    registers, weighted = (1, _float_sum) if fine else (STEP_REGISTERS, _byte_sum)
    for top in loop(height, group):
        blended = Plane(target.row(top // group), full(1, size, np.int64))
        for y in loop(group):
            for x in loop(length, registers * size):
                starts = [source.address + (x + n * size).min(length - size) for n in range(registers)]
                totals = [Variable(full(size, 0, np.float32 if fine else np.int16)) for _ in starts]
                for number in loop(taps):
                    tap, ahead = (_Tap.at(table, top + y + n, number) for n in range(2))
                    for start in starts[:: CACHE_LINE // size]:
                        ahead.prefetch(start, near=True)
                    for start, total in zip(starts, totals, strict=True):
                        total.set(total.get() + weighted(start, tap))
                rows = [total.get() for total in totals]
                if fine:
                    rows = [((row + 0.5).astype(np.int16) ^ -128 * LEVEL)[_zipped(size)] for row in rows]
                for n, half in enumerate(half for row in rows for half in _halves(row)):
                    store(blended.row(y) + group * (2 * x + n * size), half)
        for x in loop(2 * (length + size - 1 & -size), size):
            piece = blended.at(group * x, 0)
            _store_columns(piece.address, [load(piece.row(y), np.uint8, size) for y in range(group)])


def second_blend(
    source: Plane,
    target: Plane,
    table: Plane,
    upcoming: Plane,
    width: Vec,
    one: Vec,
    height: Vec,
    *,
    turned: bool,
) -> None:
    """Blend the pairs that each column of the table names, into a column of float32, or a row if `turned`.

    It works in square tiles a register wide, so the target needs room for whole tiles. The memory bus would
    be idle meanwhile, so it prefetches the start of `width` rows of `upcoming`, the next kernel's output.
    """
    side, group = register_bytes() // 4, group_rows(register_bytes())
    scale = full(1, 1 / LEVEL, np.float32) / one.astype(np.float32)
    for x in loop(width, side):
        for y in loop(height, side):
            groups = [source.row(y // group + n) for n in range(side // group)]
            for n in range(side // 2):
                prefetch(upcoming.row(x + n), near=False)
            totals = [Variable(full(side, 0, np.int32)) for _ in range(side)]
            for tap in loop(load(table.address + 4 * x, np.uint32).astype(np.int64)):
                for n, total in enumerate(totals):
                    entry = table.at(4 * (x + n), 2 * tap + 1)
                    offset = load(entry.row(0), np.uint32).astype(np.int64)
                    pairs = join([load(start + offset, np.int16, 2 * group) for start in groups])
                    total.set(total.get() + pair_sums(pairs, load(entry.row(1), np.uint32)))
            for n in range(side // 2, side):
                prefetch(upcoming.row(x + n), near=False)
            tile = [total.get().astype(np.float32).multiply_add(scale, 128) for total in totals]
            corner = target.at(4 * y, x) if turned else target.at(4 * x, y)
            for n, row in enumerate(tile if turned else moves.transposed_whole(tile)):
                store(corner.row(n), row)
