"""Plans for the work that resamples nothing: converting, turning and cropping.

A strip is always some whole rows of the target. Under a transposition those are columns of the source.
A helper that returns a `PictureView` adds the calls that make it in scratch, unless its input already suits.
"""

from collections.abc import Callable, Iterator

from streamproc.frames import Orientation, PixelFormat, Rect, Size
from streamproc.frames.formats import layouts
from streamproc.kernels import colour, moves
from streamproc.kernels.colour import Space
from streamproc.kernels.program import Program
from streamproc.kernels.recolour import fixed_point, formula_for, recolour
from streamproc.kernels.unknowns import above
from streamproc.kernels.views import Count, Extent, PictureView, View, most, subsampled

STRIP = 64  # rows: this many rows of 1080p RGB fit in an L2 cache
NO_TURN = Orientation.TOP_LEFT

Spaces = tuple[Space, Space]
Finish = Callable[[list[View], PictureView, Extent], None]

_HUBS = {PixelFormat.RGB, PixelFormat.BGR, PixelFormat.I444}
_PACKED_422 = {PixelFormat.YUYV, PixelFormat.UYVY}


def add_convert(
    program: Program, source: PictureView, target: PictureView, size: Size, spaces: Spaces
) -> None:
    """A whole picture to another format."""
    _add_conversion(program, *_strips(source, Rect(0, 0, *size), target, NO_TURN), spaces)


def add_orient(
    program: Program, source: PictureView, target: PictureView, size: Size, turn: Orientation
) -> None:
    """A whole picture turned, in its own format."""
    source, target, extent = _strips(source, Rect(0, 0, *size), target, turn)
    if _turns_by_planes(source.format, turn):
        _add_moves(program, source, target, extent, turn)
        return
    spaces = colour.GREY, colour.GREY  # any will do, since it stays the same
    planar = program.scratch_picture(PixelFormat.I444 if turn.moves[0] else PixelFormat.I422, extent)
    _add_conversion(program, source, planar, extent, spaces)
    _add_conversion(program, _turned(program, planar, extent, turn), target, _after(extent, turn), spaces)


def add_upright(
    program: Program,
    source: PictureView,
    space: Space,
    rect: Rect,
    turn: Orientation,
    target: PictureView,
    finish: Finish | None = None,
) -> None:
    """A rectangle of the stored picture, turned, in the target's format, and with each pixel's own chroma.

    `finish`, if given, takes each strip of that into the target.
    """
    for part, odd in _aligned_parts(program, source, rect, _reads_upwards(turn)):
        place = turn.map((part.x - rect.x, part.y - rect.y, *part.size), rect.size)
        strip, window, extent = _strips(source, part, target.at(place.x, place.y), turn)
        if source.format in _PACKED_422 and odd:
            strip = _second_luma(strip)
        for turns_first in program.cases(_turns_before_converting(strip.format, part, turn)):
            ready = strip if turns_first else _converted(program, strip, target.format, extent, space)
            _add_part(program, ready, space, extent, turn, window, finish)


def _add_part(
    program: Program,
    strip: PictureView,
    space: Space,
    extent: Extent,
    turn: Orientation,
    target: PictureView,
    finish: Finish | None,
) -> None:
    if strip.format is target.format and not finish:
        _add_moves(program, strip, target, extent, turn)
        return
    strip, extent = _turned(program, strip, extent, turn), _after(extent, turn)
    if finish:
        finish(_converted(program, strip, target.format, extent, space).planes, target, extent)
    else:
        _add_conversion(program, strip, target, extent, (space, None))


def _aligned_parts(
    program: Program, source: PictureView, rect: Rect, upwards: bool
) -> Iterator[tuple[Rect, bool]]:
    """`rect`, with any first row or column that shares its chroma with one outside it split off.

    Each part comes with a flag that is true for that column.
    The calls added for a part run unless it is empty.
    """
    x, y, width, height = rect
    left, down = x % source.planes[-1].across, source.planes[-1].down
    top = height - (y + height) % down if upwards else y % down
    bottom = (y + height) % down if upwards else height - top
    for part_x, part_width, odd in [(x, left, True), (x + left, width - left, False)]:
        for part_y, part_height in [(y, top), (y + top, bottom)]:
            if most(part_width) and most(part_height):
                with program.only_if(above(part_width, 0) * above(part_height, 0)):
                    yield Rect(part_x, part_y, part_width, part_height), odd


def _second_luma(column: PictureView) -> PictureView:
    """The right-hand pixel of each of a column of packed pairs, as planes."""
    ((letters, _, _),), (plane,) = layouts(column.format), column.planes
    offsets = letters.rindex("y"), letters.index("u"), letters.index("v")
    planes = [plane._replace(offset=plane.offset + n, step=1, across=1) for n in offsets]
    return PictureView(PixelFormat.I444, planes)


