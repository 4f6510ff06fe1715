"""Resampling, as a blend of rows and then a blend of columns.

Blending rows needs no gather and knows no format, since it treats all bytes alike. It does four output rows
at once, and stores the four results for each pair of bytes together. The second blend fetches such pieces
to fill a vector with a column of the strip, and picks its channel by its choice of pieces and weights::

    source         blended      stored as                        blended again
    v u v u v u    A a B b      A a C c E e G g  B b D d F f H h      V V V V    U U U U
    v u v u v u    C c D d                                            V V V V    U U U U
    v u v u v u    E e F f
    ...            G g H h

Between the blends a sample is an int16: less 128, with 256 steps to a level.
"""

from collections.abc import Iterable
from functools import cache, partial

import numpy as np

from streamproc.frames import PixelFormat, Size
from streamproc.kernels import moves
from streamproc.kernels.compiler import host_register_bytes
from streamproc.kernels.program import Plane, Program
from streamproc.kernels.taps import LANES, Axis, across_taps, down_taps, group_rows
from streamproc.kernels.unknowns import above, bounds, larger, smaller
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
    stack,
    store,
)
from streamproc.kernels.views import Count, Picture, View, layouts, most

STRIP = LANES  # rows of the first blend, and so lanes of the second
LEVEL = 256
# The sums of weights. Those of rows are bytes, and those of columns int16, unless a box covers more than
# MANY samples: then they would be too coarse, and no one of them is large.
ROW_ONE, COLUMN_ONE, FINE_ONE = 2**8, 2**14, 2**16
MANY = 15


def _zipped(lanes: int) -> list[int]:
    """The order that zipping leaves bytes in: the first eight of each sixteen, and then the rest."""
    return [start + half + n for half in (0, 8) for start in range(0, lanes, 16) for n in range(8)]


def _fetch(start: Vec, entry: Vec) -> Vec:
    """A register of the row that a table's entry names. The next group's is asked for meanwhile."""
    size = register_bytes()
    prefetch(start + load(entry + 8 * group_rows(size), np.int64), near=False)
    return load(start + load(entry, np.int64), np.uint8, size)


def _byte_sums(start: Vec, table: Plane, taps: Iterable[Vec | int]) -> list[Vec]:
    """Flipping a byte's top bit subtracts 128."""
    lanes = register_bytes()
    zipping = [n + row for n in _zipped(lanes) for row in (0, lanes)]
    totals = [Variable(full(lanes, 0, np.int16)) for _ in range(group_rows(lanes))]
    for tap in taps:
        for y, total in enumerate(totals):
            entry = table.at(8 * y, 3 * tap + 1)
            rows = [(_fetch(start, entry.row(n)) ^ 128).view(np.int8) for n in range(2)]
            total.set(total.get() + pair_sums(join(rows, zipping), load(entry.row(2), np.uint32)))
    return [total.get() for total in totals]


def _float_sums(start: Vec, table: Plane, taps: Iterable[Vec | int]) -> list[Vec]:
    lanes = register_bytes()
    rows = Plane(stack(group_rows(lanes) * 2 * lanes), full(1, 2 * lanes, np.int64))
    for y in loop(group_rows(lanes)):
        total = Variable(full(lanes, 0.5, np.float32))
        for tap in taps:
            entry = table.at(8 * y, 3 * tap + 1)
            for n in range(2):
                share = load(entry.row(2) + 2 * n, np.uint16).astype(np.float32) * (LEVEL / FINE_ONE)
                total.set(_fetch(start, entry.row(n)).astype(np.float32).multiply_add(share, total.get()))
        store(rows.row(y), (total.get().astype(np.int16) ^ -128 * LEVEL)[_zipped(lanes)])
    return [load(rows.row(y), np.int16, lanes) for y in range(group_rows(lanes))]


