"""The entry points that give whole pictures: `to_rgb`, `convert` and `orient`."""

from dataclasses import replace
from functools import lru_cache, partial
from operator import attrgetter
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from streamproc.errors import ArgumentError
from streamproc.frames import Descriptor, Frame, Orientation, PixelFormat
from streamproc.frames.formats import layouts
from streamproc.frames.frame import as_frame, blank_frame, described
from streamproc.kernels import checks, plans
from streamproc.kernels.colour import space_of
from streamproc.kernels.interpreter import FIRST_ARRAY
from streamproc.kernels.program import Program
from streamproc.kernels.sampler import Sampler
from streamproc.kernels.sampling import Sampling
from streamproc.kernels.views import packed_strides, picture_over, strides_of, suits_kernels

_tags_of = attrgetter("orientation", "matrix", "full_range", "pixel_aspect")


def to_rgb(frame: Frame, *, out: NDArray[np.uint8] | None = None, threads: int = 1) -> NDArray[np.uint8]:
    """The upright picture, as (height, width, 3) bytes.

    >>> to_rgb(Frame.from_buffer(bytes([63, 102, 240]), 1, 1, "i444", matrix="bt709"))
    array([[[255,   1,   0]]], dtype=uint8)
    """
    return _rgb_sampler(as_frame(frame).descriptor)(frame, out, threads)


@lru_cache(maxsize=64)
def _rgb_sampler(source: Descriptor) -> Sampler:
    return Sampler(source, Sampling.whole(source))


def convert(
    frame: Frame,
    format: PixelFormat | str,
    *,
    matrix: str | None = None,
    full_range: bool | None = None,
    out: Frame | None = None,
    threads: int = 1,
) -> Frame:
    """The frame in another format, with the same size and orientation tag.

    `matrix` and `full_range` describe a YUV target, and default to the frame's own. Chroma is repeated when
    it grows and averaged when it shrinks. GRAY is full range, and new alpha is 255.
    The result lies in the memory of `out`, if that is given, and carries the right tags whatever `out` had.
    """
    source = as_frame(frame).descriptor
    matrix = source.matrix if matrix is None else str(matrix)
    full_range = source.full_range if full_range is None else bool(full_range)
    return _converted(source, str(format), matrix, full_range)(frame, out, threads)


def orient(frame: Frame, to: int | str = 1, *, out: Frame | None = None, threads: int = 1) -> Frame:
    """The same picture in the same format, turned or flipped to the EXIF orientation `to`.

    Each plane is moved exactly. So chroma may shift by a pixel in a picture of odd size, and a quarter turn
    resamples the chroma of 4:2:2. `out` is as for `convert`.
    """
    return _oriented(as_frame(frame).descriptor, to if isinstance(to, int) else str(to))(frame, out, threads)


@lru_cache(maxsize=64)
def _converted(source: Descriptor, format: str, matrix: str, full_range: bool) -> "_FrameConverter":
    return _FrameConverter(
        source, replace(source, format=PixelFormat(format), matrix=matrix, full_range=full_range)
    )


@lru_cache(maxsize=64)
def _oriented(source: Descriptor, to: int | str) -> "_FrameConverter":
    orientation = Orientation(cast(int, to))
    size = source.orientation.map_size(source.size, orientation)
    aspect = 1 / source.upright_pixel_aspect if orientation.moves[0] else source.upright_pixel_aspect
    return _FrameConverter(source, replace(source, size=size, orientation=orientation, pixel_aspect=aspect))


class _FrameConverter:
    """Converts frames from one descriptor to another: a new orientation, or a new format and colour."""

    def __init__(self, source: Descriptor, target: Descriptor) -> None:
        self._source, self._target, self._tags = source, target, _tags_of(target)
        self._program = lru_cache(maxsize=8)(partial(_plan_conversion, source, target))
        self._last: tuple[Descriptor | None, Any] = None, None  # the last `out`'s descriptor and program

    def __call__(self, frame: Frame, out: Frame | None, threads: int) -> Frame:
        target, (descriptor, program) = self._target, self._last
        if (
            type(out) is Frame
            and out.descriptor is descriptor
            and out.timestamp == frame.timestamp
            and program.run(out.planes, frame.planes, threads)
        ):
            return out
        if out is None:
            out = blank_frame(target, frame.timestamp)
        elif (
            not isinstance(out, Frame)
            or out.format is not target.format
            or out.descriptor.size != target.size
        ):
            found = out.descriptor if isinstance(out, Frame) else type(out).__name__
            raise ArgumentError(
                "out must be a Frame of {}x{} {}, not {}".format(*target.size, target.format, found)
            )
        if program := self._program(*map(strides_of, out.planes + frame.planes)):
            program.run(out.planes, frame.planes, threads)
        else:
            self._through_copies(frame, out, threads)
        if _tags_of(out) == self._tags and out.timestamp == frame.timestamp:
            if program:
                self._last = out.descriptor, program
            return out
        return described(out.planes, target, frame.timestamp)

    def _through_copies(self, frame: Frame, out: Frame, threads: int) -> None:
        checks.check_writable(out.planes, frame.planes)
        old, new = self._source, self._target
        program = self._program(*packed_strides(new.format, new.size), *packed_strides(old.format, old.size))
        results = blank_frame(new).planes
        cast(Program, program).run(results, tuple(plane.copy() for plane in frame.planes), threads)
        for plane, result in zip(out.planes, results, strict=True):
            plane[...] = result


def _plan_conversion(old: Descriptor, new: Descriptor, *strides: tuple[int, ...]) -> Program | None:
    """The program for the target's strides, then the source's. None if the kernels cannot use them."""
    planes = len(layouts(new.format))
    written, read = strides[:planes], strides[planes:]
    if not (suits_kernels(new.format, written, writing=True) and suits_kernels(old.format, read)):
        return None
    program, target = Program(strides), picture_over(new.format, written, FIRST_ARRAY)
    source = picture_over(old.format, read, FIRST_ARRAY + planes)
    if old.orientation != new.orientation:
        plans.add_orient(program, source, target, old.size, old.orientation.then(new.orientation.inverse))
    else:
        before, after = (space_of(each.format, each.matrix, each.full_range) for each in (old, new))
        plans.add_convert(program, source, target, old.size, (before, after))
    return program