def _strips(
    source: PictureView, rect: Rect, target: PictureView, turn: Orientation
) -> tuple[PictureView, PictureView, Extent]:
    """Both pictures strip by strip, and the source's extent. Negative strides do what mirrors they can."""
    (transposes, _, mirrors_y), (x, y, width, height) = turn.moves, rect
    source = source.upwards(x, y + height - 1) if _reads_upwards(turn) else source.at(x, y)
    if not transposes:
        return source.advancing(0, STRIP), target.advancing(0, STRIP), (width, Count(height, STRIP))
    target = target.upwards(0, width - 1) if mirrors_y else target
    return source.advancing(STRIP, 0), target.advancing(0, STRIP), (Count(width, STRIP), height)


def _reads_upwards(turn: Orientation) -> bool:
    transposes, mirrors_x, mirrors_y = turn.moves
    return mirrors_x if transposes else mirrors_y


def _after(extent: Extent, turn: Orientation) -> Extent:
    return extent[::-1] if turn.moves[0] else extent


def _turns_by_planes(format: PixelFormat, turn: Orientation) -> bool:
    """4:2:2 would be another format if transposed, and its packed forms if mirrored."""
    (transposes, mirrors_x, _), (_, across, down) = turn.moves, layouts(format)[-1]
    return across == down if transposes else not (mirrors_x and format in _PACKED_422)


def _turns_before_converting(format: PixelFormat, part: Rect, turn: Orientation) -> int:
    """Returns 1 to turn first, which moves fewer bytes. Mirroring an odd width first would shift chroma."""
    transposes, mirrors_x, _ = turn.moves
    parts_pairs = part.width % layouts(format)[-1].across if mirrors_x and not transposes else 0
    return _turns_by_planes(format, turn) * (1 - parts_pairs)


def _turned(program: Program, strip: PictureView, extent: Extent, turn: Orientation) -> PictureView:
    if not any(turn.moves[:2]):  # neither transposes nor mirrors left to right
        return strip
    result = program.scratch_picture(strip.format, _after(extent, turn))
    _add_moves(program, strip, result, extent, turn)
    return result


def _converted(
    program: Program, strip: PictureView, format: PixelFormat, extent: Extent, space: Space
) -> PictureView:
    if strip.format is format:
        return strip
    result = program.scratch_picture(format, extent)
    _add_conversion(program, strip, result, extent, (space, space if format.is_yuv else None))
    return result


def _squeezed(program: Program, strip: PictureView, extent: Extent) -> PictureView:
    """The strip with the gaps removed from its rows. Android's chroma planes may use every second byte."""
    planes = []
    for plane, (letters, across, down) in zip(strip.planes, layouts(strip.format), strict=True):
        if plane.step != len(letters):
            width, height = subsampled(extent, plane)
            packed = program.scratch(most(width), most(height), 1)._replace(across=across, down=down)
            program.add(moves.squeeze, plane, packed, width, height)
            plane = packed
        planes.append(plane)
    return PictureView(strip.format, planes)


def _add_moves(
    program: Program, source: PictureView, target: PictureView, extent: Extent, turn: Orientation
) -> None:
    """Copy, mirror or transpose each plane: the part of a turn that `_strips` cannot do with strides."""
    transposes, mirrors_x, _ = turn.moves
    for old, new in zip(_squeezed(program, source, extent).planes, target.planes, strict=True):
        if transposes or mirrors_x:
            kernel = moves.transpose if transposes else moves.mirror
            program.add(kernel, old, new, *subsampled(extent, old), size=old.step)
        else:
            program.add(moves.copy_rows, old, new, *subsampled(extent, old), old.step)


def _add_conversion(
    program: Program, source: PictureView, target: PictureView, extent: Extent, spaces: Spaces
) -> None:
    """Convert directly if either format is in `_HUBS`. Other pairs go through a hub, with no loss."""
    source, target = _as_i420(source), _as_i420(target)
    old, new = source.format, target.format
    if old is new and spaces[0] == spaces[1]:
        _add_moves(program, source, target, extent, NO_TURN)
    elif {old, new} & _HUBS or {old, new} == {PixelFormat.RGBA, PixelFormat.BGRA}:
        goal = colour.GREY if new is PixelFormat.GRAY else spaces[1]
        formula = formula_for(spaces[0], goal)
        table = program.table(fixed_point(colour.between(spaces[0], goal), formula))
        planes = _squeezed(program, source, extent).planes, target.planes
        program.add(recolour, *planes, table, *extent, formats=(old, new), formula=formula)
    else:
        stays_yuv = old.is_yuv and (new.is_yuv or new is PixelFormat.GRAY)
        hub, space = (PixelFormat.I444, spaces[0]) if stays_yuv else (PixelFormat.RGB, None)
        between = _converted(program, source, hub, extent, spaces[0])
        _add_conversion(program, between, target, extent, (space, spaces[1]))


def _as_i420(picture: PictureView) -> PictureView:
    """YV12 needs no kernels of its own."""
    if picture.format is not PixelFormat.YV12:
        return picture
    y, v, u = picture.planes
    return PictureView(PixelFormat.I420, [y, u, v])