def first_blend(
    source: Plane, target: Plane, table: Plane, length: Vec, height: Vec, *, weights: str
) -> None:
    """Blend the rows of bytes that each column of the table names. A row of the target holds a group of them.

    `weights` is "two" for two bytes, "bytes" for any number, or "fine". `length` is at least a register.
    """
    size, count = register_bytes(), load(table.address, np.int64)
    group, sums = group_rows(size), _float_sums if weights == "fine" else _byte_sums
    for y in loop(height, group):
        for x in loop(length, size):
            taps = [0] if weights == "two" else loop(count)
            rows = sums(source.address + x.min(length - size), table.at(8 * y, 0), taps)
            for half in range(2):
                pairs = [row.view(np.uint32)[half * size // 4 : (half + 1) * size // 4] for row in rows]
                for n, columns in enumerate(moves.transposed_pieces(pairs)):
                    store(target.row(y // group) + group * (2 * x + half * size) + n * size, columns)


def second_blend(
    source: Plane,
    target: Plane,
    table: Plane,
    soon: Plane,
    width: Vec,
    one: Vec,
    height: Vec,
    *,
    turned: bool,
) -> None:
    """Blend the pairs that each column of the table names, into a column of float32, or a row if `turned`.

    It works in square tiles a register wide, so the target needs room for whole ones. Memory would be idle
    during this, so the start of each of `width` rows of `soon` is fetched.
    """
    side, group = register_bytes() // 4, group_rows(register_bytes())
    scale = full(1, 1 / LEVEL, np.float32) / one.astype(np.float32)
    for x in loop(width, side):
        for n in range(side):
            prefetch(soon.row(x + n), near=False)
        for y in loop(height, side):
            groups = [source.row(y // group + n) for n in range(side // group)]
            totals = [Variable(full(side, 0, np.int32)) for _ in range(side)]
            for tap in loop(load(table.address + 4 * x, np.uint32).astype(np.int64)):
                for n, total in enumerate(totals):
                    entry = table.at(4 * (x + n), 2 * tap + 1)
                    offset = load(entry.row(0), np.uint32).astype(np.int64)
                    pairs = join([load(start + offset, np.int16, 2 * group) for start in groups])
                    total.set(total.get() + pair_sums(pairs, load(entry.row(1), np.uint32)))
            tile = [total.get().astype(np.float32).multiply_add(scale, 128) for total in totals]
            corner = target.at(4 * y, x) if turned else target.at(4 * x, y)
            for n, row in enumerate(tile if turned else moves.transposed_whole(tile)):
                store(corner.row(n), row)


def _table(program: Program, axis: Axis, rows_per_tap: int, size: int) -> View:
    """Room for the taps along an axis. The more output pixels there are, the fewer taps each has."""
    length, count, (fewest, _) = most(axis.length), most(axis.count), bounds(axis.scaled)
    spare = 2 * LANES
    widest = length // fewest + 2 if axis.averages else 2
    taps = min(length + spare * widest + 2 * count, (count + spare) * widest)
    columns = -(-axis.count // LANES) * LANES + LANES
    return program.scratch(rows_per_tap * taps + count + spare, 1, size)._replace(stride=columns * size)


def _is_fine(axis: Axis, pixels: int) -> int:
    return above(axis.length, MANY * pixels * axis.scaled) if axis.averages else 0


def _down_table(program: Program, down: Axis, pixels: int, stride: int) -> View:
    table, one = _table(program, down, 3, 8), ROW_ONE + _is_fine(down, pixels) * (FINE_ONE - ROW_ONE)
    program.add(down_taps, table, [*down], pixels, stride, one)
    return table.advancing(STRIP, 0)


def _across_table(program: Program, across: Axis, pixels: int, *place: int) -> tuple[View, int]:
    table, one = (
        _table(program, across, 2, 4),
        COLUMN_ONE + _is_fine(across, pixels) * (FINE_ONE - COLUMN_ONE),
    )
    program.add(across_taps, table, [*across], pixels, *place, one)
    return table, one


def _widened(program: Program, plane: View, length: int, height: int) -> View:
    """A copy of a plane whose rows are shorter than a register, with room after each."""
    copy = program.scratch(host_register_bytes(), height, 1)
    program.add(moves.copy_rows, plane, copy, length, height, 1)
    return copy._replace(step=plane.step, across=plane.across, down=plane.down)


def add_resampling(
    program: Program, source: Picture, size: Size, across: Axis, down: Axis, turned: bool, soon: list[View]
) -> list[View]:
    """Each strip as three float32 planes, YUV or RGB, which are transposed if `turned`.

    `soon` is the memory to fetch while each of the channels is blended.
    """
    register, rows = host_register_bytes(), Count(down.count, STRIP)
    down_table, across_table = (
        cache(partial(f, program, a)) for f, a in [(_down_table, down), (_across_table, across)]
    )
    group, columns = group_rows(register), -(-most(across.count) // LANES) * LANES
    blended, channels = None, dict[str, View]()
    for plane, (letters, _, _) in zip(source.planes, layouts(source.format), strict=True):
        whole = (size[0] - 1) // plane.across * plane.step + len(letters)
        if whole < register:
            plane, whole = _widened(program, plane, whole, -(-size[1] // plane.down)), register
        # The bytes to blend: whole pairs where the row allows, and at least a register.
        start = smaller(across.origin // plane.across * plane.step // 2 * 2, whole - register)
        stop = (across.origin + across.length - 1) // plane.across * plane.step + len(letters)
        length = larger(smaller((stop + 1) // 2 * 2, whole) - start, register)
        room = -(-min(most(length), whole) // register) * register
        if blended is None or blended.stride < 2 * group * room:
            blended = program.scratch(room, STRIP // group, 2 * group)
        table = down_table(plane.down, plane.stride)
        window = plane._replace(offset=plane.offset + start)
        for fine in program.cases(_is_fine(down, plane.down)):
            weights = "fine" if fine else "bytes" if down.averages else "two"
            program.add(first_blend, window, blended, table, length, rows, weights=weights)
        for letter in dict.fromkeys(letters.replace("a", "")):
            repeats = letters.count(letter)  # YUYV has two lumas to an element
            step = plane.step // repeats
            place = letters.index(letter) - start, step, length, int(step == 1 and whole % 2 == 0)
            taps, one = across_table(plane.across // repeats, *place)
            target = program.scratch(*((STRIP, columns) if turned else (columns, STRIP)), 4)
            program.add(
                second_blend,
                blended,
                target,
                taps,
                soon[len(channels)],
                across.count,
                one,
                rows,
                turned=turned,
            )
            channels[letter] = target
    order = "yyy" if source.format is PixelFormat.GRAY else "yuv" if source.format.is_yuv else "rgb"
    return [channels[letter] for letter in order]
