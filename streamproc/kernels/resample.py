"""The plan for resampling: tables of taps, and then the two blends for each plane of each strip."""

from collections.abc import Iterator
from functools import cache, partial

from streamproc.frames import PixelFormat, Size
from streamproc.frames.formats import layouts
from streamproc.kernels import blends, moves, taps
from streamproc.kernels.compiler import host_register_bytes
from streamproc.kernels.program import Program
from streamproc.kernels.taps import COLUMN_ONE, FINE_ONE, LANES, MANY, ROW_ONE, Axis
from streamproc.kernels.unknowns import above, bounds, larger, smaller, within
from streamproc.kernels.views import Count, PictureView, View, most

STRIP = LANES  # rows; all the rows of a strip have the same number of taps


def add_resampling(
    program: Program,
    source: PictureView,
    size: Size,
    across: Axis,
    down: Axis,
    turned: bool,
    upcoming: list[View],
) -> list[View]:
    """Each strip as three float32 planes, YUV or RGB, which are transposed if `turned`.

    `upcoming` is the memory to prefetch while each of the channels is blended.
    """
    down_table = cache(partial(_down_table, program, down))
    across_table = cache(partial(_across_table, program, across))
    planes, rows = list(_readable(program, source, size)), Count(down.count, STRIP)
    windows = [_window(plane, whole, across) for plane, whole in planes]
    blended = _blended(program, max(most(length) for _, length in windows))
    columns, channels = _rounded_up(most(across.count), LANES), dict[str, View]()
    for (plane, whole), (start, length), layout in zip(planes, windows, layouts(source.format), strict=True):
        table = down_table(plane.down, plane.stride)
        _add_first_blend(program, plane._replace(offset=plane.offset + start), blended, table, length, down)
        for letter in dict.fromkeys(layout.letters.replace("a", "")):
            repeats = layout.letters.count(letter)  # YUYV has two lumas to an element
            step = plane.step // repeats
            place = layout.letters.index(letter) - start, step, length, step == 1 and whole % 2 == 0
            table, one = across_table(plane.across // repeats, *place)
            target = program.scratch(*((STRIP, columns) if turned else (columns, STRIP)), 4)
            views = blended, target, table, upcoming[len(channels)]
            program.add(blends.second_blend, *views, across.count, one, rows, turned=turned)
            channels[letter] = target
    order = "yyy" if source.format is PixelFormat.GRAY else "yuv" if source.format.is_yuv else "rgb"
    return [channels[letter] for letter in order]


def _add_first_blend(
    program: Program, source: View, target: View, table: View, length: int, down: Axis
) -> None:
    arguments = source, target, table, length, Count(down.count, STRIP)
    for many in program.cases(down.averages * above(down.length, down.scaled)):
        if many:
            for fine in program.cases(_is_fine(down, source.down)):
                program.add(blends.first_blend_of_many, *arguments, fine=fine)
        else:
            program.add(blends.first_blend_of_two, *arguments)


def _rounded_up(number: int, multiple: int) -> int:
    return (number + multiple - 1) // multiple * multiple


def _readable(program: Program, source: PictureView, size: Size) -> Iterator[tuple[View, int]]:
    """Each plane, and the bytes in its rows. Rows that do not fill a register are copied to longer ones."""
    register = host_register_bytes()
    for plane, layout in zip(source.planes, layouts(source.format), strict=True):
        whole, height = (
            (size[0] - 1) // plane.across * plane.step + len(layout.letters),
            -(-size[1] // plane.down),
        )
        if whole < register:
            copy = program.scratch(register, height, 1)
            program.add(moves.copy_rows, plane, copy, whole, height, 1)
            plane = copy._replace(step=plane.step, across=plane.across, down=plane.down)
        yield plane, max(whole, register)


def _window(plane: View, whole: int, across: Axis) -> tuple[int, int]:
    """The start and length of the bytes to blend: at least a register, and whole pairs if the row allows."""
    register = host_register_bytes()
    start = smaller(across.origin // plane.across * plane.step // 2 * 2, whole - register)
    stop = ((across.origin + across.length - 1) // plane.across + 1) * plane.step
    return start, within(larger(smaller(_rounded_up(stop, 2), whole) - start, register), register, whole)


def _blended(program: Program, length: int) -> View:
    """Room for a strip between the blends."""
    register = host_register_bytes()
    group = taps.group_rows(register)
    return program.scratch(_rounded_up(length, blends.STEP_REGISTERS * register), STRIP // group, 2 * group)


def _table(program: Program, axis: Axis, rows_per_tap: int, size: int) -> View:
    """Room for the taps along an axis. The more output pixels there are, the fewer taps each has."""
    length, count, spare = most(axis.length), most(axis.count), 2 * LANES
    widest = length // bounds(axis.scaled)[0] + 2 if axis.averages else 2
    entries = min(length + 2 * count + spare * widest, (count + spare) * widest)
    columns = _rounded_up(axis.count, LANES) + LANES  # the blends look ahead
    return program.scratch(count + spare + rows_per_tap * entries, 1, size)._replace(stride=columns * size)


def _is_fine(axis: Axis, pixels: int) -> int:
    return above(axis.length, MANY * pixels * axis.scaled) if axis.averages else 0


def _down_table(program: Program, down: Axis, pixels: int, stride: int) -> View:
    table, one = _table(program, down, 3, 8), ROW_ONE + _is_fine(down, pixels) * (FINE_ONE - ROW_ONE)
    program.add(taps.down_taps, table, [*down], pixels, stride, one)
    return table.advancing(STRIP, 0)


def _across_table(program: Program, across: Axis, pixels: int, *place: int) -> tuple[View, int]:
    table, one = (
        _table(program, across, 2, 4),
        COLUMN_ONE + _is_fine(across, pixels) * (FINE_ONE - COLUMN_ONE),
    )
    program.add(taps.across_taps, table, [*across], pixels, *place, one)
    return table, one
